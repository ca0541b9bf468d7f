// The page is whole without this script. It adds local times, and follows a run that goes on.
const FORMS = {
  date: { dateStyle: "medium", timeStyle: "short" },
  clock: { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" },
};
const served = new Map([...document.querySelectorAll("[data-part]")].map((part) => [part.id, part.outerHTML]));
const log = document.querySelector(".entries");

function localiseTimes() {
  for (const time of document.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString(document.documentElement.lang, FORMS[time.dataset.form]);
  }
}

// Only the parts that changed are replaced, so a reader keeps their place and their open files.
async function refresh() {
  const response = await fetch(location.href);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of fresh.querySelectorAll("[data-part]")) {
    if (served.get(part.id) === part.outerHTML) continue;
    served.set(part.id, part.outerHTML);
    document.getElementById(part.id).replaceWith(part);
  }
  localiseTimes();
}

function follow() {
  const stream = new EventSource(log.dataset.live);
  const sign = document.getElementById("live");
  let refreshed = Promise.resolve();
  log.scrollTop = log.scrollHeight;
  stream.onopen = () => (sign.hidden = false);
  stream.onerror = () => (sign.hidden = true);
  stream.addEventListener("entries", (event) => {
    const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
    // The server rendered and escaped this, with the template of the entries above it.
    log.insertAdjacentHTML("beforeend", JSON.parse(event.data));
    if (atEnd) log.scrollTop = log.scrollHeight;
  });
  stream.addEventListener("state", (event) => {
    if (event.data === "finished") {
      stream.close();
      sign.hidden = true;
    }
    refreshed = refreshed.then(refresh, refresh);
  });
}

localiseTimes();
if (log?.dataset.live) follow();

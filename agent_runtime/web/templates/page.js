// The page is whole without this script. It adds local times, and keeps a page that has a
// `data-part` up to date, or says since when it is not. web/live.py is the other side.
const FORMS = {
  date: { dateStyle: "medium", timeStyle: "short" },
  clock: { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" },
};
const LATE = 5_000; // An answer that is this overdue makes the page out of date.
const PATIENCE = 15_000;
const MOST_PATIENCE = 120_000;
const SOON = 3_000;
const SELDOM = 60_000;

const main = document.querySelector("main");
const notice = document.getElementById("stale");
// These are times by the wall clock, which goes on while a phone sleeps. Timers do not.
let confirmed = Date.now() - performance.now();
let asked = Date.now();
let pause = main.dataset.pace * 1000;
let patience = PATIENCE;
let request = null;
let failed = false;
let refusal = "";

const local = (at, form) => new Date(at).toLocaleString(document.documentElement.lang, FORMS[form]);

function localiseTimes(root) {
  for (const time of root.querySelectorAll("time[datetime]")) time.textContent = local(time.dateTime, time.dataset.form);
}

// A fold with no id is known by its name, so that it stays open when others come before it.
function identity(node) {
  const name = node.nodeName === "DETAILS" && (node.querySelector("summary .path") ?? node.querySelector("summary"));
  return `${node.nodeName} ${node.id || name?.textContent || ""}`;
}

// Edits `shown` into `fresh`. Nodes stay where they can, and so do scrolling, folds, focus and selection.
function morph(shown, fresh) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.data !== fresh.data) shown.data = fresh.data;
    return;
  }
  if (fresh.hasAttribute("data-unchanged")) return;
  if (fresh.hasAttribute("data-append")) return shown.append(...fresh.children);
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  const spare = new Map();
  for (const child of [...shown.childNodes].reverse()) {
    if (!spare.get(identity(child))?.push(child)) spare.set(identity(child), [child]);
  }
  const wanted = [...fresh.childNodes].flatMap((child) => {
    const match = spare.get(identity(child))?.pop();
    if (match) morph(match, child);
    return match ?? (child.hasAttribute?.("data-unchanged") ? [] : child);
  });
  for (const left of spare.values()) left.forEach((child) => child.remove());
  let next = shown.firstChild;
  for (const child of wanted) {
    // An element that is moved loses its state, so the text around it moves instead.
    if (child instanceof Element) while (next instanceof Text) next = next.nextSibling;
    if (child === next) next = next.nextSibling;
    else shown.insertBefore(child, next);
  }
}

function show(fresh) {
  const log = main.querySelector("[role=log]");
  const atEnd = log && log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  localiseTimes(fresh);
  for (const each of ["title", ".brand", "main"]) morph(document.querySelector(each), fresh.querySelector(each));
  if (atEnd) log.scrollTop = log.scrollHeight;
}

async function ask() {
  asked = Date.now();
  request = { control: new AbortController(), due: patience };
  try {
    const headers = { "Simdeong-Seen": main.dataset.seen };
    const response = await fetch(location.href, { headers, redirect: "error", signal: request.control.signal });
    request.due = MOST_PATIENCE; // The runtime is there, and the body may be a large diff.
    if (response.status !== 204) {
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
      // A proxy's own page, or a hotel's, has no such mark.
      const build = fresh.querySelector("main")?.dataset.build;
      const refused = build && response.status >= 400 && response.status < 500;
      if (refused) refusal = [...fresh.querySelectorAll("main h1, main p")].map((line) => line.textContent).join(". ");
      if (!build || !response.ok) throw new Error(`Status ${response.status}`);
      // The style and the script of another release can only come with a whole page.
      if (build !== main.dataset.build) {
        pause = SELDOM;
        return location.reload();
      }
      show(fresh);
    }
    [confirmed, failed, refusal] = [asked, false, ""];
    [pause, patience] = [main.dataset.pace * 1000, PATIENCE];
  } catch {
    failed = true;
    pause = refusal ? SELDOM : SOON;
    // An answer that is only slow must get through in the end.
    if (request.control.signal.aborted) patience = Math.min(2 * patience, MOST_PATIENCE);
  } finally {
    request = null;
    warn();
  }
}

function warn() {
  const stale = failed || Date.now() - confirmed > main.dataset.pace * 1000 + LATE;
  document.body.classList.toggle("stale", stale);
  const { since, retrying } = notice.dataset;
  const words = stale ? `${since.replace("{time}", local(confirmed, "clock"))} ${refusal || retrying}` : "";
  if (notice.textContent !== words) notice.textContent = words;
}

// Nothing waits on the request or the timer before it, so no failure can end the following.
function tick() {
  const waited = Math.abs(Date.now() - asked);
  if (request && waited > request.due) request.control.abort();
  if (!request && !document.hidden && waited >= pause) ask();
  warn();
}

localiseTimes(document);
if (main.querySelector("[data-part]")) {
  const log = main.querySelector("[role=log][data-growing]");
  if (log) log.scrollTop = log.scrollHeight;
  setInterval(tick, 500);
  for (const event of ["visibilitychange", "pageshow", "online"]) addEventListener(event, tick);
}

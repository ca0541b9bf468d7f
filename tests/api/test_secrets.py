"""Secrets go in at many places, and come out at none, also from rows that were stored unmasked."""

import json
import re
import threading

import httpx
import pytest
from sqlalchemy import text

from agent_runtime.demo.model import Ask, Run, Say, Write
from tests.support.api import ask, listening, through
from tests.support.databases import plain_engine
from tests.support.repos import MONOREPO, fake_secret
from tests.support.runtime import CHANNEL, MEMBER_ROLE, WORKERS, merged
from tests.support.scripts import hanging, plays, question_of
from tests.support.webhooks import SECRET, Receiver

ENTRANCES = "prompt title line colour said check answer denial pin external schedule steer old"
# Only the scanner knows this kind. Each entrance has its own, so that none is masked by another.
KEYS = {
    name: "pul-" + fake_secret(name, 40, "0123456789abcdef").removeprefix(name)
    for name in ENTRANCES.split()
} | {"aws": fake_secret("wJ/", 37), "named": fake_secret("key-", 32, "0123456789abcdef")}
FILES = {
    "wallet-api/credentials": f"[default]\naws_secret_access_key = {KEYS['aws']}\n",
    "wallet-api/notes.txt": f"first\n{KEYS['line']}\n",
    "wallet-api/mail.ini": f"mailgun_key = {KEYS['named']}\n",
    "wallet-api/keys.txt": f"{KEYS['colour']}\n",
    "wallet-api/check.txt": f"Error: refused\n{KEYS['check']}\n",
}


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def plant(site):
    """Returns a denied run, and one that was steered."""
    steps = (
        Run("cat credentials notes.txt mail.ini; grep --color=always pul- keys.txt"),
        Ask("Which key?"),
        Write("app.py", "FEE = 2\n"),
        Say(f"Used ({KEYS['said']}) and {KEYS['named']}, then {KEYS['aws']}."),
    )
    # The title is cut in the middle of its key.
    prompt = f"{plays(site, 'rotate keys', *steps):.<75} {KEYS['title']}\n{KEYS['prompt']}입니다"
    origin = {"channel_id": CHANNEL, "thread_id": "77"}
    run = site.member.wait(site.person("40", MEMBER_ROLE).start(prompt, discord=origin))
    answers = {"answers": [KEYS["answer"]]}
    site.member.ok("POST", f"/v1/questions/{question_of(site, run)['id']}/answer", answers)
    site.lead.decide(site.lead.pending(run), "deny", reason=f"No\n{KEYS['denial']}")
    site.member.result(run)
    assert KEYS["prompt"] in str(site.model.asked("rotate keys")[0])

    pin = {"text": f"Use {KEYS['pin']}."}
    site.member.ok("POST", f"/v1/conversations/{run['conversation_id']}/pins", pin)
    site.lead.decide(ask(site.member, f"Ship {KEYS['external']}?"), "deny")
    yearly = {"project": "payments", "kind": "chat", "cron": "0 9 29 2 *"}
    site.member.ok("POST", "/v1/schedules", yearly | {"prompt": KEYS["schedule"]})
    steered = hanging(site, "wait for me", kind="chat")
    site.member.ok("POST", f"/v1/runs/{steered['id']}/steer", {"text": KEYS["steer"]})
    site.member.ok("POST", f"/v1/runs/{steered['id']}/cancel")
    site.member.result(steered)
    return run, steered


def store_as_an_earlier_release_did(site, run):
    """Puts a key in the place of every mask, in the database and in the transcript."""
    columns = {
        "runs": "prompt",
        "conversations": "title",
        "events": "data",
        "deliveries": "payload",
    }
    with plain_engine(site.database_url).begin() as conn:
        for table, column in columns.items():
            unmask = f"UPDATE {table} SET {column} = replace({column}, '[masked]', :key)"
            conn.execute(text(unmask), {"key": KEYS["old"]})
    (path,) = site.find(f"{run['id']}.*json*")
    with path.open("a") as file:
        entry = json.loads(path.read_text().splitlines()[0])
        file.write(json.dumps(entry | {"type": "output", "text": f"a\n{KEYS['old']}"}) + "\n")


def exits(site, runs):
    """What each route and page gives. The lists come first, before any run has been opened."""
    client, visitor = site.admin, httpx.Client(trust_env=False, verify=False, timeout=120)
    with visitor:
        yield "project", visitor.get(client.ok("GET", "/v1/projects/payments/link")["url"]).text
        yield "discord", site.bot.post("/v1/deliveries/take").text
        yield "search", client.get("/v1/search", params={"q": "keys"}).text
        yield "error", client.post("/v1/approvals", json={KEYS["old"]: 1}).text
        paths = client.ok("GET", "/openapi.json")["paths"]
        readable = [path for path in paths if "get" in paths[path] and path != "/v1/events"]
        yield from ((path, client.get(path).text) for path in readable if "{" not in path)
        card = client.items("/v1/approvals", run_id=runs[0]["id"])[0]
        for run in runs:
            ids = {"run_id": run["id"], "conversation_id": run["conversation_id"]}
            ids |= {"approval_id": card["id"], "name": "payments"}
            for path in readable:
                if "{" in path and set(re.findall(r"{(\w+)}", path)) <= ids.keys():
                    yield path, client.get(path.format_map(ids)).text
            url = client.ok("GET", f"/v1/runs/{run['id']}/link")["url"]
            yield "page", visitor.get(url).text
            yield "page's transcript", visitor.get(f"{url}/transcript").text
    with listening(client, after=0) as events:
        yield "events", json.dumps(through(events, ask(client)))


def test_no_exit_shows_a_secret_after_a_restart(install, receiver):
    hook = {"url": f"{receiver.url}/all", "secret_env": "HOOK_SECRET"}
    checks = {"wallet-api": {"checks": ["cat check.txt"]}}
    site = install(
        files=MONOREPO | FILES,
        config={"webhooks": {"all": hook}},
        project={"workers": merged(WORKERS, checks)},
    )
    runs = plant(site)
    site.stop()
    store_as_an_earlier_release_did(site, runs[0])
    site.env["HOOK_SECRET"] = SECRET  # Until now, the webhook's events were only kept.
    site.start()

    shown = list(exits(site, runs))
    receiver.about("/all", ask(site.member))
    shown += [("webhooks", str(receiver.got["/all"])), ("log", site.log.read_text())]

    leaks = {
        (where, name) for where, body in shown for name, key in KEYS.items() if key[6:18] in body
    }
    assert not leaks
    masked = {where for where, body in shown if "[masked]" in body}
    assert masked >= {"project", "page", "page's transcript", "discord", "search", "error"}
    assert masked >= {f"/v1/{each}" for each in ("runs", "audit", "questions", "schedules")}
    page = next(body for where, body in shown if where == "page")
    assert "aws_secret_access_key = [masked]" in page

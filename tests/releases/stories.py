"""Fills an installation with runs that wait at every kind of step, each under a name."""

import re
import threading
from datetime import UTC, datetime, timedelta

from agent_runtime.demo import investigation as demo
from agent_runtime.demo.model import Answer, Ask, Call, Hang, Hold, Run, Say, Write
from tests.releases import desk_stories, later_stories, pool_stories, team_stories
from tests.support.api import ask, listening, park, through
from tests.support.repos import fake_secret, git
from tests.support.runtime import CHANNEL, LEAD_ROLE, MEMBER_ROLE, WORKERS
from tests.support.scripts import describes, hanging, plays, reply
from tests.support.waiting import eventually

# Approvals expire and records are pruned by the wall clock, which must not touch a fixture.
DAYS = 36500
_WAITS = ("command_approval", "land_approval", "question", "link")
_KEPT = ("conversations", "transcripts", "events", "deliveries", "uploads")
_NOT_BOTH = {**WORKERS["wallet-api"], "checks": ["test ! -e left.py -o ! -e right.py"]}
TRUNK = "trunk"
SITE = {
    "config": {
        "limits": {f"{each}_seconds": DAYS * 86400 for each in _WAITS},
        "retention": {"checkouts_hours": DAYS * 24, **{f"{each}_days": DAYS for each in _KEPT}},
        "consult": {"agents": [{"engine": "codex"}] * 2},
        "writers": {"memo": {"instructions": "Keep a memo short."}},
        # Without its secret, nothing is sent and the events stay owed.
        "webhooks": {
            "ci": {"url": "http://127.0.0.1", "secret_env": "HOOK", "events": ["run.finished"]}
        },
        "roles": team_stories.ROLES,
        "projects": {
            **team_stories.PROJECTS,
            "strict": {"repo": "origin.git", "quorum": 2, "workers": WORKERS},
            "forge": {"repo": "origin.git", "land": "pull_request", "workers": WORKERS},
            "merging": {
                "repo": "origin.git",
                "branch": TRUNK,
                "land": "merge",
                "workers": WORKERS | {"wallet-api": _NOT_BOTH},
            },
        },
    },
    "env": {"GITHUB_TOKEN": "dummy"},
    "project": {"workers": {"wallet-api": {"checks": ["test ! -e broken.py"]}}},
}
SUMMING_UP = "Write a hand-off summary"
REPAIR = "The diff guard refuses"
# Until the hook is gone, or a file beside it names the commit.
_HOLD_PUSHES = """#!/bin/sh
read old new ref
while [ -e "$0" ] && [ ! -e "${0%/*}/$new" ]; do sleep 0.1; done
"""
_MERGING = ("first", "pushed", "batched", "left", "right", "withdrawn", "last")


def script(model):
    """What the model does both in the release and after the upgrade."""

    def named(pattern, step):
        return lambda asked: step(re.findall(pattern, asked.prompt)[-1])

    def write(path):
        return Write(path, "made = True\n")

    outcome = Answer({"agreed": ["Use Decimal."], "disputed": [], "recommendation": "Decimal."})
    delegate = named(r"Delegate (\S+)", lambda name: Call("delegate", _task(name)))
    model.on("Make ", named(r"Make (\S+)", write), Say("Made."))
    # What the runtime writes around a comment or a log has "Make" in it too.
    model.on("Please create ", named(r"Please create ([\w.]+)", write), Say("Made."))
    model.on("Delegate ", delegate, Say("Delegated."))
    model.on("Propose ", named(r"Propose (\S+)", lambda name: write(f"../kms-api/{name}")))
    model.on(
        "Approved: in this run", named(r"also change (\S+)\.", lambda path: write(f"../{path}"))
    )
    model.on("also change repaired.md", write("../stray.md"))
    model.on("could not land", Run("mv right.py mended.py"))
    for marker in (
        "proposes edits to",
        "failed its evaluation",
        "Result of",
        "Explain",
        SUMMING_UP,
    ):
        model.on(marker, Say("Fees are in won."))
    for marker in ("Sum it up fairly", "sums it up like this"):
        model.on(marker, outcome)
    demo.script(model)
    later_stories.script(model)
    team_stories.script(model)


def _task(name):
    return {"worker": "wallet-api", "task": f"Make {name}"}


def _asking_for(path):
    return Call("request_scope", {"paths": [path], "reason": "It names the fee."})


def _post(site, path, body=None):
    return site.member.ok("POST", f"/v1/{path}", body)


def _landed(site, prompt, **fields):
    run = site.member.start(prompt, **fields)
    site.lead.land(run)
    return site.member.wait(run)


def _merged(site, prompt):
    run = _landed(site, prompt)
    git(site.origin.path, "branch", "-f", "main", run["result"]["commit"])
    return run


def _accept(site, run):
    return _post(site, f"offers/{run['result']['offers'][0]['id']}/accept")


def _investigate(site):
    case = {"project": "payments", "symptom": demo.SYMPTOM, "evidence": demo.BUNDLES[0]}
    return _post(site, "investigations", case)


def _upload(site):
    sent = site.member.post("/v1/attachments?name=fees.txt", content="수수료 3원".encode())
    return [sent.json()["id"]]


def without_agents(site):
    """Small things that make the remaining types of event. The tests do them again."""
    site.lead.decide(ask(site.member), "deny", reason="Not today.").raise_for_status()
    site.admin.decide(ask(site.member, project="strict")).raise_for_status()
    site.member.ok("GET", f"/v1/approvals/{ask(site.member, expires_in=1)['id']}", wait=60)
    run = park(site)
    _post(site, f"runs/{run['id']}/cancel")
    _post(site, f"conversations/{run['conversation_id']}/pins", {"text": "Fees are in won."})
    daily = {"project": "payments", "kind": "chat", "prompt": "Explain", "cron": "0 9 1 1 *"}
    for actions in (["pause"], ["pause", "resume"]):
        path = f"schedules/{_post(site, 'schedules', daily)['id']}"
        for action in actions:
            _post(site, f"{path}/{action}")
    site.member.ok("DELETE", f"/v1/{path}")
    case = _post(site, "investigations", {"project": "payments", "symptom": "Slow."})
    for action in ("escalate", "reopen", "abandon"):
        _post(site, f"investigations/{case['id']}/{action}")


def runs(site):
    return site.admin.items("/v1/runs", limit=200) + site.admin.items("/v1/runs", kind="handoff")


def events(site):
    with listening(site.admin, after=0) as stream:
        return through(stream, ask(site.admin, "The end of the log"))


def deliveries(site):
    """What Discord is owed, by id. They stay leased, as if the bot had died."""
    found = {}
    while taken := site.bot.ok("POST", "/v1/deliveries/take", restart=not found)["items"]:
        for each in taken:
            each["payload"].pop("state", None)  # A restart voids some approvals and questions.
            found[each["id"]] = {key: each[key] for key in ("kind", "place", "payload")}
    return found


def play(site):
    """Gives the names and ids. Several runs are still executing, so kill the runtime next."""
    script(site.model)
    git(site.origin.path, "branch", TRUNK, "main")
    later_stories.reminded(site)
    without_agents(site)
    named, to_queue = _at_rest(site)
    for further in (later_stories, team_stories, desk_stories):
        more, more_to_queue = further.at_rest(site)
        named |= more
        to_queue |= more_to_queue
    named |= _changes(site)
    to_merge = {name: site.member.run(f"Make {name}.py", project="merging") for name in _MERGING}
    site.stop()
    named |= pool_stories.at_rest(site)
    site.configure({"limits": {"concurrent_runs": 4 + _asks_for_hosts(site)}})
    site.start()
    named |= _executing(site, named)
    named |= _landing_queue(site, to_merge)
    named |= {f"queued {name}": queue() for name, queue in to_queue.items()}
    soon = (datetime.now(UTC) + timedelta(seconds=30)).isoformat()
    due = {"project": "payments", "kind": "code", "at": soon}
    masked = f"Its key is {team_stories.KEY}"
    for name, task in {
        "due schedule": {"worker": "wallet-api", "prompt": "Make due.py"},
        "due joint schedule": {"prompt": "Both.", "parts": team_stories.parts("due_half", masked)},
    }.items():
        named[name] = _post(site, "schedules", due | task)
    return {name: record["id"] for name, record in named.items()}


def _asks_for_hosts(site):
    return any("request_host" in asked.tool_names for asked in site.model.requests)


def _at_rest(site):
    """Runs that have ended or wait for people, and functions that will queue further ones."""
    member, run, start = site.member, site.member.run, site.member.start
    reverted = [_merged(site, f"Make {name}.py") for name in ("regret", "mistake")]
    failed = [run("Make broken.py") for _ in range(2)]
    proposed = [run(f"Propose {name}.py") for name in ("offered", "accepted", "taken")]
    origin = {"channel_id": CHANNEL, "thread_id": "77", "message_id": "78", "locale": "ko"}
    denied = run("Make denied.py")
    site.lead.decide(member.pending(denied), "deny", reason="안 됩니다.").raise_for_status()
    (snapshot,) = member.items(f"/v1/conversations/{denied['conversation_id']}/snapshots")
    _post(site, f"runs/{reply(site, denied, 'Make later.py')['id']}/cancel")
    case = _investigate(site)
    member.ok("GET", f"/v1/investigations/{case['id']}", wait=100)
    _post(site, f"investigations/{case['id']}/evidence", {"evidence": demo.BUNDLES[1]})
    member.ok("GET", f"/v1/investigations/{case['id']}", wait=100)
    _post(site, "runs", {"conversation_id": case["conversation_id"], "attachments": _upload(site)})
    verify = Call("verify_run", {"run_id": failed[0]["id"]})
    lead = run(plays(site, "Verify", verify, Call("delegate", _task("delegated.py"))), kind=None)
    site.model.on(REPAIR, Run("rm ../stray.md"), _asking_for("repaired.md"))
    held = threading.Event()
    steered = start(plays(site, "Wait for a word", Hold(held), Say("Waiting.")))
    eventually(lambda: site.model.asked("Wait for a word"))
    word = {"text": plays(site, "Ask for more", _asking_for("steered.md"))}
    site.admin.ok("POST", f"/v1/runs/{steered['id']}/steer", word)
    held.set()
    named = {
        "investigation": case,
        "lead": lead,
        "offer": proposed[0],
        "artifact": run(
            "Make a.md", kind="write", topic="fees", paths=["a.md"], attachments=_upload(site)
        ),
        "chat": run("Explain fees", kind="chat"),
        "land": site.person("40", MEMBER_ROLE).run("Make land.py", discord=origin),
        "land of an override": _post(site, f"runs/{failed[0]['id']}/override"),
        "land of a revert": _post(site, f"runs/{reverted[0]['id']}/revert"),
        "land of an offer": _accept(site, proposed[1]),
        "land of a delegation": member.items("/v1/runs", parent_id=lead["id"], kind="code")[0],
        "land on a stack": reply(site, _landed(site, "Make lower.py"), "Make upper.py"),
        "land with one vote": run("Make quorum.py", project="strict"),
        "scope": run("Make ../extra.md", extra_paths=["extra.md"]),
        "scope after a steer": steered,
        "scope after a repair": run(plays(site, "Stray", Write("../stray.md", "x"))),
        "worker question": park(site, "Make picked.py"),
        "queued land": run("Make queued_land.py"),
        "killed landing": run("Make landing.py"),
    }
    for name, each in named.items():
        if name.startswith(("land", "scope")):
            member.pending(each)
    site.admin.decide(member.pending(named["land with one vote"])).raise_for_status()
    granted = run(plays(site, "Need more", _asking_for("granted.md")))
    talk = run("Explain taxes", kind="chat")["conversation_id"]
    _post(site, f"conversations/{talk}/fork", {})
    return named | {"external approval": ask(member)}, {
        "code": lambda: start("Make code.py", attachments=_upload(site)),
        "chat": lambda: start("Explain rounding", kind="chat"),
        "lead": lambda: start("Delegate task.py", kind=None),
        "write": lambda: start(
            "Make b.md", kind="write", topic="tax", paths=["b.md"], preset="memo"
        ),
        "consult": lambda: start("Explain money types", kind="consult", rounds=1),
        "investigate": lambda: _investigate(site),
        "handoff": lambda: _post(site, f"conversations/{talk}/handoff", {"effort": "low"}),
        "rollback": lambda: _post(site, f"snapshots/{snapshot['id']}/restore"),
        "revert": lambda: _post(site, f"runs/{reverted[1]['id']}/revert"),
        "override": lambda: _post(site, f"runs/{failed[1]['id']}/override"),
        "offer": lambda: _accept(site, proposed[2]),
        "grant": lambda: site.lead.decide(member.pending(granted)) and granted,
    }


def _changes(site):
    """Cards with a history, and a change that one of its two suspected secrets still blocks."""
    member, run = site.member, site.member.run

    def card(each):
        return f"approvals/{member.pending(each)['id']}"

    def suspected(name, *prefixes):
        lines = "".join(f"KEY = '{fake_secret(prefix)}'\n" for prefix in prefixes)
        blocked = run(
            plays(site, f"Keep keys in {name}", Write(name, lines), describes("Add keys"))
        )
        path = f"/v1/suspects/{blocked['result']['suspects'][0]['id']}/waive"
        return site.lead.ok("POST", path, {"reason": "A sample."})["run"] or blocked

    wording = {"title": "수수료를 고친다", "description": "Fixes #41"}
    edited = _post(site, f"{card(run('Make edited.py'))}/edit", wording)
    more = {"text": "Make revised.py"}
    revised = _post(site, f"{card(run('Make draft.py'))}/request-changes", more)
    denied = run("Make reopened.py")
    site.lead.decide(member.pending(denied), "deny", reason="Too soon.").raise_for_status()
    named = {
        "land of an edit": {"id": edited["run_id"]},
        "land of a revision": revised,
        "land of a denial": _post(site, f"runs/{denied['id']}/reopen"),
        "land with a waiver": suspected("waived.py", "ghp_"),
        "land with a tied vote": run("Make tied.py", project="strict"),
    }
    cards = {name: member.pending(each) for name, each in named.items()}
    site.cli("token", "create", "ada", "--role", "lead", "--discord-user", "42").check_returncode()
    site.person("42", LEAD_ROLE).decide(cards["land with a tied vote"]).raise_for_status()
    return named | {"half waived": suspected("suspect.py", "gho_", "ghs_")}


def _executing(site, named):
    """Runs that take every slot, and one whose push has arrived but does not return."""
    member, held = site.member, {}
    site.model.on(SUMMING_UP, Hang())
    asked = len(site.model.asked(SUMMING_UP))
    held["killed handoff"] = _post(
        site, f"conversations/{named['chat']['conversation_id']}/handoff", {}
    )
    eventually(lambda: len(site.model.asked(SUMMING_UP)) > asked)
    held["killed in a turn"] = hanging(site, "Work on", Write("half.py", "made = True\n"))
    held["killed at a command"] = member.run(plays(site, "Reset", Run("git reset --hard")))
    # While this question holds its conversation, the approved change there stays queued.
    beside = named["queued land"]
    held["killed at a question"] = reply(
        site, beside, plays(site, "Unsure", Ask("Up?")), kind="chat"
    )
    site.lead.decide(member.pending(beside)).raise_for_status()
    if _asks_for_hosts(site):
        hosts = [Call("request_host", {"hosts": [f"{n}.invalid"], "reason": "Fees."}) for n in "ab"]
        held["killed at a host"] = run = member.run(plays(site, "Fetch", *hosts))
        site.lead.decide(member.pending(run)).raise_for_status()
        eventually(lambda: member.items("/v1/approvals", run_id=run["id"], state="pending"))

    hook = site.origin.path / "hooks" / "post-receive"
    hook.parent.mkdir()
    hook.write_text(_HOLD_PUSHES)
    hook.chmod(0o755)
    site.lead.decide(member.pending(named["killed landing"])).raise_for_status()
    eventually(lambda: f"simdeong/{named['killed landing']['id']}" in site.origin.branches())
    return held


def _landing_queue(site, runs):
    """A batch whose push has arrived but does not return, and changes that wait behind it."""
    origin = site.origin

    def join(*names):
        for name in names:
            site.lead.decide(site.member.pending(runs[name])).raise_for_status()
            path = f"/v1/runs/{runs[name]['id']}"
            eventually(lambda path=path: site.member.ok("GET", path)["queue_place"])

    def arrived(name):
        return f"{name}.py" in git(origin.path, "ls-tree", f"{TRUNK}:wallet-api")

    join("first", "pushed", "batched")
    eventually(lambda: arrived("first"))
    (origin.path / "hooks" / origin.head(TRUNK)).touch()
    eventually(lambda: arrived("batched"))
    join("left", "right", "withdrawn", "last")
    _post(site, f"runs/{runs['withdrawn']['id']}/cancel")
    return {f"merge {name}": run for name, run in runs.items()}

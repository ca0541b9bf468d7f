"""Several workers make one change, through the API."""

import pytest

from agent_runtime.demo.model import Call, Hang, Run, Say, Tokens, Write
from tests.support.api import refused
from tests.support.joint import (
    BOTH,
    TEAM,
    by_worker,
    client,
    contract,
    joint,
    shares,
    warnings,
    who_got,
)
from tests.support.repos import git
from tests.support.scripts import describes, plays, reply
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines

SECRET = "dummy-model-key-for-tests"
SITE = {"project": {"workers": TEAM}}


@pytest.mark.both_databases
def test_parts_build_on_each_other_and_land_as_one_commit_with_their_follow_ups(site):
    first = contract(site, f"write the contract with {SECRET}")
    shows = Run("echo ok > /srv/outbox/client.log")
    second = client(site, "use the contract", Run("cat ../contracts/fee.txt"), shows)
    run = joint(site, "Fees go to v2.", contracts=first, client=second)
    card = site.member.pending(run)

    assert shares(card) == BOTH
    assert (card["details"]["title"], card["details"]["verdict"]) == ("Move fees to v2", "pass")
    assert [(c["worker"], c["status"]) for c in card["details"]["checks"]] == [("client", "passed")]
    told = site.model.asked(second)
    assert "v2" in told[1].tool_outputs[0]
    assert "contracts has changed: contracts/fee.txt" in told[0].prompt
    assert "The contract is v2." in told[0].prompt
    assert SECRET not in told[0].text
    assert "2. client, who was asked: use the contract" in site.model.asked(first)[0].text
    shown = site.member.wait(run)
    assert SECRET not in str(shown)
    assert [each["path"] for each in shown["shown_files"]] == ["shown/client.log"]
    assert [(p["worker"], p["state"]) for p in shown["parts"]] == [
        ("contracts", "done"),
        ("client", "done"),
    ]

    by_worker(site, "why v2", client=Say("It is shorter."))
    answer = reply(site, run, "why v2")["result"]
    assert answer["summary"] == "client: It is shorter."
    assert site.member.pending(run)["id"] == card["id"], "a question leaves the card"

    plays(site, "add a note", Write("note.txt", "v2\n"), describes("Move fees, with a note"))
    noted = reply(site, run, "add a note", worker="client")
    card = site.member.pending(noted)
    assert who_got(site, "add a note") == ["client"]
    assert card["details"]["revision"] == 2
    assert shares(card)["client"] == ["wallet-api/app.py", "wallet-api/note.txt"]

    by_worker(site, "say more", contracts=Write("contracts/fee.txt", "v2 more\n"))
    again = site.lead.ok(
        "POST", f"/v1/approvals/{card['id']}/request-changes", {"text": "say more"}
    )
    result = site.lead.land(again)

    assert result["changed_files"] == ["contracts/fee.txt", *shares(card)["client"]]
    assert site.origin.head(result["commit"] + "^") == site.origin.head("main")
    assert site.origin.read("contracts/fee.txt", result["commit"]) == "v2 more"
    spent = [part["usage"]["input_tokens"] for part in site.member.wait(again)["parts"]]
    assert all(spent)
    assert sum(spent) == result["usage"]["input_tokens"]

    by_worker(site, "after landing", client=Write("../contracts/fee.txt", "v2 later\n"))
    later = site.member.pending(reply(site, run, "after landing"))
    assert shares(later) == {"contracts": [], "client": ["contracts/fee.txt"]}
    assert warnings(later) == []


@pytest.mark.parametrize(
    "command",
    ["echo v3 > fee.txt; chmod +x fee.txt", "mv fee.txt cost.txt"],
)
def test_a_later_worker_cannot_alter_an_earlier_ones_file_though_it_is_in_its_scope(site, command):
    meddles = Run(f"cd ../contracts && {command}")
    plays(
        site,
        "refuses these changes:\n- contracts/fee.txt",
        Run("cat ../contracts/fee.txt"),
        meddles,
    )
    run = joint(site, contracts=contract(site, "a contract"), client=client(site, command, meddles))
    result = site.member.result(run)

    assert "v2" in site.model.asked("refuses these changes")[-1].tool_outputs[0], "it is put back"
    assert result["outcome"] == "blocked"
    assert [(v["path"], v["rule"]) for v in result["violations"]] == [("contracts/fee.txt", "part")]
    rest = site.member.ok("POST", f"/v1/runs/{run['id']}/land-in-scope")
    commit = site.lead.land(rest)["commit"]
    assert git(site.origin.path, "ls-tree", commit, "contracts/fee.txt").startswith("100644")
    assert site.origin.read("contracts/fee.txt", commit) == "v2"


def test_each_part_has_its_own_scope_and_the_next_waits_for_it(site):
    strays = Write("wallet-api/app.py", "FEE = 'v2'\n")
    asks = Call("request_scope", {"paths": ["README.md"], "reason": "It names the version."})
    plays(
        site,
        "wallet-api/app.py: outside",
        Run("git show HEAD:wallet-api/app.py > wallet-api/app.py"),
        asks,
    )
    plays(site, "you may also change README.md", Write("README.md", "v2\n"))
    run = joint(site, contracts=contract(site, "strays", strays), client=client(site, "waits"))

    wanted = site.member.pending(run)
    assert (wanted["kind"], wanted["details"]["worker"]) == ("scope", "contracts")
    assert not site.model.asked("waits")
    site.lead.decide(wanted).raise_for_status()

    assert shares(site.member.pending(run)) == BOTH | {
        "contracts": ["README.md", *BOTH["contracts"]]
    }
    assert site.lead.land(run)["outcome"] == "succeeded"


def test_a_failure_goes_to_the_checks_owner_and_those_it_depends_on(site):
    by_worker(site, "failed its evaluation", client=Write("app.py", "FEE = 'v2'\n"))
    run = joint(
        site,
        contracts=contract(site, "breaks the client"),
        hidden=plays(site, "looks", Run("ls ../contracts"), Write("new.txt", "x\n")),
        client=plays(site, "forgets", describes("Move fees")),
    )
    card = site.member.pending(run)

    assert card["details"]["verdict"] == "pass"
    assert shares(card) == BOTH | {"hidden": ["kms-api/new.txt"]}
    assert who_got(site, "failed its evaluation") == ["contracts", "client"]
    sparse = site.model.asked("looks")[-1]
    assert "fee.txt" not in sparse.prompt + sparse.tool_outputs[0]


@pytest.mark.parametrize("how", ["stop", "crash"])
def test_a_change_that_ends_in_part_two_goes_on_from_there(site, how):
    first, second = contract(site, f"first, {how}"), f"second, {how}"
    plays(site, second, Run("echo mine > ../contracts/fee.txt; echo x > half.txt"), Hang())
    run = joint(site, contracts=first, client=second)
    eventually(lambda: len(site.model.asked(second)) > 1)
    if how == "stop":
        site.member.ok("POST", f"/v1/runs/{run['id']}/cancel")
    else:
        site.kill()
        site.start()
    ended = site.member.wait(run)
    assert (ended["worker"], ended["result"]["commit"]) == ("client", None)
    refused(site.member.post(f"/v1/conversations/{run['conversation_id']}/fork"), 409)

    turns = len(site.model.asked(first))
    client(site, second)
    if how == "stop":
        going_on = reply(site, run, "only for the contract", worker="contracts")
    else:
        going_on = site.member.ok("POST", f"/v1/runs/{run['id']}/resume")
    card = site.member.pending(going_on)

    assert len(site.model.asked(first)) == turns
    assert shares(card) == BOTH | {"client": ["wallet-api/app.py", "wallet-api/half.txt"]}
    assert site.origin.read("contracts/fee.txt", site.lead.land(going_on)["commit"]) == "v2"


def test_a_rollback_to_part_one_says_what_is_missing_and_a_fork_keeps_the_owners(site):
    first = plays(site, "a harmless contract", Write("contracts/other.txt", "x\n"))
    run = joint(site, contracts=first, client=client(site, "then the client"))
    site.member.pending(run)
    fork = site.member.ok("POST", f"/v1/conversations/{run['conversation_id']}/fork")
    snapshots = site.member.items(f"/v1/conversations/{run['conversation_id']}/snapshots")

    back = site.member.ok("POST", f"/v1/snapshots/{snapshots[-1]['id']}/restore")
    card = site.member.pending(back)
    assert shares(card) == {"contracts": ["contracts/other.txt"], "client": []}
    assert warnings(card) == ["client was asked for a part, and this change has nothing from it."]

    by_worker(site, "in the fork", client=Write("more.txt", "x\n"))
    forked = site.member.pending(reply(site, {"conversation_id": fork["id"]}, "in the fork"))
    assert shares(forked) == {
        "contracts": ["contracts/other.txt"],
        "client": ["wallet-api/app.py", "wallet-api/more.txt"],
    }


def test_a_full_session_of_a_later_part_is_handed_off(site):
    plays(site, "hand-off summary", Say("The client is on v2."))
    second = client(site, "fills its context", Tokens(input=200_000))
    run = joint(site, contracts=contract(site, "stays small"), client=second)
    site.member.pending(run)

    def statuses():
        owners = (f"/v1/conversations/{p['conversation_id']}" for p in run["parts"])
        return [[s["status"] for s in site.member.ok("GET", each)["sessions"]] for each in owners]

    eventually(lambda: statuses() == [["active"], ["handed_off", "active"]])
    reply(site, run, "still there?", worker="client")
    assert "The client is on v2." in site.model.asked("still there?")[0].prompt
    direct = {"conversation_id": run["parts"][1]["conversation_id"], "prompt": "x"}
    assert run["conversation_id"] in site.member.post("/v1/runs", json=direct).json()["detail"]


def test_the_lead_starts_a_joint_change_and_follows_it_up(site):
    parts = [
        {"worker": "contracts", "task": contract(site, "the lead's contract")},
        {"worker": "client", "task": client(site, "the lead's client")},
    ]
    plays(site, "lead both", Call("delegate_jointly", {"task": "Fees go to v2.", "parts": parts}))
    led = site.member.run("lead both", kind=None)
    (run,) = site.member.items("/v1/runs", parent_id=led["id"])
    assert shares(site.member.pending(run)) == BOTH

    task = plays(site, "one more file", Write("more.txt", "x\n"))
    plays(site, "lead again", Call("delegate", {"worker": "client", "task": task}))
    (more,) = site.member.items("/v1/runs", parent_id=reply(site, led, "lead again")["id"])
    card = site.member.pending(more)
    assert (card["details"]["revision"], len(card["details"]["files"])) == (2, 3)


def part(worker, prompt="x"):
    return {"worker": worker, "prompt": prompt}


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({"parts": [part("contracts"), part("nobody")]}, "unknown_worker", "nobody"),
        ({"worker": "client"}, "invalid_parts", "either `worker` or `parts`"),
        ({"parts": [part("contracts"), part("client", " ")]}, "invalid_parts", "client has no"),
        ({"parts": [part("client"), part("client")]}, "invalid_parts", "client has two parts"),
        ({"parts": [part(f"w{n}") for n in range(9)]}, None, "parts"),
        ({"extra_paths": ["README.md"]}, "invalid_parts", "for one worker"),
        ({"plan": True}, "invalid_parts", "cannot start with a plan"),
        ({"parts": [part("contracts"), part("planner")]}, "plan_required", "planner always"),
        ({"kind": "chat"}, None, "parts"),
    ],
)
def test_a_bad_request_is_refused_and_leaves_nothing(site, fields, code, words):
    before = site.member.items("/v1/conversations")
    body = {"project": "payments", "parts": [part("contracts"), part("client")], **fields}
    response = site.member.post("/v1/runs", json=body)

    refused(response, 422, code)
    assert words in response.json()["detail"]
    assert site.member.items("/v1/conversations") == before


def test_a_repeated_request_gives_the_same_run_unless_its_parts_differ(site):
    parts = [
        {"worker": "contracts", "prompt": contract(site, f"asked twice with {SECRET}")},
        {"worker": "client", "prompt": client(site, "also asked twice")},
    ]

    def post(parts):
        body = {"project": "payments", "kind": "code", "parts": parts}
        return site.member.post("/v1/runs", json=body, headers={"Idempotency-Key": "joint"})

    run = post(parts).json()

    assert post(parts).json()["id"] == run["id"]
    assert post(parts[::-1]).json()["code"] == "key_reused"
    assert shares(site.member.pending(run)) == BOTH


def test_a_schedule_takes_parts_and_shows_no_secret(site):
    first = contract(site, f"scheduled with {SECRET}")
    parts = [part("contracts", first), part("client", client(site, "scheduled too"))]
    body = {"project": "payments", "kind": "code", "parts": parts, "at": "1s"}
    made = site.member.ok("POST", "/v1/schedules", body)
    assert SECRET not in str(made)

    run_id = eventually(lambda: site.member.ok("GET", f"/v1/schedules/{made['id']}")["last_run_id"])
    assert shares(site.member.pending({"id": run_id})) == BOTH

"""From a request to a commit, through the API."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_runtime.demo.model import Hold, Run, Say, Write
from tests.support.repos import git
from tests.support.scripts import describes, edits, plays


@pytest.mark.both_databases
@pytest.mark.real_engines
def test_an_approved_change_lands_as_exactly_that_tree(site):
    steps = Write("app.py", "FEE = 2\n"), describes("수수료를 2로 올림"), Say("올렸습니다.")
    run = site.member.run(plays(site, "수수료를 2로 올려 주세요 🙏", *steps))
    approval = site.member.pending(run)

    assert run["scope"]["writeAllowlist"] == ["wallet-api/**"]
    assert [(f["path"], f["added"], f["removed"]) for f in approval["details"]["files"]] == [
        ("wallet-api/app.py", 1, 1)
    ]
    assert "+FEE = 2" in site.member.get(f"/v1/runs/{run['id']}/diff").text
    assert f"simdeong/{run['id']}" not in site.origin.branches()

    result = site.lead.land(run)

    assert (result["outcome"], result["changed_files"]) == ("succeeded", ["wallet-api/app.py"])
    assert site.origin.head(result["branch"]) == result["commit"]
    assert site.origin.head(result["commit"] + "^{tree}") == approval["binding"]
    message = git(site.origin.path, "log", "-1", "--format=%B", result["commit"])
    assert message.startswith("수수료를 2로 올림\n\nRequested-by: member")
    assert "Approved-by: lead" in message
    assert result["usage"]["input_tokens"] > 0


def test_no_change_is_just_an_answer(site):
    site.model.on("what is the fee", Run("cat app.py"), lambda asked: Say(asked.tool_outputs[-1]))
    run = site.member.run("what is the fee")

    assert (run["result"]["outcome"], run["result"]["commit"]) == ("succeeded", None)
    assert "FEE = 1" in run["result"]["summary"]
    assert site.member.items("/v1/approvals", run_id=run["id"]) == []


@pytest.mark.real_engines
def test_a_chat_run_cannot_write(site):
    site.model.on("just ask", Run("echo x > README.md; cat README.md"), Say("Tried."))
    run = site.member.run("just ask", kind="chat")

    assert run["scope"]["writeAllowlist"] == []
    assert run["result"]["changed_files"] == []
    assert "Read-only file system" in site.model.asked("just ask")[-1].tool_outputs[-1]


@pytest.mark.both_databases
def test_a_denial_lands_nothing_and_the_agent_hears_why(site):
    run = site.member.start(edits(site, "to be denied"))
    site.lead.decide(site.lead.pending(run), "deny", reason="Use a constant").raise_for_status()

    result = site.member.result(run)
    assert (result["outcome"], result["commit"]) == ("denied", None)
    assert f"simdeong/{run['id']}" not in site.origin.branches()

    asked = site.member.run("why so", conversation_id=run["conversation_id"])
    assert "Use a constant" in site.model.asked("why so")[0].prompt
    assert asked["result"]["outcome"] == "succeeded", "the denied tree is not offered again"


@pytest.mark.both_databases
def test_of_racing_decisions_one_wins(site):
    run = site.member.start(edits(site, "raced"))
    approval = site.member.pending(run)
    deciders = [site.caller(f"lead-{n}", "lead") for n in range(8)]

    with ThreadPoolExecutor(8) as pool:
        votes = pool.map(lambda c, d: c.decide(approval, d), deciders, ["approve", "deny"] * 4)
        statuses = sorted(response.status_code for response in votes)

    assert statuses == [200] + [409] * 7
    settled = site.member.ok("GET", f"/v1/approvals/{approval['id']}")
    landed = site.member.result(run)["commit"] is not None
    assert landed == (settled["state"] == "approved")
    actions = [entry["action"] for entry in site.member.items("/v1/audit", run_id=run["id"])]
    assert actions == [f"approval.{settled['state']}", "approval.voted", "approval.requested"]


def test_only_an_approver_decides(site):
    approval = site.member.pending(site.member.start(edits(site, "guarded")))

    for caller in (site.member, site.outsider, site.bot):
        assert caller.decide(approval).status_code == 403
    assert site.lead.decide({"id": "apr_nothing"}).status_code == 404
    assert site.lead.decide(approval).json()["state"] == "approved"


@pytest.mark.both_databases
def test_a_new_message_supersedes_the_card_and_keeps_the_files(site):
    first = site.member.start(edits(site, "first half"))
    stale = site.member.pending(first)
    more = edits(site, "second half", "new.py", "NEW = 1\n")
    second = site.member.start(more, conversation_id=first["conversation_id"])

    assert site.member.result(first)["outcome"] == "superseded"
    assert site.lead.decide(stale).status_code == 409
    assert site.lead.land(second)["changed_files"] == ["wallet-api/app.py", "wallet-api/new.py"]


@pytest.mark.both_databases
def test_replies_run_in_order_in_one_session(site):
    gate = threading.Event()
    site.model.on("ordered 0", Hold(gate), Say("zero"))
    first = site.member.start("ordered 0")
    same = {"conversation_id": first["conversation_id"]}
    later = [site.member.start(f"ordered {n}", **same) for n in (1, 2)]
    assert [run["state"] for run in later] == ["queued", "queued"]

    gate.set()
    site.member.result(later[-1])

    assert site.model.asked("ordered 2")[0].prompts[-3:] == ("ordered 0", "ordered 1", "ordered 2")
    conversation = site.member.ok("GET", f"/v1/conversations/{first['conversation_id']}")
    assert [session["status"] for session in conversation["sessions"]] == ["active"]


def test_running_python_is_no_change(site):
    site.model.on("just run it", Run("python3 -c 'import app'; ls"))
    site.member.run("just run it")

    assert "__pycache__" not in site.model.asked("just run it")[-1].tool_outputs[0]

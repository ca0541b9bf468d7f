"""The command gate, quorum and expiry, as a run meets them."""

import pytest

from agent_runtime.demo.model import Ask, Native, Run, Say, Write
from tests.support.repos import git
from tests.support.runtime import WORKERS
from tests.support.scripts import edits, plays, reply, runs
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines

SITE = {
    "config": {
        "projects": {
            "strict": {
                "repo": "origin.git",
                "quorum": 2,
                "self_approval": False,
                "workers": WORKERS | {"modern": WORKERS["wallet-api"] | {"model": "gpt-6.1-sol"}},
            }
        }
    }
}
RISKY = "git reset --hard && echo it-$((6 * 7))"


@pytest.mark.real_engines
def test_ordinary_work_asks_nobody_before_landing(site):
    work = ["ls -la", "sed -i s/1/2/ app.py", "python3 -m unittest; git status && git diff"]
    run = site.member.run(plays(site, "ordinary", *map(Run, work)))

    assert [a["kind"] for a in site.member.items("/v1/approvals", run_id=run["id"])] == ["land"]


@pytest.mark.real_engines
def test_a_denied_command_never_runs_and_the_agent_is_told_why(site):
    run = site.member.run(plays(site, "wipe", Run("rm -rf ../kms-api"), Say("Could not.")))

    assert (run["result"]["outcome"], run["result"]["changed_files"]) == ("succeeded", [])
    assert "Denied by the rule" in site.model.requests[-1].text


@pytest.mark.real_engines
def test_an_approval_covers_one_call(site):
    run = site.member.start(plays(site, "twice", Run(RISKY), Run(RISKY)))
    first = site.member.pending(run)
    assert first["kind"] == "command"
    assert RISKY in first["details"]["command"]
    assert first["details"]["cwd"] == "/srv/ws/wallet-api"
    site.lead.decide(first).raise_for_status()

    second = site.member.pending(run)
    assert second["id"] != first["id"]
    site.lead.decide(second, "deny", reason="Once was enough").raise_for_status()

    assert site.member.result(run)["outcome"] == "succeeded"
    assert site.model.requests[-1].text.count("it-42") == 1
    assert "Once was enough" in site.model.requests[-1].text


@pytest.mark.both_databases
@pytest.mark.real_engines
def test_stopping_a_run_voids_what_it_was_asking(site):
    run = site.member.start(runs(site, "stop while asking", RISKY))
    asked = site.member.pending(run)

    assert (
        site.member.ok("POST", f"/v1/runs/{run['id']}/cancel")["result"]["outcome"] == "cancelled"
    )
    assert site.lead.decide(asked).json()["state"] == "voided"


@pytest.mark.both_databases
def test_quorum_counts_distinct_people_other_than_the_requester(site):
    run = site.lead.start(edits(site, "needs two"), project="strict")
    approval = site.lead.pending(run)

    assert site.lead.decide(approval).json()["code"] == "self_approval"
    assert site.admin.decide(approval).json()["state"] == "pending"
    assert site.admin.decide(approval).json()["code"] == "already_voted"
    settled = site.caller("second", "lead").decide(approval).json()

    assert [vote["voter"]["name"] for vote in settled["votes"]] == ["admin", "second"]
    assert site.lead.result(run)["commit"]


def test_one_denial_settles_it(site):
    run = site.member.start(edits(site, "one no"), project="strict")
    approval = site.member.pending(run)
    site.lead.decide(approval).raise_for_status()

    assert site.admin.decide(approval, "deny").json()["state"] == "denied"
    assert site.member.result(run)["outcome"] == "denied"


@pytest.mark.both_databases
@pytest.mark.real_engines
def test_an_agents_question_waits_for_a_person(site):
    run = site.member.run(plays(site, "unsure", Ask("Which rounding?", ["Up", "Down"])))
    (question,) = site.member.items("/v1/questions", run_id=run["id"])
    assert run["state"] == "awaiting_input"
    assert question["items"] == [{"text": "Which rounding?", "options": ["Up", "Down"]}]

    answer = f"/v1/questions/{question['id']}/answer"
    assert site.member.post(answer, json={"answers": ["a", "b"]}).status_code == 422
    site.member.ok("POST", answer, {"answers": ["반올림"]})

    assert site.member.result(run)["outcome"] == "succeeded"
    assert "member answered: 반올림" in site.model.asked("unsure")[-1].tool_outputs[-1]
    assert site.member.post(answer, json={"answers": ["late"]}).status_code == 409


def test_silence_is_a_no(install):
    short = {"command_approval_seconds": 0.3, "land_approval_seconds": 0.3, "question_seconds": 0.3}
    site = install(config={"limits": short})
    steps = Run(RISKY), Ask("Go on?"), Run("echo FEE = 3 > app.py")
    run = site.member.start(plays(site, "nobody home", *steps))

    assert site.member.result(run)["outcome"] == "expired"
    states = [a["state"] for a in site.member.items("/v1/approvals", run_id=run["id"])]
    assert states == ["expired", "expired"]
    assert "Nobody answered in time" in site.model.requests[-1].text
    assert "it-42" not in site.model.requests[-1].text
    assert site.origin.branches() == ["main"]

    reply(site, run, runs(site, "still there", "cat app.py"), kind="chat")
    assert eventually(lambda: "FEE = 3" in site.model.requests[-1].text)


@pytest.mark.both_databases
def test_a_reply_neither_lets_the_author_approve_nor_renames_the_change(site):
    first = site.lead.run(edits(site, "my own change"), project="strict")
    again = plays(site, "why that number", Say("Because."))
    run = reply(site, first, again, project="strict", kind="code")
    approval = site.lead.pending(run)

    assert site.lead.decide(approval).json()["code"] == "self_approval"
    assert approval["details"]["summary"] == "Because."
    site.admin.decide(approval).raise_for_status()
    commit = site.caller("second", "lead").land(run)["commit"]
    message = git(site.origin.path, "log", "-1", "--format=%B", commit)
    assert message.startswith("Update wallet-api/app.py\n\nRequested-by: lead (token:lead)\n")


def test_a_question_leaves_the_card_and_resume_only_posts_it_again(site):
    run = site.member.run(edits(site, "card stays"))
    reply(site, run, "what does it do", kind="chat")
    card = site.member.pending(run)

    site.member.ok("POST", f"/v1/runs/{run['id']}/cancel")
    turns = len(site.model.requests)
    again = site.member.pending(site.member.ok("POST", f"/v1/runs/{run['id']}/resume"))
    assert (again["binding"], again["details"]["override"]) == (card["binding"], False)
    assert len(site.model.requests) == turns


@pytest.mark.real_engines
def test_a_command_approval_ends_with_the_turn_that_asked(site):
    def once_it_is_asked(_):
        eventually(lambda: site.member.items("/v1/approvals", kind="command", state="pending"))
        return Say("Not waiting for it.")

    unawaited = (
        'tools.exec_command({cmd: "git push -f"}); await new Promise(r => setTimeout(r, 3000))'
    )
    steps = Write("app.py", "FEE = 5\n"), Native("exec", {"source": unawaited}), once_it_is_asked
    run = site.member.start(plays(site, "left hanging", *steps), project="strict", worker="modern")

    eventually(lambda: site.member.items("/v1/approvals", run_id=run["id"], kind="land"))
    asked = site.member.items("/v1/approvals", run_id=run["id"])
    assert [(a["kind"], a["state"]) for a in asked] == [("land", "pending"), ("command", "voided")]

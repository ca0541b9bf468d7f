"""A conversation outlives a session that no longer fits the model's context window."""

import pytest

from agent_runtime.demo.model import Ask, Overflow, Run, Say, Write
from tests.support.scripts import describes, plays, reply, sessions

pytestmark = pytest.mark.real_engines
SITE = {"project": {"workers": {"kms-api": {"engine": "claude"}}}}
on_both_engines = pytest.mark.parametrize("worker", ["wallet-api", "kms-api"])


def unless_it_holds(ballast, step):
    """The model overflows on any request that has the ballast in it."""
    return lambda asked: Overflow() if ballast in asked.text else step


@pytest.fixture(autouse=True)
def no_room_for_compaction(site):
    site.model.on("", unless_it_holds("BALLAST", Say("Fine.")))
    # Claude Code first compacts its context, and keeps the latest output.
    site.model.on("This session is being continued", *[Overflow()] * 5)


@on_both_engines
def test_a_run_that_overflows_goes_on_in_a_fresh_session(site, worker):
    first = site.member.run("remember the word pineapple", worker=worker)
    finish = unless_it_holds("BALLAST", describes("Add a draft"))
    plays(site, "write a draft", Write("draft.txt", "half\n"), Run("echo BAL''LAST"), finish)
    plays(site, "The last session ran out", Run("cat draft.txt"), finish, Say("Finished."))

    run = reply(site, first, "write a draft")

    assert site.member.pending(run)["details"]["summary"] == "Finished."
    again = site.model.asked("The last session ran out")[-1]
    assert len(again.prompts) == 1
    assert "pineapple" in again.prompt
    assert again.prompt.endswith("write a draft")
    assert "half" in again.tool_outputs[0]
    assert [each["status"] for each in sessions(site, run)] == ["closed", "active"]


@on_both_engines
def test_a_request_that_can_never_fit_fails_alone(site, worker):
    first = site.member.run("remember the word mango", worker=worker)

    failed = reply(site, first, "a log " * 200 + "BALLAST")["result"]
    after = reply(site, first, f"just say hi to {worker}")["result"]

    assert (failed["outcome"], failed["code"]) == ("failed", "context_overflow")
    assert after["summary"] == "Fine."
    assert "mango" in site.model.asked(f"just say hi to {worker}")[0].prompt


def test_a_session_that_takes_over_after_the_request_is_told_of_it(site):
    plays(site, "raise the fee", Write("app.py", "FEE = 2\n"), Run("echo BAL''LAST"), Say("Done."))
    plays(site, "describe_change", unless_it_holds("BALLAST", describes("Raise the fee")))

    card = site.member.pending(site.member.start("raise the fee"))

    assert card["details"]["title"] == "Raise the fee"
    assert (
        "The request in progress:\nraise the fee"
        in site.model.asked("The last session ran out")[-1].prompt
    )


def test_what_people_said_during_the_run_outlives_its_overflow(site):
    run = site.member.run(plays(site, "round it", Ask("Which way?", ["Up", "Down"])))
    plays(site, "use cents", Overflow())
    plays(site, "The last session ran out", Say("Rounded."))
    site.member.ok("POST", f"/v1/runs/{run['id']}/steer", {"text": "use cents"})
    (question,) = site.member.items("/v1/questions", run_id=run["id"])
    site.member.ok("POST", f"/v1/questions/{question['id']}/answer", {"answers": ["Down"]})

    assert site.member.result(run)["summary"] == "Rounded."
    told = site.model.asked("The last session ran out")[-1].prompt
    assert "You asked: Which way?\nmember answered: Down" in told
    assert "member added to the request, while you worked: use cents" in told


@on_both_engines
def test_a_hand_off_that_overflows_passes_on_a_recap(site, worker):
    first = site.member.run("remember the word kiwi", worker=worker)
    plays(site, "Write a hand-off summary", Overflow())

    path = f"/v1/conversations/{first['conversation_id']}/handoff"
    assert site.member.result(site.member.ok("POST", path, {}))["outcome"] == "succeeded"

    old, new = sessions(site, first)
    assert (old["status"], "kiwi" in new["briefing"]) == ("handed_off", True)
    assert reply(site, first, "which word")["result"]["summary"] == "Fine."
    assert len(sessions(site, first)) == 2


def test_a_first_request_that_is_too_large_is_not_sent_twice(site):
    assert site.member.run("only BALLAST")["result"]["code"] == "context_overflow"
    assert len(site.model.asked("only BALLAST")) == 1

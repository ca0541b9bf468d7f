"""A planned stop costs nobody their work, and a question outlives its engine."""

import signal
import threading

import pytest

from agent_runtime.demo.model import Ask, Hang, Hold, Run, Say, Write
from tests.support.runtime import LEAD_ROLE, MEMBER_ROLE
from tests.support.scripts import (
    describes,
    edits,
    hanging,
    plays,
    question_of,
    reply,
    restart,
    state_of,
)
from tests.support.waiting import eventually

SITE = {"project": {"workers": {"kms-api": {"engine": "claude"}}}}
PAUSED = "paused your last turn"


@pytest.mark.parametrize("worker", ["wallet-api", "kms-api"])
@pytest.mark.real_engines
def test_a_cut_turn_goes_on_as_the_same_run_before_the_reply_behind_it(site, worker):
    prompt = f"first of {worker}"
    first = hanging(site, prompt, Write("half.py", "def f(\n"), worker=worker)
    here = {"conversation_id": first["conversation_id"], "kind": None, "worker": None}
    second = site.member.start(edits(site, f"second of {worker}", "two.py"), **here)

    site.stop()
    plays(site, prompt, Run("echo '): pass' >> half.py"), Say("Finished it."))
    site.start()

    card = site.member.pending(second)
    assert site.member.result(first)["outcome"] == "superseded"
    assert "+def f(\n+): pass" in site.member.get(f"/v1/runs/{second['id']}/diff").text
    assert card["details"]["findings"] == []
    again = site.model.asked(prompt)[-1]
    assert PAUSED in again.prompt
    assert len([each for each in again.prompts if prompt in each]) == 2, "in the same session"


def test_a_stop_lets_a_turn_finish_and_keeps_new_requests_for_the_next_start(install):
    site, go_on = install(config={"limits": {"drain_seconds": 100}}), threading.Event()
    busy = site.member.start(plays(site, "slow", Hold(go_on), Say("In time.")), kind="chat")
    eventually(lambda: site.model.asked("slow"))

    site.process.send_signal(signal.SIGTERM)
    eventually(lambda: site.member.get("/readyz").status_code == 503)
    late = site.member.start(plays(site, "too late", Say("Later.")), kind="chat")
    go_on.set()
    assert site.process.wait(60) == 0
    assert not site.model.asked("too late")

    site.start()
    assert [site.member.result(run)["summary"] for run in (busy, late)] == ["In time.", "Later."]
    assert len(site.model.asked("slow")) == 1


def test_a_paused_answer_beside_a_card_claims_none_of_its_files(site):
    first = site.member.run(edits(site, "a change with a card"))
    here = {"conversation_id": first["conversation_id"], "kind": None, "worker": None}
    question = hanging(site, "why that?", **here)

    site.stop()
    plays(site, "why that?", Say("Because."))
    site.start()

    assert site.member.result(question)["changed_files"] == []
    assert state_of(site, first) == "awaiting_approval"


def test_a_second_signal_ends_the_wait(install):
    site = install(config={"limits": {"drain_seconds": 1000}})
    run = hanging(site, "endless", kind="chat")
    site.process.send_signal(signal.SIGTERM)
    eventually(lambda: site.member.get("/readyz").status_code == 503)

    site.stop()
    plays(site, "endless", Say("Done after all."))
    assert site.start().member.result(run)["summary"] == "Done after all."


def test_a_run_that_was_being_checked_needs_no_further_turn(install):
    site = install(project={"workers": {"wallet-api": {"checks": ["sleep 600"]}}})
    steps = Write("app.py", "FEE = 5\n"), describes("Raise the fee"), Say("Raised.")
    run = site.member.start(plays(site, "checked", *steps))
    eventually(lambda: "$ sleep 600" in site.member.ok("GET", f"/v1/runs/{run['id']}")["progress"])
    asked = len(site.model.requests)

    restart(site, workers={"wallet-api": {"checks": ["true"]}})

    details = site.member.pending(run)["details"]
    assert (details["title"], details["summary"]) == ("Raise the fee", "Raised.")
    assert (details["verdict"], len(site.model.requests)) == ("pass", asked)


def test_a_cut_second_try_is_sent_again_and_stays_the_last(install):
    site = install(project={"workers": {"wallet-api": {"checks": ["! grep 999 app.py"]}}})
    plays(site, "grep 999", Hang())
    run = site.member.start(plays(site, "overcharge", Write("app.py", "999\n"), describes("Fee")))
    eventually(lambda: site.model.asked("grep 999"))

    site.stop()
    plays(site, "grep 999", Say("I cannot."))
    result = site.start().member.result(run)

    assert (result["code"], result["verdict"]) == ("evaluation_failed", "fail")
    assert [PAUSED in each.prompt for each in site.model.asked("grep 999")] == [False, True]


def test_a_command_that_waited_for_approval_is_asked_for_again(site):
    run = site.member.start(plays(site, "risky", Run("git reset --hard"), Say("Reset.")))
    before = site.member.pending(run)

    restart(site)

    after = site.member.pending(run)
    assert after["id"] != before["id"]
    assert "asks again" in site.lead.decide(before).json()["detail"]
    site.lead.decide(after).raise_for_status()
    assert site.member.result(run)["summary"] == "Reset."


def test_a_write_run_keeps_its_drafts(site):
    fields = {"kind": "write", "topic": "plan", "paths": ["a.json"]}
    run = hanging(site, "draft it", Run("printf '[1,' > a.json"), **fields)

    site.stop()
    plays(site, "draft it", Run("printf '2]' >> a.json"), Say("Written."))
    site.start().member.result(run)

    assert site.member.ok("GET", f"/v1/runs/{run['id']}/artifacts/a.json") == [1, 2]


def test_a_consultation_keeps_its_rounds(site):
    plays(site, "tabs or spaces", Say("My opening."))
    plays(site, "Answer them", Hang())
    run = site.member.start("tabs or spaces", kind="consult", rounds=2)
    eventually(lambda: len(site.model.asked("Answer them")) == 2)

    site.stop()
    plays(site, "tabs or spaces", Say("Ready"))
    plays(site, "Answer them", Say("My answer."))
    site.start().member.result(run)

    text = site.member.get(f"/v1/runs/{run['id']}/artifacts/consultation.md").text
    assert (text.count("My opening."), "My answer." in text, "Ready" in text) == (2, True, False)
    assert site.model.asked("Answer them")[-1].prompts[-2].count("My opening.") == 2


@pytest.mark.parametrize(
    ("worker", "how"), [("wallet-api", signal.SIGTERM), ("kms-api", signal.SIGKILL)]
)
@pytest.mark.both_databases
@pytest.mark.real_engines
def test_an_open_question_survives_a_restart(site, worker, how):
    prompt = plays(site, f"unsure {worker}", Write("draft.py", "1\n"), Ask("Drop the table?"))
    run = site.member.run(prompt, worker=worker)
    question = question_of(site, run)

    site.stop(how)
    plays(site, prompt, describes("Keep the table"), Say("Kept it."))
    site.start()
    here = {"conversation_id": run["conversation_id"], "kind": "chat"}
    behind = site.member.start(plays(site, f"behind {worker}", Say("Hello.")), **here)
    site.member.run("elsewhere", kind="chat")

    assert (question_of(site, run), state_of(site, behind)) == (question, "queued")
    site.lead.ok("POST", f"/v1/questions/{question['id']}/answer", {"answers": ["No"]})
    details = site.member.pending(run)["details"]
    assert [each["path"] for each in details["files"]] == [f"{worker}/draft.py"]
    assert [each["name"] for each in details["authors"]] == ["member", "lead"]
    told = site.model.asked(prompt)[-1]
    assert "You asked: Drop the table?\nlead answered: No" in told.prompt
    assert "Nobody answered" not in told.text


def test_a_question_that_waits_is_only_rows_and_a_reply_answers_it(install):
    site = install(config={"limits": {"idle_engine_seconds": 0}})
    ada, lee = site.person("41", MEMBER_ROLE), site.person("42", LEAD_ROLE)
    channel = site.config["projects"]["payments"]["channels"][0]
    where = {"guild_id": "1", "channel_id": channel, "thread_id": "555"}
    run = ada.run(plays(site, "unsure", Ask("Up?")), discord=where | {"message_id": "1"})
    eventually(lambda: not site.engines())

    plays(site, "unsure", Say("Rounded down."))
    body = {"prompt": "Down", "discord": where | {"message_id": "2"}}

    assert lee.ok("POST", "/v1/runs", body)["id"] == run["id"]
    assert site.member.result(run)["summary"] == "Rounded down."
    assert "42 answered: Down" in site.model.requests[-1].prompt


def test_a_paused_question_that_nobody_answers_lets_the_agent_go_on(install):
    site = install(config={"limits": {"idle_engine_seconds": 0, "question_seconds": 1}})
    plays(site, "unsure", Ask("Up?"))
    plays(site, "You asked: Up?\nNobody answered", Say("I assumed so."))

    assert site.member.result(site.member.start("unsure"))["summary"] == "I assumed so."


def test_a_reply_after_a_stopped_turn_warns_the_agent_and_the_approvers(site):
    steps = Write("half.py", "def f(\n"), Write("other.py", "def g(\n")
    stopped = hanging(site, "never finished", *steps)
    site.member.ok("POST", f"/v1/runs/{stopped['id']}/cancel")

    run = reply(site, stopped, plays(site, "something else", Run("echo '): pass' >> other.py")))

    told = site.model.asked("something else")[0].prompt
    assert "may be half written: wallet-api/half.py, wallet-api/other.py" in told
    (finding,) = site.member.pending(run)["details"]["findings"]
    assert finding["message"].endswith("cut short: wallet-api/half.py.")


def test_what_was_steered_into_a_cut_turn_is_sent_again(site):
    run = hanging(site, "steered and cut")
    site.lead.ok("POST", f"/v1/runs/{run['id']}/steer", {"text": "Leave the API alone."})

    site.stop()
    plays(site, "steered and cut", Say("Left it."))
    site.start().member.result(run)

    told = site.model.asked("steered and cut")[-1].prompt
    assert "lead added to the request, while you worked: Leave the API alone." in told

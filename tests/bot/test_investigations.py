"""An investigation from Discord, with the real bot and runtime."""

from datetime import UTC, datetime

import pytest

from agent_runtime.demo import investigation as demo
from agent_runtime.demo.model import Fail, Say, Write
from bot.cards.investigation import brief_card, checklist_card, tracker_card
from bot.models import (
    Author,
    CheckOutcome,
    Entry,
    FollowUpRequest,
    InvestigationsCheck,
    Overview,
    Sentence,
    Verdict,
    Weighed,
)
from bot.strings import Strings
from bot.text.markup import length
from bot.text.splitter import split
from tests.support.discord_world import controls
from tests.support.investigations import PNG, confirm_at_once
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines


def files_of(bundle):
    return [(each["name"], each["text"].encode("utf-16")) for each in bundle]


def verbs(message):
    return [each["custom_id"].partition(":")[0] for each in controls(message)]


def thread_of(team, interaction, containing):
    return team.discord.answer_to(interaction, containing)["id"]


def test_two_people_take_an_investigation_to_its_report(team):
    discord, ada, lee = team.discord, team.ada, team.lee
    demo.script(team.model)
    (log,) = files_of(demo.BUNDLES[0])
    began = discord.slash(ada, team.channel, "investigate", symptom=demo.SYMPTOM, file=log)
    thread = thread_of(team, began, "nightly settlement")
    kept = discord.wait_for(thread, "Kept `settlement.log`")
    discord.say(lee, thread, "lunch, anyone?")
    chatter = discord.wait_for(thread, "2 in the draft")
    discord.click(lee, chatter, "inv-discard")
    discord.wait(lambda: "Discarded" in chatter["content"])
    assert (
        "nothing was done"
        in discord.answer_to(discord.click(team.gus, kept, "inv-submit"))["content"]
    )
    assert team.model.asked(demo.SYMPTOM) == []

    discord.click(ada, kept, "inv-submit")
    tracker = discord.wait_for(thread, "Reply with what you found")
    assert "**H1 · 55%** Another job" in discord.wait_for(thread, "Hypotheses, round 1")["content"]
    checklist = discord.wait_for(thread, "Please check")["content"]
    assert "```sql\nSELECT count(*)" in checklist
    assert "0 → Locks are ruled out" in checklist
    assert not controls(discord.wait_for(thread, "What have you seen"))
    assert "lunch" not in team.model.asked(demo.SYMPTOM)[0].prompt

    discord.click(ada, tracker, "inv-done", "chk-001")
    discord.wait(lambda: "✅" in tracker["content"])
    discord.click(lee, tracker, "inv-take")
    brief = discord.wait_for(thread, "has taken over")["content"]
    assert "Export the last days" in brief
    assert "Count waiting locks" not in brief
    discord.wait(lambda: "inv-take" not in verbs(tracker))

    discord.say(lee, thread, files=files_of(demo.BUNDLES[1]))
    discord.click(lee, discord.wait_for(thread, "Kept `locks.txt`"), "inv-submit")
    second = discord.wait_for(thread, "Hypotheses, round 2")
    assert (second["id"], lee) in discord.world.pings
    assert "❌ **H1 · 3%**" in discord.wait_for(thread, "All refuted")["content"]
    discord.wait(lambda: not controls(tracker))

    exported = discord.answer_to(discord.slash(lee, thread, "investigation export"))
    (archive,) = discord.files(exported).items()
    cut = (archive[0], archive[1][:100])
    refused = discord.slash(ada, team.channel, "investigation import", file=cut, locale="ko")
    assert "손상되었거나 잘렸습니다" in discord.answer_to(refused, "압축 파일")["content"]
    imported = discord.slash(ada, team.channel, "investigation import", file=archive)
    copy = thread_of(team, imported, "nightly settlement")
    assert "List the ledger's indexes" in discord.wait_for(copy, "Please check")["content"]

    discord.say(ada, copy, files=[*files_of(demo.BUNDLES[2]), ("grafana.png", PNG)])
    discord.click(ada, discord.wait_for(copy, "Kept `indexes.txt`"), "inv-submit")
    end = discord.wait_for(copy, "Cause confirmed")
    assert "**Roll back if**\n- Payments take over" in end["content"]
    assert b"grafana.png" in discord.files(end)["report.md"]

    discord.submit(ada, discord.click(ada, end, "inv-reopen"), "Slow again.")
    assert "> Slow again." in discord.wait_for(copy, "reopened")["content"]
    discord.wait(lambda: not controls(end))


def test_a_failed_turn_offers_a_retry_and_a_closed_thread_offers_to_reopen(team):
    discord, ada, symptom = team.discord, team.ada, "야간 정산이 화요일부터 느립니다"
    team.model.on(symptom, Fail(400))
    thread = thread_of(
        team, discord.slash(ada, team.channel, "investigate", symptom=symptom), "야간"
    )
    discord.click(ada, discord.wait_for(thread, "지금까지 확인한"), "inv-submit")
    failed = discord.wait_for(thread, "결과를 내지 못했습니다")
    assert "> 모델 호출이 실패했습니다" in failed["content"]
    assert "증거는 모두 보관되어 있습니다. 다시 시도" in failed["content"]

    demo.script(team.model, symptom)
    discord.click(ada, failed, "inv-retry")
    discord.wait_for(thread, "1차 가설")
    assert not controls(failed)
    again = discord.slash(ada, thread, "investigate", symptom="Another one")
    assert "a thread of its own" in discord.answer_to(again, "thread")["content"]

    discord.slash(ada, thread, "investigation escalate", reason="DBA에게 넘깁니다")
    escalated = discord.wait_for(thread, "DBA에게 넘깁니다")
    assert "## ada 님이 이관함" in discord.files(escalated)["report.md"].decode()

    late = discord.say(ada, thread, "대기 중인 락 0건")
    offer = discord.wait_for(thread, "종료된 조사입니다")
    assert "`대기 중인 락 0건` 보관 · 메모" in offer["content"]
    form = discord.click(ada, offer, "inv-edit")
    link = controls(form.modal)[1]["value"]
    assert link.endswith(f"/{thread}/{late['id']}")
    discord.submit(ada, form, "query_result", "db-1", "2026-03-03 18:30 +09:00")
    discord.wait(lambda: "쿼리 결과 · db-1 · <t:1772530200:f>" in offer["content"])
    team.model.on(symptom, Fail(400))
    discord.click(ada, offer, "inv-resume")
    discord.wait(lambda: not controls(offer) and not controls(escalated))
    eventually(lambda: "대기 중인 락 0건" in team.model.asked(symptom)[-1].prompt)


def test_a_fix_in_the_code_is_one_button_away_and_people_record_what_they_applied(team):
    discord, ada, symptom = team.discord, team.ada, "Fees are off by one won"
    task = "Round the fee half up, once."
    confirm_at_once(team.model, symptom, code_fix={"worker": "wallet-api", "task": task})
    thread = thread_of(
        team, discord.slash(ada, team.channel, "investigate", symptom=symptom), "Fees"
    )
    discord.click(ada, discord.wait_for(thread, "What have you seen"), "inv-submit")
    discord.wait_for(thread, "Reply with what you found")
    discord.say(ada, thread, files=[("message.txt", b"fee(33) = 0\n")])
    discord.click(ada, discord.wait_for(thread, "Kept `fee(33) = 0`"), "inv-submit")
    verdict = discord.wait_for(thread, "Cause confirmed")
    assert "**Prevention**\n- Alert on any" in verdict["content"]
    assert f"> {task}" in verdict["content"]

    team.model.on("Your next task", Write("half_up.py", "HALF = 1\n"), Say("Rounded."))
    discord.click(ada, verdict, "inv-fix")
    started = discord.wait_for(thread, "started a code run")
    discord.wait_for(thread, "wallet-api/half_up.py")
    assert (verbs(verdict), verbs(started)) == ([], ["inv-applied", "inv-reopen"])
    team.model.on("Why half up?", Say("The contract says so."))
    discord.say(ada, thread, "Why half up?")
    discord.wait_for(thread, "The contract says so.")

    discord.submit(ada, discord.click(ada, started, "inv-applied"), "", "Deployed as v42.")
    applied = discord.wait_for(thread, "applied the fix")
    assert (
        b"| ada | fix applied | vdc-001 | Deployed as v42. |" in discord.files(applied)["report.md"]
    )
    discord.wait(lambda: not controls(started))
    assert verbs(applied) == ["inv-rolledback", "inv-reopen"]
    listed = discord.answer_to(discord.slash(ada, thread, "investigation evidence"))
    assert "ev-002 `fee(33) = 0`" in listed["content"]


def test_replies_go_to_the_fixs_worker_until_its_change_has_landed(team):
    discord, ada, symptom = team.discord, team.ada, "Tokens expire early"
    confirm_at_once(team.model, symptom, code_fix={"worker": "wallet-api", "task": "Allow skew."})
    thread = thread_of(
        team, discord.slash(ada, team.channel, "investigate", symptom=symptom), "Tokens"
    )
    discord.click(ada, discord.wait_for(thread, "What have you seen"), "inv-submit")
    discord.wait_for(thread, "Reply with what you found")
    discord.say(ada, thread, "The clocks differ.")
    discord.click(ada, discord.wait_for(thread, "Kept `The clocks"), "inv-submit")
    verdict = discord.wait_for(thread, "Cause confirmed")
    team.model.on("Allow skew.", Say("How many seconds?"))
    discord.click(ada, verdict, "inv-fix")
    team.wait_for(thread, "How many seconds?")

    team.model.on("Make it three.", Write("skew.py", "SKEW = 3\n"), Say("Set."))
    discord.say(ada, thread, "Make it three.")
    discord.click(team.lee, team.wait_for(thread, "Land this change?"), "approve")
    team.wait_for(thread, "Landed")

    discord.say(ada, thread, "It is back.")
    assert "inv-resume" in verbs(discord.wait_for(thread, "Kept `It is back.`"))


def test_the_thread_so_far_and_a_forwarded_alert_are_evidence(team):
    discord, ada, symptom = team.discord, team.ada, "Refunds hang"
    demo.script(team.model, symptom)
    alert = discord.say(team.gus, team.channel, "ALERT p99 is 9 s", files=[("p99.log", b"9 s\n")])
    thread = discord.add_thread(ada, team.channel, "Refunds since noon")
    discord.say(team.lee, thread, "It began after the deploy.")

    discord.slash(ada, thread, "investigate", symptom=symptom)
    discord.wait_for(thread, "Kept `Refunds since noon`")
    discord.forward(ada, thread, alert)
    assert "`p99.log`" in discord.wait_for(thread, "Kept `ALERT p99 is 9 s`")["content"]
    discord.say(ada, thread, "That is from Grafana.")
    kept = discord.wait_for(thread, "Kept `That is from Grafana.`")
    assert "4 in the draft" in kept["content"]
    discord.click(ada, kept, "inv-submit")

    (asked,) = eventually(lambda: team.model.asked(symptom))
    assert "UTC lee:\n    It began after the deploy." in asked.prompt


@pytest.mark.parametrize("language", ["en", "ko"])
def test_the_largest_case_fits_and_no_command_is_cut(language):
    t, long = Strings(language), "@everyone *긴 말* " * 250
    command = "grep -e " + "x" * 1490
    check = demo.FIRST_ROUND["checks"][0] | {"action": long, "command": command}
    check["outcomes"] = [CheckOutcome(if_seen=long, means=long)] * 4
    checks = [InvestigationsCheck(**check, id=f"chk-{n:03}") for n in range(1, 16)]
    suspect = {"statement": long, "reasoning": "", "confidence": 0.5, "observations": []}
    owner, at = Author(id="discord:1", name="ada"), datetime(2026, 3, 3, tzinfo=UTC)
    state, documents = "awaiting_evidence", {"flr-001": ""}
    entry = Entry(
        number=1, at=at, by=owner, action="verified", state=state, hash="", documents=documents
    )
    case = Overview(
        id="inv_1",
        project="payments",
        conversation_id="cnv_1",
        title="",
        state=state,
        symptom=long,
        round=5,
        owner=owner,
        updated_at=at,
        hypotheses=[
            Weighed(**suspect, id=f"h-{n + 1:03}", round=n // 4 + 1, status="refuted")
            for n in range(20)
        ],
        requests=[FollowUpRequest(id="flr-001", checks=checks)],
        verdicts=[
            Verdict(id="vdc-001", outcome="refuted", summary=long, evidence=[], assessments=[])
        ],
        marks={"chk-002": "impossible"},
        audit=[entry],
        failure=None,
        next=Sentence(code="next", en="Submit.", ko="제출하세요."),
        reads_source=False,
        fix_run_id=None,
        applied=None,
        evidence=[],
        kinds={},
        report_run_id=None,
        bundles=[],
        draft=[],
    )

    brief = brief_card(t, case).text
    pieces = split(checklist_card(t, case, entry).text)

    assert length(brief) <= 1400
    assert "@everyone" not in brief + "".join(pieces)
    assert sum(piece.count(command) for piece in pieces) == 15
    assert len(tracker_card(t, case, entry).view().to_components()) == 4

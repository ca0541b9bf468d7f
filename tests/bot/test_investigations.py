"""An investigation from Discord, with the real bot and runtime."""

from datetime import UTC, datetime

import pytest

from agent_runtime.demo import investigation as demo
from agent_runtime.demo.model import Fail
from bot.cards.investigation import brief_card, checklist_card, tracker_card
from bot.models import (
    Author,
    Entry,
    FollowUpRequest,
    InvestigationsCheck,
    Overview,
    Verdict,
    Weighed,
)
from bot.strings import Strings
from bot.text.markup import length
from bot.text.splitter import split
from tests.support.discord_world import controls
from tests.support.investigations import PNG


def files_of(bundle):
    return [(each["name"], each["text"].encode("utf-16")) for each in bundle]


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
    assert "```sql\nSELECT count(*)" in discord.wait_for(thread, "Please check")["content"]
    assert "lunch" not in team.model.asked(demo.SYMPTOM)[0].prompt

    discord.click(ada, tracker, "inv-done", "chk-001")
    discord.wait(lambda: "✅" in tracker["content"])
    discord.click(lee, tracker, "inv-take")
    brief = discord.wait_for(thread, "has taken over")["content"]
    assert "Export the last days" in brief
    assert "Count waiting locks" not in brief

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
    assert "it is not a zip" in discord.answer_to(refused, "압축 파일")["content"]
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


def test_a_failed_turn_offers_a_retry_and_a_closed_thread_is_left_alone(team):
    discord, ada, symptom = team.discord, team.ada, "야간 정산이 화요일부터 느립니다"
    team.model.on(symptom, Fail(400))
    thread = thread_of(
        team, discord.slash(ada, team.channel, "investigate", symptom=symptom), "야간"
    )
    discord.click(ada, discord.wait_for(thread, "지금까지 확인한"), "inv-submit")
    failed = discord.wait_for(thread, "결과를 내지 못했습니다")

    demo.script(team.model, symptom)
    discord.click(ada, failed, "inv-retry")
    discord.wait_for(thread, "1차 가설")
    again = discord.slash(ada, thread, "investigate", symptom="Another one")
    assert "a thread of its own" in discord.answer_to(again, "thread")["content"]

    discord.slash(ada, thread, "investigation escalate", reason="DBA에게 넘깁니다")
    assert "report.md" in discord.files(discord.wait_for(thread, "DBA에게 넘깁니다"))
    thanks = discord.say(ada, thread, "감사합니다")
    team.flush(thread)
    assert team.replies_to(thanks) == discord.posted(thread, "📥") == []


@pytest.mark.parametrize("language", ["en", "ko"])
def test_the_largest_case_fits_and_no_command_is_cut(language):
    t, long = Strings(language), "@everyone *긴 말* " * 250
    command = "grep -e " + "x" * 1490
    check = demo.FIRST_ROUND["checks"][0] | {"action": long, "command": command}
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

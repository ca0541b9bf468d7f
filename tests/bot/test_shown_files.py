"""Files that an agent shows, on results and cards."""

from functools import partial

import pytest

from agent_runtime.demo.model import Call, Run, Say, Write
from bot.card import CARD_LIMIT
from bot.cards.approval import approval_card
from bot.cards.shown import Shown
from bot.models import RefusedFile, Sentence, ShownFile
from bot.strings import Strings
from bot.text.markup import length
from tests.support.discord_cards import FORGED, HUGE_REVIEW, approval, land

pytestmark = pytest.mark.scripted_engines

PNG = b"\x89PNG\r\n\x1a\nchart"
DRAW = Run(r"printf '\x89PNG\r\n\x1a\nchart' > /srv/outbox/chart.png")
SCRIPT = Run("echo true > /srv/outbox/run.sh")


def test_an_answer_has_its_files_and_says_what_was_refused(team):
    thread = team.ask("수수료 그래프를 그려 주세요", DRAW, SCRIPT, Say("그렸습니다."))
    answer = team.wait_for(thread, "그렸습니다.")

    assert team.discord.files(answer) == {"chart.png": PNG}
    assert "`run.sh` 파일은 첨부하지 않았습니다" in answer["content"]


def test_a_land_card_has_them_and_its_result_does_not_repeat_them(team):
    huge = Run("seq 1600000 > /srv/outbox/huge.log")
    steps = Write("app.py", "FEE = 61\n"), DRAW, SCRIPT, huge, Say("Raised.")
    thread = team.ask("raise the fee and plot it", *steps)
    card = team.wait_for(thread, "Land this change?")
    text, files = card["content"], list(team.discord.files(card))
    team.discord.click(team.lee, card, "approve")
    result = team.wait_for(thread, "Landed")

    assert files == ["change.diff", "chart.png"]
    assert "From the agent: `chart.png`" in text
    assert "`run.sh` is not attached" in text
    assert "/download/" in text
    assert (team.discord.files(result), "run.sh" in result["content"]) == ({}, False)


def test_a_plans_card_has_them(team):
    plan = {"title": "Halve it", "steps": ["Halve the fee"], "paths": ["wallet-api/app.py"]}
    team.model.on("plan with a sketch", DRAW, Call("propose_plan", plan), Say("Planned."))
    asked = team.discord.slash(team.ada, team.channel, "code", task="plan with a sketch", plan=True)
    card = team.wait_for(team.discord.answer_to(asked, "with a sketch")["id"], "Halve the fee")

    assert team.discord.files(card) == {"chart.png": PNG}


@pytest.mark.parametrize("language", ["en", "ko"])
def test_the_fullest_card_still_fits_and_counts_the_refusals(language):
    files = [ShownFile(path=f"shown/{n}{FORGED}", size=1, sha256="") for n in range(50)]
    why = Sentence(code="", en=FORGED, ko=FORGED)
    shown = Shown(files, [RefusedFile(name=FORGED, reason="", sentence=why)] * 77)
    t, links = Strings(language), {file.path: "https://a.example/" + "x" * 400 for file in files}
    details = land(description=FORGED, **HUGE_REVIEW)
    card = approval_card(t, approval(details), None, notes=partial(shown.on_card, t, links))

    assert length(card.text) <= CARD_LIMIT
    assert "76" in card.text  # The refusals after the first.

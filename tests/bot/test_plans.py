"""A plan's card, and its buttons."""

import pytest

from agent_runtime.demo.model import Call, Say, Write
from agent_runtime.runs.approval_details import PlanDetails, PlanFit, PlannedPath
from bot.card import CARD_LIMIT
from bot.cards.approval import approval_card
from bot.strings import Strings
from bot.text.markup import length
from tests.support.discord_cards import FORGED, HUGE_REVIEW, HUGE_STEPS, approval, land, own_lines
from tests.support.discord_world import controls
from tests.support.heard import said
from tests.support.scripts import describes

ACCESS = ["write", "propose", "owned", "approval", "never"]


def proposes(title):
    plan = {"title": title, "steps": ["수수료를 올린다"], "paths": ["wallet-api/app.py"]}
    return Call("propose_plan", plan)


def buttons(team, thread, containing):
    card = team.wait_for(thread, containing)
    return [each["custom_id"].partition(":")[0] for each in controls(card)]


def test_a_plan_is_revised_by_a_reply_and_by_its_form_and_then_started(team):
    discord, ada = team.discord, team.ada
    thread = team.ask("안녕하세요", Say("네."))
    team.wait_for(thread, "네.")
    team.model.on("수수료 인상", proposes("첫 계획"), Say("계획입니다."))
    discord.slash(ada, thread, "code", task="수수료 인상", plan=True)
    first = dict(team.wait_for(thread, "이 계획대로 시작할까요?"))
    assert "**1.** 수수료를 올린다" in first["content"]
    assert "**수정 범위 안**\n`wallet-api/app.py`" in first["content"]

    assert discord.answer_to(discord.slash(ada, thread, "status"), "-# Plan · ")

    team.model.on("더 작게", proposes("둘째 계획"), Say("줄였습니다."))
    discord.say(ada, thread, "더 작게")
    second = team.wait_for(thread, "둘째 계획")
    assert buttons(team, thread, "계획 닫힘") == ["plan_text"]
    stale = discord.click(ada, first, "plan_start", locale="ko")
    assert discord.answer_to(stale, "아무것도 하지 않았습니다")

    team.model.on("한 번 더", proposes("셋째 계획"), Say("고쳤습니다."))
    form = discord.click(ada, second, "plan_revise")
    discord.wait(lambda: form.modal)
    discord.say(team.lee, thread, f"<@{ada}> 반올림은 그대로 두세요")
    discord.submit(ada, form, "한 번 더")
    third = team.wait_for(thread, "셋째 계획")
    heard = said(team.model.asked("한 번 더")[0].prompt)
    assert heard == [("lee", "@ada 반올림은 그대로 두세요"), ("ada", "한 번 더")]
    assert discord.answer_to(discord.click(team.gus, third, "plan_start"), "None of your roles")

    edits = Write("app.py", "FEE = 2\n"), Write("extra.py", "X = 1\n")
    team.model.on("started this plan", *edits, describes("수수료 인상"), Say("끝."))
    discord.click(ada, third, "plan_start")
    card = team.wait_for(thread, "이 변경을 반영할까요?")
    assert "**계획에 없던 파일:** `wallet-api/extra.py`" in card["content"]
    assert not team.posted(thread, "이 계획은 시작하지 않았습니다")
    assert buttons(team, thread, "**계획 시작**") == ["plan_text"]


@pytest.mark.parametrize("language", ["en", "ko"])
@pytest.mark.parametrize("state", ["pending", "voided"])
def test_the_largest_plan_fits_one_message_and_forges_no_line(language, state):
    paths = [PlannedPath(path=FORGED[:300], access=each, owner="w" * 64) for each in ACCESS * 10]
    plan = PlanDetails(
        title=FORGED[:120],
        steps=[FORGED[:300]] * 12,
        paths=paths,
        summary=FORGED,
        offers=HUGE_REVIEW["offers"],
        worker="w" * 64,
        self_approval=False,
    )
    t = Strings(language)
    card = approval_card(t, approval(plan, state=state), None, remaining=HUGE_STEPS)

    assert length(card.text) <= CARD_LIMIT
    assert len(card.view().children) <= 25
    assert not [line for line in own_lines(card) if line.startswith("✅")]
    assert all((t(f"plan.access.{each}") in card.text) == (state == "pending") for each in ACCESS)


def test_the_fullest_land_card_still_says_that_it_left_its_plan_and_is_partial():
    fit = PlanFit(unplanned=[FORGED] * 50, untouched=[FORGED] * 50)
    details = land(plan_fit=fit, left_out=[FORGED] * 50, description=FORGED, **HUGE_REVIEW)
    card = approval_card(Strings("en"), approval(details), None)

    assert "Not in the plan" in card.text
    assert "Partial change" in card.text
    assert length(card.text) <= CARD_LIMIT

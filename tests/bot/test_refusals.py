"""Someone who reads only Korean is told the cause of each refusal and failure, once."""

import re

from agent_runtime.demo.model import Fail, Say
from tests.support.discord_world import controls
from tests.support.repos import fake_secret


def korean(team, interaction, containing):
    """The answer, which may have English only in code spans and in the names given."""
    text = team.discord.answer_to(interaction, containing)["content"]
    assert not re.search("[A-Za-z]+ [a-z]+", re.sub("`.*?`", "", text)), text
    return text


def test_bad_options_and_forms_are_refused_with_the_field_and_what_it_takes(team):
    discord, card = team.discord, team.land_card("make the fee eight", 8)
    thread = card["channel_id"]
    for command, options, answer in [
        ("code", {"task": "x", "worker": "w" * 101}, "`worker`: 너무 깁니다. 100자 이하"),
        ("code", {"task": "x", "extra_paths": "../a"}, "'../a': 저장소 안의 경로여야"),
        ("code", {"task": "x", "extra_paths": "a," * 51}, "`extra_paths`: 너무 많습니다. 50개"),
        ("code", {"task": "x", "title": "\u3000"}, "제목에 이 변경이 하는 일을"),
        ("thread model", {"model": "gpt 5"}, "`model`: 모델 이름을"),
        ("thread model", {"effort": "높게"}, "`effort`: `low`, `medium`, `high`처럼"),
        ("search", {"query": "\u3000"}, "`query`: 찾을 단어를 1개 이상"),
        ("search", {"query": "가" * 201}, "`query`: 너무 깁니다. 200자 이하"),
        ("thread pin", {"fact": "가" * 2001}, "`fact`: 너무 깁니다. 2,000자 이하"),
        ("code", {"task": "x", "worker": "nobody"}, "워커 목록: wallet-api, kms-api."),
        ("ask", {"question": "x", "file": ("a.bin", b"\0\1\2" * 50)}, "⚠️ 'a.bin' 파일을"),
        ("schedule pause", {"schedule": "a/b"}, "그런 이름이나 주소를 찾지"),
        ("reload", {}, "🔒 관리자"),
    ]:
        korean(team, discord.slash(team.ada, thread, command, locale="ko", **options), answer)

    for verb, values, answer in [
        ("edit", (" ", ""), "제목에 이 변경이 하는 일을"),
        ("edit", ("x", f"\nx\n{fake_secret()}"), "설명 2번째 줄에 비밀 값으로"),
        ("changes", (" ",), "내용이 비어 있습니다"),
    ]:
        form = discord.click(team.lee, card, verb, locale="ko")
        assert all(box["max_length"] <= 4000 for box in controls(form.modal))
        korean(team, discord.submit(team.lee, form, *values, locale="ko"), answer)

    assert korean(team, discord.click(team.ada, card, "approve", locale="ko"), "🔒") == (
        "🔒 승인 권한이 있는 역할이 없습니다. 승인자는 이 카드를 그대로 사용할 수 있습니다."
    )


def test_blank_words_are_not_passed_to_a_working_agent(team):
    thread, _, go_on = team.held("take your time", Say("Done."))

    blank = team.discord.slash(team.ada, thread, "run steer", locale="ko", text="\u3000")
    korean(team, blank, "`text`: 비워 둘 수 없습니다")
    go_on.set()


def test_a_providers_failure_is_korean_around_the_providers_own_words(team):
    thread = team.ask("수수료가 얼마야", Fail(400, "Unsupported parameter."))

    shown = team.wait_for(thread, "Unsupported parameter.")["content"]
    assert "> 모델 호출이 실패했습니다" in shown
    assert team.runs("수수료가 얼마야")[0]["result"]["summary"].startswith("The model failed")

"""People and the agent write Korean here, so any English sentence is the runtime's or the bot's."""

import html
import re

import httpx
import pytest
from msgspec import convert

from agent_runtime.demo.model import Run, Say, Write
from bot import models
from bot.cards.status import status_card
from bot.strings import Strings
from tests.support.scripts import describes, edits

pytestmark = pytest.mark.scripted_engines

ENGLISH = re.compile(r"\b[A-Za-z]+,? [a-z]+,? [a-z]+\b|\b[A-Z][a-z]+ by\b")
CODE = re.compile(r"`.+?`", re.DOTALL)
# Code, paths and commands, and what a model was sent.
NOT_PROSE = re.compile(
    r'<(style|script|code)\b.*?</\1>|<pre class="typed">.*?</pre>|<span class="path">.*?</span>'
    r'|<div class="path.*?</div>|<li class="(?:prompt|output)">.*?</li>',
    re.DOTALL,
)
CARD = "이 변경을 반영할까요?"


def page_of(team, run):
    url = team.site.admin.ok("GET", f"/v1/runs/{run['id']}/link")["url"]
    page = httpx.get(url, headers={"Accept-Language": "ko"}, trust_env=False, timeout=120)
    assert page.status_code == 200
    return html.unescape(re.sub("<.*?>", "\n", NOT_PROSE.sub("", page.text), flags=re.DOTALL))


def all_said(team, thread, prompt):
    """The thread's messages and the pages of its conversation's runs, which must be Korean."""
    conversation = team.runs(prompt)[0]["conversation_id"]
    runs = [run for run in team.runs("") if run["conversation_id"] == conversation]
    messages = "\n".join(CODE.sub("", each["content"]) for each in team.discord.posted(thread))
    pages = "\n".join(page_of(team, run) for run in runs)
    assert [line for line in f"{messages}\n{pages}".splitlines() if ENGLISH.search(line)] == []
    return messages, pages


def test_a_blocked_change_and_a_refused_command(team):
    team.model.on("The diff guard refuses", Say("꼭 필요합니다."))
    steps = Run("rm -rf build"), Write("../notes.txt", "KEY = 1\n"), Say("고쳤습니다.")
    thread = team.ask("메모 파일도 고쳐 줘", *steps)
    team.wait_for(thread, "차단")

    messages, page = all_said(team, thread, "메모 파일도")
    assert "워커의 수정 범위 밖" in messages
    assert "워커의 수정 범위 밖" in page
    assert "꼭 필요합니다." in page.partition("에이전트의 답변")[2].partition("차단 내역")[0]
    assert "폴더 전체를 강제로 삭제합니다." in page
    (violation,) = team.runs("메모 파일도")[0]["result"]["violations"]
    assert violation["reason"] == violation["sentence"]["en"] == "outside the writeAllowlist"


def test_a_command_card_an_edited_card_and_a_denial(team):
    steps = Run("git push --force"), Write("app.py", "FEE = 3\n"), describes("수수료 인상")
    thread = team.ask("수수료를 올려 줘", *steps, Say("올렸습니다."))
    command = team.wait_for(thread, "강제 푸시는")
    team.discord.submit(team.lee, team.discord.click(team.lee, command, "deny"), "위험해요")
    form = team.discord.click(team.lee, team.wait_for(thread, CARD), "edit")
    team.discord.submit(team.lee, form, "수수료 3으로 인상", "")
    card = team.wait_for(thread, "수수료 3으로 인상")
    team.discord.submit(team.lee, team.discord.click(team.lee, card, "deny"), "너무 비싸요")
    team.wait_for(thread, "lee 님이 거절했습니다: 너무 비싸요")

    messages, page = all_said(team, thread, "수수료를 올려")
    assert "lee 님이 제목이나 설명을 편집했습니다." in messages
    assert "lee 님이 제목이나 설명을 편집했습니다." in page
    assert "lee 님이 거절했습니다. 사유: 위험해요" in page
    assert team.runs("수수료를 올려")[0]["result"]["summary"] == "Denied by lee: 너무 비싸요"


def test_a_failed_check_and_a_rollback(team):
    team.model.on("failed its evaluation", Say("그대로 두겠습니다."))
    steps = Write("app.py", "FEE = 999\n"), describes("수수료 폭등"), Say("올렸습니다.")
    thread = team.ask("아주 많이 받아", *steps)
    assert "출력 없이 끝났습니다" in team.wait_for(thread, "통과하지 못")["content"]
    conversation = team.runs("아주 많이")[0]["conversation_id"]
    snapshot = team.site.admin.items(f"/v1/conversations/{conversation}/snapshots")[0]
    rollback = team.site.member.ok("POST", f"/v1/snapshots/{snapshot['id']}/restore")
    team.discord.wait(lambda: team.posted(thread, "통과하지 못")[1:])

    _, page = all_said(team, thread, "아주 많이")
    assert "이 요청 직후로 파일 롤백: 아주 많이 받아" in page
    assert rollback["prompt"].startswith("Roll the files back")

    ended = team.site.member.ok("GET", f"/v1/runs/{rollback['id']}")
    assert ended["result"]["reply"] == ""
    assert "Trying the same without the change" in ended["progress"]
    working = convert(ended | {"state": "running", "result": None}, models.Run)
    assert "변경을 빼고 같은 검사를 실행하는 중" in status_card(Strings("ko"), working, None).text


def test_a_result_that_is_reported_to_another_thread(team):
    thread = team.ask("여기로 알려 줘", Say("알겠습니다."))
    team.wait_for(thread, "알겠습니다.")
    callback = {"conversation_id": team.runs("여기로")[0]["conversation_id"]}
    run = team.site.member.start(edits(team.site, "elsewhere"), callback=callback)
    team.site.lead.decide(team.site.lead.pending(run), "deny").raise_for_status()

    assert "**거절됨**" in team.wait_for(thread, "님이 거절했습니다.")["content"]

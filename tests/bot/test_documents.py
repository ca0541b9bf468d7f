"""/write and /consult, from the command to the files in the thread."""

import re

import httpx
import pytest

from agent_runtime.demo.model import Answer, Run, Say, Write
from tests.bot.conftest import Team
from tests.support.discord_loopback import LoopbackDiscord
from tests.support.files import MIXED_LOG, pdf
from tests.support.runtime import installed

pytestmark = pytest.mark.scripted_engines

WRITERS = {"adr": {"description": "A decision record"}, "release-notes": {}}


@pytest.fixture(scope="module")
def running_team(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with installed(folder, config={"writers": WRITERS}) as site, LoopbackDiscord() as discord:
        team = Team(site, discord)
        with team.bot:
            yield team


def thread_of(team, prompt, command, **options):
    asked = team.discord.slash(team.ada, team.channel, command, **options)
    return team.discord.answer_to(asked, prompt)["id"]


def test_write_delivers_a_file_with_a_preview_and_a_reply_revises_it(team):
    copy = Run("cat /srv/in/*/메모.txt > '배포 안내.md'")
    team.model.on("안내문을 써 주세요", copy, Say("작성했습니다."))
    team.model.on("날짜도 넣어 주세요", Run("echo 금요일 >> '배포 안내.md'"), Say("넣었습니다."))
    note = ("메모.txt", "# 배포 순서를 안내합니다\n".encode("cp949"))
    task = "안내문을 써 주세요"
    thread = thread_of(team, task, "write", task=task, topic="배포 안내", file=note)
    first = team.wait_for(thread, "# 배포 순서를")
    team.discord.say(team.ada, thread, "날짜도 넣어 주세요")
    second = team.wait_for(thread, "안내합니다\n금요일")

    assert [team.discord.files(card)["배포 안내.md"].decode() for card in (first, second)] == [
        "# 배포 순서를 안내합니다\n",
        "# 배포 순서를 안내합니다\n금요일\n",
    ]


def test_a_file_too_large_for_discord_becomes_a_link(team):
    team.model.on("export all", Run("seq 1600000 > all.txt"), Write("a.md", "A\n"), Say("Done."))
    options = {"task": "export all", "topic": "export", "paths": "all.txt, a.md"}
    card = team.wait_for(thread_of(team, "export all", "write", **options), "/download/")
    url = re.search(r"http://[^\s>)]+", card["content"])[0]

    assert list(team.discord.files(card)) == ["a.md"]
    assert httpx.get(url, trust_env=False).content.endswith(b"\n1600000\n")


def test_a_bad_path_is_refused_by_name(team):
    asked = team.discord.slash(team.ada, team.channel, "write", task="x", topic="t", paths="a.exe")

    assert "allowed extensions" in team.discord.answer_to(asked, "a.exe")["content"]


def test_without_a_topic_the_task_is_given_back_and_nothing_starts(team):
    asked = team.discord.slash(team.ada, team.channel, "write", task="Sum up *all* of March")

    assert "\nSum up *all* of March\n" in team.discord.answer_to(asked, "`topic`")["content"]
    assert not team.runs("of March")


def test_presets_are_suggested(team):
    asked = team.discord.slash(team.ada, team.channel, "write", preset="deci", focused="preset")

    assert [choice["value"] for choice in team.discord.wait(lambda: asked.choices)] == ["adr"]


def test_consult_delivers_its_outcome(team):
    outcome = {"agreed": ["It is slow."], "disputed": [], "recommendation": "Add an index."}
    team.model.on("The discussion is over.", Answer(outcome))
    thread = thread_of(team, "Why slow?", "consult", question="Why slow?", rounds=1)
    card = team.wait_for(thread, "Add an index.")

    assert b"- It is slow." in team.discord.files(card)["consultation.md"]


def test_the_sender_is_told_in_their_language_what_was_not_read(team):
    discord, mixed = team.discord, ("mixed.log", MIXED_LOG)
    asked = discord.mention(team.ada, team.channel, "이 로그를 봐 주세요", files=[mixed])
    told = discord.wait_for(asked["id"], "`mixed.log`: 인코딩에 맞지 않는 바이트")
    command = discord.slash(
        team.ada, team.channel, "investigate", symptom="Slow", file=("a.pdf", pdf("a", ""))
    )

    thread = discord.answer_to(command)["id"]
    assert "읽지 못했습니다: 21." in told["content"]
    assert "not read: 2." in discord.wait_for(thread, "`a.pdf`: these pages")["content"]

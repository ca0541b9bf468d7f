"""Voice messages, from Discord and through the API."""

import pytest

from agent_runtime.cli.checks.voice import silence
from agent_runtime.demo.model import Ask, Say
from tests.bot.conftest import Team
from tests.support.discord_loopback import LoopbackDiscord
from tests.support.runtime import installed
from tests.support.transcription import ENV, KEY, transcribing

pytestmark = pytest.mark.scripted_engines


@pytest.fixture(scope="module")
def running_team(tmp_path_factory):
    with transcribing() as service, LoopbackDiscord() as discord:
        config = {"transcription": service.settings()}
        with installed(tmp_path_factory.mktemp("site"), config=config, env=ENV) as site:
            team = Team(site, discord)
            team.service = service
            with team.bot:
                yield team


def speak(team, channel, words):
    team.service.answer = words
    return team.discord.speak(team.ada, channel, silence(2))


def test_a_korean_voice_message_starts_a_korean_thread_that_goes_on_by_voice(team):
    team.model.on("수수료 계산을 설명해 주세요", Say("반올림합니다."))
    team.model.on("그럼 바꿔도 될까요", Ask("Which way?"), Say("Good."))
    recording = speak(team, team.channel, "수수료 계산을 설명해 주세요")
    thread = team.discord.mention(team.ada, team.channel, reply_to=recording)["id"]
    heard = team.wait_for(thread, "이렇게 들었습니다")
    team.wait_for(thread, "반올림합니다.")
    (run,) = team.runs("수수료 계산을")

    assert "> 수수료 계산을 설명해 주세요" in heard["content"]
    assert team.discord.world.channel(thread)["name"] == run["prompt"] == team.service.answer
    assert "may have misheard" in team.model.asked("수수료 계산을")[0].prompt

    speak(team, thread, "그럼 바꿔도 될까요")
    team.wait_for(thread, "Which way?")
    speak(team, thread, "올림으로 해 주세요")
    team.wait_for(thread, "> 올림으로 해 주세요")
    (asking,) = team.runs("그럼 바꿔도")
    team.site.admin.wait(asking)
    (question,) = team.site.admin.items("/v1/questions", run_id=asking["id"])

    assert (question["answers"], team.runs("올림으로")) == (["올림으로 해 주세요"], [])

    silent = speak(team, thread, "")
    (refusal,) = team.discord.wait(lambda: team.replies_to(silent))

    assert refusal["content"].endswith("다시 녹음하거나 요청을 글로 적어 주세요.")


def test_a_long_transcript_is_shown_whole_masked_and_as_text(team):
    words = f"@everyone the key is {KEY} " + "and **so** on " * 300 + "the end"
    asked = team.discord.message_menu(
        team.ada, speak(team, team.channel, words), "Send to the agent"
    )
    thread = team.discord.answer_to(asked, "the key is")["id"]
    team.discord.wait_for(thread, "on the end")
    shown = "\n".join(each["content"] for each in team.discord.posted(thread))

    assert shown.count(r"\*\*so\*\*") == 300
    assert "masked" in shown
    assert KEY not in shown + team.discord.world.channel(thread)["name"]
    assert "@everyone" not in shown


def test_through_the_api_a_recording_is_the_prompt_or_else_an_attachment(team):
    team.service.answer, member = "Why is the ledger slow?", team.site.member
    kept = member.post("/v1/attachments?name=memo.ogg", content=silence(1)).json()
    spoken = member.run("", kind="chat", attachments=[kept["id"]])
    member.run("Translate this memo", kind="chat", attachments=[kept["id"]])
    attached = team.model.asked("Translate this memo")[0].prompt

    assert (kept["kind"], kept["transcript"]) == ("voice", spoken["prompt"])
    assert team.model.asked("ledger slow")[0].prompt.count("ledger slow") == 1
    assert "transcribed by a machine" in attached
    assert "Why is the ledger slow?" in attached

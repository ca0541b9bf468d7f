"""A followed pull request in its thread."""

import pytest

from agent_runtime.demo.model import Say, Write
from tests.bot.conftest import Team
from tests.support.discord_loopback import LoopbackDiscord
from tests.support.discord_world import controls
from tests.support.following import fixes, following

pytestmark = pytest.mark.scripted_engines


@pytest.fixture(scope="module")
def running_team(tmp_path_factory):
    with following(tmp_path_factory.mktemp("site")) as site, LoopbackDiscord() as discord:
        team = Team(site, discord)
        with team.bot:
            yield team


def verbs(message):
    return [each.get("custom_id", "").partition(":")[0] for each in controls(message)]


def approve(team, thread, containing):
    def cards():
        return [each for each in team.posted(thread, containing) if "approve" in verbs(each)]

    team.discord.click(team.lee, team.discord.wait(cards)[0], "approve")


def test_a_strangers_comment_is_offered_fixed_and_answered_in_korean(team):
    site, discord, hub = team.site, team.discord, team.site.hub
    thread = team.ask("수수료를 바꿔 줘", Write("app.py", "FEE = 0\n"), Say("바꿨습니다."))
    approve(team, thread, "FEE = 0")
    pull = discord.wait(lambda: hub.pulls.get(1))

    words = fixes(site, "``` @everyone [x](https://evil.example) 0은 안 됩니다", "Charge a fee")
    hub.comment_on_line(pull.number, "wallet-api/app.py", 1, words, author="dee")
    offer = team.wait_for(thread, "역할이 없는 작성자")
    assert "`dee` · `wallet-api/app.py:1`" in offer["content"]
    assert offer["content"].count("```") == 2
    assert verbs(offer) == ["pull_take", "pull_dismiss"]

    discord.answer_to(discord.click(team.gus, offer, "pull_take"))
    assert team.runs("review comment") == []
    discord.click(team.ada, offer, "pull_take")
    assert verbs(team.wait_for(thread, "님이 에이전트에게 맡겼습니다")) == []
    approve(team, thread, "Charge a fee")
    team.wait_for(thread, "답글을 달았습니다")
    assert "커밋을 푸시했습니다: `Charge a fee`" in pull.lines[-1]["body"]

    hub.status(hub.current(1).commit, "failure", url="https://ci.example/1>) @here")
    assert "ci.example" not in team.wait_for(thread, "CI가 실패했습니다")["content"]
    site.origin.commit({"wallet-api/app.py": "FEE = 'theirs'\n"})
    notice = team.wait_for(thread, "브랜치와 충돌합니다")
    assert verbs(notice) == ["update"]
    site.origin.commit({"wallet-api/app.py": site.origin.read("wallet-api/app.py", "main~") + "\n"})
    assert team.wait_for(thread, "충돌이 있었지만")["id"] == notice["id"]
    assert verbs(notice) == []

    hub.token = "another"
    team.wait_for(thread, "상태를 확인할 수 없습니다")
    status = discord.answer_to(discord.slash(team.lee, team.channel, "status"))
    assert "is not followed" in status["content"]
    hub.token = None
    hub.close(1)
    team.wait_for(thread, "병합되지 않고 닫혔습니다")

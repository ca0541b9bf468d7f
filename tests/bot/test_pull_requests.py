"""A web change, from the screenshots on its card to the button for its pull request."""

import shutil

import pytest

from agent_runtime.demo.model import Say, Write
from tests.bot.conftest import Team
from tests.support.discord_loopback import LoopbackDiscord
from tests.support.discord_world import controls
from tests.support.github import PULL, github
from tests.support.runtime import installed

pytestmark = pytest.mark.scripted_engines

PUBLIC_URL = "https://simdeong.example"
PREVIEW = {"command": "python3 -m http.server $PORT", "port": 5173, "step_seconds": 60}


@pytest.fixture(scope="module")
def running_team(tmp_path_factory):
    with github() as hub, LoopbackDiscord() as discord:
        project = {
            "land": "pull_request",
            "github": hub.settings,
            "branch_name": "simdeong/{slug}",
            "default_worker": "wallet-api",
            "workers": {"wallet-api": {"preview": PREVIEW}},
        }
        settings = {"config": {"public_url": PUBLIC_URL}, "env": {"GITHUB_TOKEN": "dummy"}}
        with installed(tmp_path_factory.mktemp("site"), project=project, **settings) as site:
            team, hub.origin = Team(site, discord), site.origin
            team.hub = hub
            with team.bot:
                yield team


def links(message):
    return {each["label"]: each["url"] for each in controls(message) if "url" in each}


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.slow
def test_the_card_has_the_screenshot_and_the_result_opens_the_pull_request(team):
    page = "<link rel=icon href='data:,'><h1>Cart</h1>\n"
    thread = team.ask("add a cart page", Write("index.html", page), Say("Added."))
    card = team.discord.wait_for(thread, "Land this change?", timeout=150)
    files = team.discord.files(card)

    assert "as a new pull request into `main`" in card["content"]
    assert b"+<link" in files.pop("change.diff")
    assert [data[:4] for data in files.values()] == [b"\x89PNG"]

    team.discord.click(team.lee, card, "approve")
    assert links(team.wait_for(thread, "**Pull request #1 opened**"))["Pull request"] == PULL


def test_a_korean_draft_is_opened_and_updated_and_links_to_its_thread(team):
    discord = team.discord
    team.model.on("키를 교체", Write("keys.py", "DAYS = 30\n"), Say("바꿨습니다."))
    asked = {"task": "키를 교체해 줘", "worker": "kms-api", "draft": True}
    thread = discord.answer_to(discord.slash(team.ada, team.channel, "code", **asked))["id"]
    discord.click(team.lee, discord.wait_for(thread, "초안 풀 리퀘스트"), "approve")
    team.wait_for(thread, " 생성**")
    pull = team.hub.pulls[len(team.hub.pulls)]

    team.model.on("더 짧게", Write("keys.py", "DAYS = 7\n"), Say("줄였습니다."))
    discord.mention(team.ada, thread, "더 짧게")
    discord.click(team.lee, discord.wait_for(thread, f"풀 리퀘스트 [#{pull.number}]"), "approve")

    assert pull.url in links(team.wait_for(thread, f"**풀 리퀘스트 #{pull.number} 갱신**")).values()
    assert pull.draft
    assert pull.body.count("요청: `ada` · 승인: `lee`") == 2
    assert f"/{thread})" in pull.body


@pytest.mark.parametrize("command", ["team project", "status"])
def test_the_project_links_to_its_runs(team, command):
    shown = team.discord.answer_to(team.discord.slash(team.lee, team.channel, command))

    assert links(shown)["All runs"].startswith(f"{PUBLIC_URL}/project/")


def test_a_card_warns_of_a_token_that_cannot_open_its_pull_request(team):
    team.hub.refusing = True
    thread = team.ask("add a limit", Write("limit.py", "MOST = 9\n"), Say("Added."))
    card = team.discord.wait_for(thread, "The pull request would not open")
    team.hub.refusing = False
    assert "`Pull requests: Read and write`" in card["content"]

    team.discord.click(team.lee, card, "approve")
    team.wait_for(thread, " opened**")

"""A thread on a colleague's pull request, from Discord."""

import pytest

from agent_runtime.demo.model import Say, Write
from tests.bot.conftest import Team
from tests.support.discord_loopback import LoopbackDiscord
from tests.support.threads import subjects, titled, with_pull_requests

pytestmark = pytest.mark.scripted_engines


@pytest.fixture(scope="module")
def running_team(tmp_path_factory):
    following = {"pull_requests": {"poll_seconds": 0.2}, "default_worker": "wallet-api"}
    site = with_pull_requests(tmp_path_factory.mktemp("site"), **following)
    with site as running, LoopbackDiscord() as discord:
        team = Team(running, discord)
        with team.bot:
            yield team


def test_a_pull_request_is_named_by_its_url_and_brought_up_to_date_by_a_button(team):
    site, discord = team.site, team.discord
    site.hub.push("mina/fees", {"wallet-api/app.py": "FEE = 3\n"}, "Mina's")
    pull = site.hub.open("mina/fees")
    asked = {"task": titled(site, "Help", "help.py"), "pull_request": pull.url}
    thread = discord.answer_to(discord.slash(team.ada, team.channel, "code", **asked))["id"]
    card = discord.wait_for(thread, "Land this change?")
    assert f"to `mina/fees`, pull request [#1](<{pull.url}>) into `main`" in card["content"]
    discord.click(team.lee, card, "approve")
    team.wait_for(thread, "#1 updated")

    site.model.on("merged main into mina/fees", Write("app.py", "FEE = 7\n"), Say("Added both."))
    site.origin.commit({"wallet-api/app.py": "FEE = 4\n"})
    discord.click(team.ada, discord.wait_for(thread, "conflict"), "update")
    card = discord.wait_for(thread, "One file conflicted: `wallet-api/app.py`")
    discord.click(team.lee, card, "approve")

    discord.wait(lambda: len(team.posted(thread, "#1 updated")) == 2)
    assert subjects(site, "mina/fees") == ["Mina's", "Help", "Merge main into mina/fees"]
    assert pull.title == "A change"

import pytest

from tests.support.discord_loopback import BotProcess, LoopbackDiscord
from tests.support.runtime import CHANNEL, MEMBER_ROLE, free_port, installed
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with installed(tmp_path_factory.mktemp("site")) as running:
        yield running


@pytest.fixture
def discord():
    with LoopbackDiscord(rate_limits=True) as running:
        yield running


@pytest.mark.parametrize(
    ("environment", "intent", "remedy"),
    [
        ({"DISCORD_TOKEN": ""}, True, "DISCORD_TOKEN is not set"),
        ({"DISCORD_TOKEN": "wrong"}, True, "Reset Token"),
        ({"SIMDEONG_BOT_TOKEN": "wrong"}, True, "The runtime refused the bot"),
        ({}, False, "Message Content Intent"),
    ],
)
def test_a_fault_that_no_restart_fixes_ends_with_78_and_a_remedy(
    site, discord, environment, intent, remedy
):
    discord.message_content = intent
    bot = BotProcess(discord, site.url, site.data / "bot.token", **environment).start(wait=False)
    try:
        assert bot.process.wait(60) == 78
    finally:
        log = bot.kill()
    assert remedy in log
    assert "Traceback" not in log


def test_a_first_start_ignores_the_past_and_sigterm_ends_it_cleanly(site, discord):
    discord.add_channel("payments", CHANNEL)
    ada = discord.add_member("ada", [discord.add_role("member", MEMBER_ROLE)])
    old = discord.mention(ada, CHANNEL, "from before the bot's time")
    with BotProcess(discord, site.url, site.data / "bot.token") as bot:
        eventually(lambda: site.bot.items("/v1/discord/places")[0]["cursor"] == old["id"])
        assert site.lead.items("/v1/runs") == []
        bot.process.terminate()
        assert bot.process.wait(60) == 0
        assert "Traceback" not in bot.log


def test_discord_is_reached_through_the_proxy_that_the_environment_names(site, discord):
    # Nothing listens there, and the loopback Discord also answers what is sent to it as a proxy.
    closed = f"127.0.0.1:{free_port()}"
    environment = {
        "HTTP_PROXY": discord.api.removesuffix("/api/v10"),
        "SIMDEONG_DISCORD_API": f"http://{closed}/api/v10",
        "SIMDEONG_DISCORD_GATEWAY": f"ws://{closed}/gateway",
    }
    with BotProcess(discord, site.url, site.data / "bot.token", **environment):
        assert discord.identifies == 1


def test_a_project_with_only_a_forum_gets_a_post_for_each_card(install, discord):
    site = install()
    forum = discord.add_channel("requests", CHANNEL, forum=True)
    # discord.py would repeat the request after a 500 by itself, and not after a 503.
    for title, status in (("Ship", 503), ("Sail", 500)):
        discord.inject(
            "POST", f"/channels/{forum}/threads", status, succeeds=True, containing=title
        )
    discord.inject("POST", f"/channels/{forum}/threads", 413, containing="external.txt")
    with BotProcess(discord, site.url, site.data / "bot.token"):
        for count, (title, details) in enumerate(
            [("Ship", ""), ("Sail", ""), ("Fly", "far " * 300)]
        ):
            asked = {"project": "payments", "title": title, "details": details}
            approval = site.member.ok("POST", "/v1/approvals", asked)
            post, *_ = discord.wait(lambda count=count: discord.world.active_threads()[count:])
            card = discord.wait_for(post["id"], title)
            site.lead.decide(approval).raise_for_status()
            discord.wait(lambda card=card: "Approved" in card["content"])
        discord.wait_for(post["id"], "refused the files")
    assert len(discord.world.active_threads()) == 3

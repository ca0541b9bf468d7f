import threading

import pytest

from agent_runtime.demo.model import Hold, Say, Write
from tests.support.discord_loopback import BotProcess, LoopbackDiscord
from tests.support.runtime import CHANNEL, LEAD_ROLE, MEMBER_ROLE, installed

FORUM, OPEN_CHANNEL = "444444444444444444", "555555555555555555"
SITE = {
    "project": {
        "channels": [CHANNEL, FORUM],
        "default_worker": "wallet-api",
        "budget": {"person_daily_tokens": 10**9},
        "workers": {"wallet-api": {"checks": ["! grep -q 999 app.py"]}},
    },
    # No default worker here, so that the bot has to ask.
    "config": {
        "projects": {
            "open": {
                "repo": "origin.git",
                "channels": [OPEN_CHANNEL],
                "workers": {
                    "wallet-api": {"writeAllowlist": ["wallet-api/**"], "description": "Balances"},
                    "kms-api": {"writeAllowlist": ["kms-api/**"]},
                },
            }
        }
    },
}


class Team:
    """Ada may run, Lee may also approve, and Gus has no role."""

    def __init__(self, site, discord):
        self.site, self.model, self.discord = site, site.model, discord
        # A busy test machine may need more than Discord's three seconds.
        discord.answer_within = 30
        discord.add_role("member", MEMBER_ROLE)
        discord.add_role("lead", LEAD_ROLE)
        self.ada = discord.add_member("ada", [MEMBER_ROLE])
        self.lee = discord.add_member("lee", [LEAD_ROLE])
        self.gus = discord.add_member("gus")
        self.channel = discord.add_channel("payments", CHANNEL)
        self.forum = discord.add_channel("bugs", FORUM, forum=True)
        self.open_channel = discord.add_channel("open", OPEN_CHANNEL)
        self.bot = BotProcess(discord, site.url, site.data / "bot.token")

    def ask(self, prompt, *steps, channel=None):
        """Ada mentions the bot. Gives the id of the thread."""
        self.model.on(prompt, *steps)
        message = self.discord.mention(self.ada, channel or self.channel, prompt)
        return channel or message["id"]

    def held(self, prompt, *steps, channel=None):
        """A run that shows as working until the event is set."""
        go_on = threading.Event()
        thread = self.ask(prompt, Hold(go_on), *steps, channel=channel)
        return thread, self.discord.wait_for(thread, "Working"), go_on

    def land_card(self, prompt, fee):
        thread = self.ask(prompt, Write("app.py", f"FEE = {fee}\n"), Say("Changed the fee."))
        return self.discord.wait_for(thread, "Land this change?")

    def posted(self, channel, containing):
        """Status messages are left out, since they repeat the agent's words as progress."""
        found = self.discord.posted(channel, containing)
        return [each for each in found if "**Working**" not in each["content"]]

    def wait_for(self, channel, containing):
        return self.discord.wait(lambda: self.posted(channel, containing))[-1]

    def external(self, title):
        """The cheapest delivery: it needs no engine."""
        return self.site.member.ok("POST", "/v1/approvals", {"project": "payments", "title": title})

    def runs(self, containing):
        runs = self.site.admin.items("/v1/runs", limit=200)
        return [run for run in runs if containing in run["prompt"]]

    def state_of(self, approval):
        return self.site.lead.ok("GET", f"/v1/approvals/{approval['id']}")["state"]

    def flush(self, channel):
        """Returns once the bot has dealt with all said there, since a channel keeps its order."""
        probe = self.discord.mention(self.gus, channel, "am I allowed?")
        self.discord.wait(lambda: self.replies_to(probe))

    def replies_to(self, message):
        return [
            each
            for each in self.discord.posted(message["channel_id"])
            if str(each.get("message_reference", {}).get("message_id")) == message["id"]
        ]


@pytest.fixture(scope="module")
def running_team(tmp_path_factory):
    with installed(tmp_path_factory.mktemp("site"), **SITE) as site, LoopbackDiscord() as discord:
        team = Team(site, discord)
        with team.bot:
            yield team


@pytest.fixture
def team(running_team):
    """The real bot and runtime, shared by a module's tests, and a loopback Discord."""
    yield running_team
    running_team.discord.faults.clear()
    running_team.discord.world.denied.clear()
    if running_team.bot.process is None:
        running_team.bot.start()
    assert "Traceback" not in running_team.bot.log, running_team.bot.log

"""The real bot and runtime, between a loopback Discord and an instant scripted model."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from tests.support.discord_loopback import BotProcess, LoopbackDiscord
from tests.support.runtime import CHANNEL, LEAD_ROLE, Installation, installed


@dataclass(frozen=True)
class Team:
    site: Installation
    discord: LoopbackDiscord
    bot: BotProcess
    person: str

    def mention(self, text: str) -> str:
        """Gives the id of the thread."""
        return self.discord.mention(self.person, CHANNEL, text)["id"]

    def answer(self, thread: str, text: str, timeout: float = 60) -> Any:
        """The first message with this text, other than the status, which quotes it as progress."""

        def posted() -> list[Any]:
            return [m for m in self.discord.posted(thread, text) if "Working" not in m["content"]]

        return self.discord.wait(posted, timeout)[0]


@contextmanager
def team(machines: dict[str, Any] | None = None, **limits: Any) -> Iterator[Team]:
    config = {"limits": {"spare_engine": True, **limits}, "machines": machines}
    with (
        tempfile.TemporaryDirectory() as folder,
        installed(folder, config=config, project={"default_worker": "wallet-api"}) as site,
        LoopbackDiscord() as discord,
    ):
        discord.add_channel("payments", CHANNEL)
        person = discord.add_member("lead", [discord.add_role("lead", LEAD_ROLE)])
        with BotProcess(discord, site.url, site.data / "bot.token") as bot:
            yield Team(site, discord, bot, person)

"""What the runtime knows about the channel or thread in which a command was used."""

from collections.abc import Iterable
from dataclasses import dataclass

import discord
from discord import app_commands

from bot.app import Simdeong
from bot.card import MAX_OPTIONS
from bot.replies import Mistake
from bot.runtime import Json, Refusal, Runtime, Unreachable
from bot.text.markup import one_line


@dataclass(frozen=True)
class Place:
    runtime: Runtime
    project: Json
    conversation: Json | None

    @property
    def conversation_id(self) -> str:
        if self.conversation is None:
            raise Mistake("error.no_conversation")
        return str(self.conversation["id"])

    async def runs(self, state: str | None = None) -> list[Json]:
        """The newest runs of this thread, its child runs among them, newest first."""
        page = await self.runtime.get("/v1/runs", conversation_id=self.conversation_id, state=state)
        return list(page["items"])


async def place_of(interaction: discord.Interaction) -> Place:
    """The project here, and the conversation if this is one of the bot's threads."""
    bot, channel = interaction.client, interaction.channel
    assert isinstance(bot, Simdeong)
    runtime = bot.runtime.acting_for(interaction.user)
    try:
        found = await runtime.get(f"/v1/discord/places/{interaction.channel_id}")
    except Refusal as refusal:
        if refusal.status != 404 or not isinstance(channel, discord.Thread):
            raise
        found = await runtime.get(f"/v1/discord/places/{channel.parent_id}")
    return Place(runtime, found["project"], found.get("conversation"))


def choices(options: Iterable[tuple[str, str]], typed: str) -> list[app_commands.Choice[str]]:
    """Autocomplete choices from (value, label) pairs, narrowed to what has been typed."""
    return [
        app_commands.Choice(name=one_line(label, 100), value=value)
        for value, label in options
        if typed.casefold() in label.casefold() and len(value) <= 100
    ][:MAX_OPTIONS]


async def workers_here(interaction: discord.Interaction) -> list[Json]:
    """For autocomplete, which has no way to show an error."""
    try:
        return list((await place_of(interaction)).project["workers"])
    except (Refusal, Unreachable):
        return []


async def conversation_here(interaction: discord.Interaction) -> Json | None:
    """For autocomplete too. Empty outside a conversation, and None if the runtime will not say."""
    try:
        return (await place_of(interaction)).conversation or {}
    except (Refusal, Unreachable):
        return None


async def worker_choices(
    interaction: discord.Interaction, typed: str
) -> list[app_commands.Choice[str]]:
    labelled = (
        (worker["name"], " · ".join(filter(None, [worker["name"], worker.get("description")])))
        for worker in await workers_here(interaction)
    )
    return choices(labelled, typed)

"""What the runtime knows about the channel or thread in which a command was used."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import discord
from discord import app_commands

from bot.card import MAX_OPTIONS
from bot.cards.parts import dotted
from bot.client import Client
from bot.models import ProjectView, Whereabouts, WithSessions
from bot.replies import UserError
from bot.runtime import Refusal, Runtime, Unreachable
from bot.text.markup import one_line


@dataclass(frozen=True)
class Place:
    runtime: Runtime
    project: ProjectView
    conversation: WithSessions | None

    @property
    def conversation_id(self) -> str:
        if self.conversation is None:
            raise UserError("error.no_conversation")
        return self.conversation.id


async def place_of(interaction: discord.Interaction) -> Place:
    """The project here, and the conversation if this is one of the bot's threads."""
    bot, channel = interaction.client, interaction.channel
    assert isinstance(bot, Client)
    runtime = bot.runtime.acting_for(interaction.user)
    found = await whereabouts(runtime, channel)
    return Place(runtime, found.project, found.conversation)


async def whereabouts(runtime: Runtime, channel: Any, *, or_parent: bool = True) -> Whereabouts:
    """With `or_parent`, a thread that is no conversation yet stands for its channel."""
    try:
        return await runtime.get(Whereabouts, f"/v1/discord/places/{channel.id}")
    except Refusal as refusal:
        if not (or_parent and refusal.is_unknown_place and isinstance(channel, discord.Thread)):
            raise
        return await runtime.get(Whereabouts, f"/v1/discord/places/{channel.parent_id}")


def choices(options: Iterable[tuple[str, str]], typed: str) -> list[app_commands.Choice[str]]:
    """Autocomplete choices from (value, label) pairs, narrowed to what has been typed."""
    return [
        app_commands.Choice(name=one_line(label, 100), value=value)
        for value, label in options
        if typed.casefold() in label.casefold() and len(value) <= 100
    ][:MAX_OPTIONS]


async def place_if_known(interaction: discord.Interaction) -> Place | None:
    """Returns None instead of raising, since autocomplete cannot show an error."""
    try:
        return await place_of(interaction)
    except (Refusal, Unreachable):
        return None


async def worker_choices(
    interaction: discord.Interaction, typed: str
) -> list[app_commands.Choice[str]]:
    place = await place_if_known(interaction)
    workers = place.project.workers if place else []
    return choices(((each.name, dotted(each.name, each.description)) for each in workers), typed)

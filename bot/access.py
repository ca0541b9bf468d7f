"""Which threads' words a person may be shown in a private answer. Only Discord knows that."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import discord

from bot.audiences import can_read
from bot.models import Place
from bot.retries import TRANSIENT


@dataclass(frozen=True)
class Readable:
    """`place in readable`. Work that has no place in Discord is open to all of its project."""

    ids: frozenset[str]

    def __contains__(self, place: Place | None) -> bool:
        return place is None or _id_of(place) in self.ids


async def readable(
    interaction: discord.Interaction, places: Iterable[Place | None], seconds: float = 10
) -> Readable:
    """A place that Discord has not answered for within `seconds` counts as unreadable."""
    found = {str(interaction.channel_id)}

    async def check(member: discord.Member, place: Place) -> None:
        with suppress(discord.HTTPException, *TRANSIENT):
            if await _may_read(member, place):
                found.add(_id_of(place))

    distinct = {_id_of(place): place for place in places if place and _id_of(place) not in found}
    if isinstance(member := interaction.user, discord.Member):
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await asyncio.gather(*(check(member, place) for place in distinct.values()))
    return Readable(frozenset(found))


def _id_of(place: Place) -> str:
    return place.thread_id or place.channel_id


async def _may_read(member: discord.Member, place: Place) -> bool:
    """Discord's "not found" is raised, as for anyone who is not in a private thread."""
    guild = member.guild
    channel = guild.get_channel(int(place.channel_id))
    if channel is None or not can_read(member, channel):
        return False
    # Forum posts are never private, and whoever manages threads sees the private ones.
    if not (place.thread_id and isinstance(channel, discord.TextChannel)):
        return True
    if channel.permissions_for(member).manage_threads:
        return True
    thread_id = int(place.thread_id)
    try:
        thread = guild.get_thread(thread_id) or await guild.fetch_channel(thread_id)
    except discord.NotFound:
        # Only a public thread starts from a message, which has its id and may be there without it.
        await channel.fetch_message(thread_id)
        return True
    if isinstance(thread, discord.Thread) and thread.is_private():
        await thread.fetch_member(member.id)
    return True

"""Reads messages and members from Discord for a request, which never fails or waits long for it."""

import asyncio
import logging
import re
from collections.abc import Awaitable
from dataclasses import dataclass, field
from typing import TypeVar

import discord

from bot.audiences import Channel, can_read, may_repeat
from bot.retries import TRANSIENT

log = logging.getLogger(__name__)

T = TypeVar("T")

MOST_MESSAGES = 50
MOST_LINKS = 3

_SECONDS = 3
_LINK = re.compile(
    r"https://(?:\w+\.)?discord(?:app)?\.com/channels/(@me|\d{1,20})/(\d{1,20})/(\d{1,20})"
)


@dataclass(frozen=True)
class History:
    messages: list[discord.Message] = field(default_factory=list)
    """Oldest first."""
    has_older: bool = False
    unread: bool = False


async def if_quick(fetching: Awaitable[T]) -> T | None:
    """None if Discord refuses, fails or is slow."""
    try:
        async with asyncio.timeout(_SECONDS):
            return await fetching
    except (discord.NotFound, discord.InvalidData):
        return None
    except (discord.HTTPException, *TRANSIENT) as error:
        log.warning("Going on without part of a request's context: %r", error)
        return None


async def history(
    asker: discord.Member, thread: discord.Thread, after: int, before: int
) -> History:
    """The latest messages between two ids. Without `after`, also the one that opened the thread."""
    if not (can_read(asker, thread) and can_read(thread.guild.me, thread)):
        return History(unread=True)

    async def page() -> list[discord.Message]:
        pages = thread.history(limit=MOST_MESSAGES, before=discord.Object(before))
        return [message async for message in pages][::-1]

    async def opening() -> discord.Message | None:
        if after or thread.is_private():
            return None
        # A forum post holds its first message. Another thread's is in its channel.
        home = thread.parent if isinstance(thread.parent, discord.TextChannel) else thread
        return await home.fetch_message(thread.id)

    found, first = await asyncio.gather(if_quick(page()), if_quick(opening()))
    if found is None:
        return History(unread=True)
    new = [message for message in found if message.id > max(after, thread.id)]
    return History([first, *new] if first else new, has_older=len(new) == MOST_MESSAGES)


async def linked(
    asker: discord.Member, here: Channel, text: str
) -> tuple[list[discord.Message], int]:
    """The messages that the text links to and that may be shown here, and how many are not."""

    async def follow(guild_id: str, channel_id: str, message_id: str) -> discord.Message | None:
        if guild_id != str(asker.guild.id):
            return None
        # An archived thread is not in the cache.
        source = asker.guild.get_channel_or_thread(int(channel_id))
        source = source or await asker.guild.fetch_channel(int(channel_id))
        if not isinstance(source, discord.abc.Messageable) or not may_repeat(asker, source, here):
            return None
        return await source.fetch_message(int(message_id))

    links = list(dict.fromkeys(_LINK.findall(text)))
    found = await asyncio.gather(*(if_quick(follow(*link)) for link in links[:MOST_LINKS]))
    messages = [message for message in found if message]
    return messages, len(links) - len(messages)

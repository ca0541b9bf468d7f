"""Mentions and replies, in order: first those missed while the bot was away, then live ones."""

import asyncio
import logging
from datetime import timedelta
from functools import partial

import discord
from discord.utils import utcnow

from bot import intake
from bot.channel_queues import ChannelQueues
from bot.client import Client
from bot.feature import Feature
from bot.mentions import mentions_bot
from bot.models import Watched
from bot.retries import retrying

log = logging.getLogger(__name__)

Readable = discord.TextChannel | discord.Thread

# A pin or a link's preview also updates a message, which then has the time of an older edit.
_JUST_EDITED = timedelta(minutes=10)


class Messages(Feature):
    def __init__(self, bot: Client) -> None:
        super().__init__(bot)
        self._queues = ChannelQueues()
        # A channel's cursor also covers its threads that the runtime does not know. So cursor moves
        # have their own queues, where each waits until all earlier requests have been handled.
        self._cursors = ChannelQueues()
        # Unset until the missed messages are queued, so that live ones come after them.
        self._live = asyncio.Event()

    async def cog_unload(self) -> None:
        await self._cursors.close()
        await self._queues.close()

    @Feature.listener()
    async def on_message(self, message: discord.Message) -> None:
        self.bot.recent.note(message)
        if intake.is_request(message):
            await self._queue(message)

    @Feature.listener()
    async def on_raw_message_edit(self, edit: discord.RawMessageUpdateEvent) -> None:
        """Takes a mention that an edit added. A message still starts at most one run."""
        message = edit.message
        just_edited = message.edited_at and utcnow() - message.edited_at < _JUST_EDITED
        if just_edited and intake.is_request(message) and mentions_bot(message):
            await self._queue(message)

    @Feature.listener()
    async def on_thread_create(self, thread: discord.Thread) -> None:
        self.bot.recent.note_thread(thread)

    async def _queue(self, message: discord.Message) -> None:
        await self._live.wait()
        place = message.channel
        taking = self._queues.add(place.id, partial(intake.take, self.bot, message))
        channel_id = place.parent_id if isinstance(place, discord.Thread) else place.id
        # Most thread messages are not for the bot, so only mentions move the cursor.
        self._advance(channel_id, [taking], message.id if mentions_bot(message) else None)

    @Feature.listener()
    async def on_connect(self) -> None:
        """A new session, unlike a resumed one, does not replay what was missed."""
        self._live.clear()
        self.bot.recent.note_gap()

    @Feature.listener()
    async def on_ready(self) -> None:
        await self._catch_up(None)

    @Feature.listener("on_guild_join")
    @Feature.listener("on_guild_available")
    async def on_late_guild(self, guild: discord.Guild) -> None:
        if self.bot.is_ready():
            self._live.clear()
            self.bot.recent.note_gap()
            await self._catch_up(guild)

    async def _catch_up(self, only: discord.Guild | None) -> None:
        try:
            places = await retrying(partial(self.bot.runtime.items, Watched, "/v1/discord/places"))
            known = {int(place.id) for place in places}
            for place in places:
                # An archived thread is not in the cache. A message would have reopened it.
                channel = self.bot.get_channel(int(place.id))
                if isinstance(channel, Readable | discord.ForumChannel):
                    if only in (None, channel.guild):
                        self._plan(channel, place, known)
                elif not place.is_thread and only is None:
                    log.warning("Cannot see channel %s of project %s", place.id, place.project)
        finally:
            self._live.set()

    def _plan(
        self, channel: Readable | discord.ForumChannel, place: Watched, known: set[int]
    ) -> None:
        # A mention can also be waiting in a thread that the runtime has not heard of yet.
        threads = [] if isinstance(channel, discord.Thread) else channel.threads
        sources = [channel, *(thread for thread in threads if thread.id not in known)]
        newest = max(source.last_message_id or source.id for source in sources)
        # On a first start, what people said before is not a request.
        cursor = int(place.cursor or (channel.id if place.is_thread else newest))
        reads = [
            self._queues.add(source.id, partial(self._read, source, cursor))
            for source in sources
            if isinstance(source, Readable) and (source.last_message_id or source.id) > cursor
        ]
        if reads or not place.cursor:
            self._advance(channel.id, reads, newest)

    def _advance(self, place_id: int, work: list[asyncio.Task[None]], cursor: int | None) -> None:
        """Queues a move of the place's cursor after `work`. With no `cursor`, it only waits."""

        async def move() -> None:
            await asyncio.gather(*work)
            if cursor:
                await intake.move_cursor(self.bot.runtime, place_id, cursor)

        self._cursors.add(place_id, move)

    async def _read(self, source: Readable, cursor: int) -> None:
        async def history() -> list[discord.Message]:
            after = discord.Object(cursor)
            return [message async for message in source.history(limit=None, after=after)]

        missed = await retrying(history)
        answered = {
            message.reference.message_id
            for message in missed
            if message.author == self.bot.user and message.reference
        }
        for message in missed:
            if message.id not in answered and intake.is_request(message):
                await intake.take(self.bot, message)

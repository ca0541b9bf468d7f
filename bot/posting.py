"""Posts a delivery's card exactly once, even if its thread is missing, archived or locked."""

import re
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import discord

from bot.card import Card
from bot.client import Client
from bot.delivery import Delivery
from bot.forum_tags import tags_for
from bot.text.splitter import MESSAGE_LIMIT, split
from bot.threads import Code, Threads, is_final, thread_name

_REFERENCE_ROOM = 24
_PAGE = 100
# Allowed difference between the runtime's clock (deliveries) and Discord's (messages).
_CLOCK_SKEW = timedelta(minutes=5)


@dataclass(frozen=True)
class Posting:
    client: Client
    threads: Threads
    delivery: Delivery
    card: Card

    async def post(self) -> int | None:
        """Edit the delivery's message, or send it. Returns the id of the message to edit next."""
        known = self.delivery.message_id
        if known and (await self._edit_anywhere(known) or self.card.edit_only):
            return known
        if self._thread_id:
            return await self._send_to_thread(self._thread_id)
        return await self._send_to_channel()

    @property
    def _thread_id(self) -> int | None:
        return self.card.thread_id or self.delivery.thread_id

    async def _edit_anywhere(self, message_id: int) -> bool:
        # The message is in the thread, or fell back to the channel, or starts a forum post.
        for channel_id in (self._thread_id, self.delivery.channel_id, message_id):
            try:
                if channel_id:
                    await self._edit(channel_id, message_id)
                    return True
            except discord.HTTPException as error:
                if not is_final(error):
                    raise
        return False

    async def _edit(self, channel_id: int, message_id: int) -> None:
        message = self.client.get_partial_messageable(channel_id).get_partial_message(message_id)
        if self.card.obsolete and message_id != channel_id:
            await message.delete()
            return
        content = discord.utils.MISSING if self.card.keeps_text else self._pieces()[-1]
        try:
            await message.edit(content=content, view=self.card.view())
        except discord.HTTPException as error:
            if error.code != Code.ARCHIVED:
                raise
            await self.client.http.edit_channel(channel_id, archived=False)
            await message.edit(content=content, view=self.card.view())

    async def _send_to_thread(self, thread_id: int) -> int | None:
        await self.threads.opened(thread_id)
        try:
            return await self._send(thread_id)
        except discord.HTTPException as error:
            if error.code == Code.UNKNOWN_CHANNEL:
                return await self._send_to_new_thread(thread_id)
            if error.status != 403 and error.code not in (Code.LOCKED, Code.ARCHIVED):
                raise
            # What was said in a private thread must not spill into its channel.
            thread = await self.client.fetch_channel(thread_id)
            if not isinstance(thread, discord.Thread) or thread.is_private():
                raise
        return await self._send_to_channel()

    async def _send_to_new_thread(self, thread_id: int) -> int | None:
        try:
            await self.threads.open(self.delivery.channel_id, thread_id, self.delivery.title)
        except discord.HTTPException as error:
            if error.status not in (400, 403):
                raise
            # Answer in the channel only if the request's message is there. This raises if not.
            await self.client.http.get_message(self.delivery.channel_id, thread_id)
            return await self._send_to_channel()
        return await self._send(thread_id)

    async def _send_to_channel(self) -> int | None:
        channel_id = self.delivery.channel_id
        channel = self.client.get_channel(channel_id) or await self.client.fetch_channel(channel_id)
        if isinstance(channel, discord.ForumChannel):
            return await self._send_to_forum(channel)
        return await self._send(channel_id)

    async def _send_to_forum(self, forum: discord.ForumChannel) -> int | None:
        """A forum holds only threads, so the card gets a post, with its reference in the name."""
        ending = f" · {self.delivery.reference}"
        if self.delivery.attempts > 1 or self.delivery.message_id:
            for post in await forum.guild.active_threads():
                if post.parent_id == forum.id and post.name.endswith(ending):
                    return await self._send(post.id)
        if self.card.edit_only:
            return None
        pieces, name = self._pieces(), thread_name(self.delivery.title) + ending
        options = self._options(0, len(pieces))
        options["applied_tags"] = await tags_for(self.client.runtime, forum)
        try:
            post, first = await forum.create_thread(name=name, content=pieces[0], **options)
        except discord.HTTPException as error:
            if not _files_refused(options, error):
                raise
            del options["files"]
            post, first = await forum.create_thread(name=name, content=pieces[0], **options)
            await post.send(self.delivery.strings("error.files_refused"))
        if len(pieces) > 1:
            await self._send(post.id, {0: first.id})
        return first.id

    async def _send(self, channel_id: int, sent: dict[int, int] | None = None) -> int | None:
        """Send the pieces that are not there yet."""
        channel = self.client.get_partial_messageable(channel_id)
        pieces = self._pieces()
        last = len(pieces) - 1
        if sent is None:
            sent = await self._already_sent(channel) if self.delivery.attempts > 1 else {}
        if last in sent:
            # It may show an earlier revision.
            if self.delivery.revision > 1 or self.card.obsolete:
                await self._edit(channel_id, sent[last])
            return sent[last]
        if self.card.edit_only:
            return None
        for index in range(len(pieces)):
            if index not in sent:
                sent[index] = await self._send_piece(channel, pieces, index)
        return sent[last]

    async def _send_piece(
        self, channel: discord.PartialMessageable, pieces: list[str], index: int
    ) -> int:
        # The nonce covers discord.py's own retries, when Discord answers 500 to a send that worked.
        nonce = f"{self.delivery.reference}.{self.delivery.revision}.{index}"
        options = self._options(index, len(pieces))
        try:
            return (await channel.send(pieces[index], nonce=nonce, **options)).id
        except discord.HTTPException as error:
            if not _files_refused(options, error):
                raise
        # Discord refused the files, so the text and buttons are sent without them.
        bare = replace(self, card=replace(self.card, files=()))
        message_id = await bare._send_piece(channel, pieces, index)
        await channel.send(self.delivery.strings("error.files_refused"), nonce=f"{nonce}.files")
        return message_id

    async def _already_sent(self, channel: discord.PartialMessageable) -> dict[int, int]:
        """The ids of the pieces that an earlier try left in the channel, by their index."""
        ending = re.compile(rf" {self.delivery.reference}(?: · (\d+)/\d+)?\Z")
        since = self.delivery.created_at - _CLOCK_SKEW
        sent, seen = {}, 0
        async for message in channel.history(limit=None):
            if message.author == self.client.user and (found := ending.search(message.content)):
                sent[int(found[1] or 1) - 1] = message.id
            seen += 1
            if seen % _PAGE == 0 and message.created_at < since:
                break
        return sent

    def _pieces(self) -> list[str]:
        pieces = split(self.card.text, MESSAGE_LIMIT - _REFERENCE_ROOM) or [""]
        marked = []
        for number, piece in enumerate(pieces, 1):
            joint = " · " if piece.rpartition("\n")[2].startswith("-# ") else "\n-# "
            count = f" · {number}/{len(pieces)}" if len(pieces) > 1 else ""
            marked.append(f"{piece}{joint}{self.delivery.reference}{count}")
        return marked

    def _options(self, index: int, count: int) -> dict[str, Any]:
        # Without previews, Discord fetches no URL that an agent wrote.
        options: dict[str, Any] = {"suppress_embeds": True}
        if index == 0:
            options["allowed_mentions"] = self.card.mentions()
        return options | (self.card.extras() if index == count - 1 else {})


def _files_refused(options: dict[str, Any], error: discord.HTTPException) -> bool:
    return "files" in options and error.status in (403, 413)

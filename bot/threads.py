"""Creates each thread once, despite concurrent requests and Discord's errors."""

import asyncio
import re
from enum import IntEnum

import aiohttp
import discord

from bot.text.markup import one_line


class Code(IntEnum):
    """The error codes of Discord that the bot acts on."""

    UNKNOWN_CHANNEL = 10003
    OLD_EDITS_CAPPED = 30046
    ARCHIVED = 50083
    THREAD_EXISTS = 160004
    LOCKED = 160005


def is_final(error: Exception) -> bool:
    """True if Discord refused the request, and a retry would not help."""
    return (
        isinstance(error, discord.HTTPException)
        and error.status in (400, 403, 404)
        and error.code != Code.OLD_EDITS_CAPPED
    )


def thread_name(text: str) -> str:
    return one_line(text.strip().partition("\n")[0], 80) or "Simdeong"


def no_blind_retries() -> aiohttp.TraceConfig:
    """Stops discord.py from retrying a request for a new thread after a server error.

    A thread that starts from no message takes no nonce, and may have been created despite the
    error, so the caller has to look for it before retrying.
    """

    async def check(_: object, __: object, ended: aiohttp.TraceRequestEndParams) -> None:
        if ended.response.status >= 500 and re.search(r"/channels/\d+/threads$", ended.url.path):
            ended.response.raise_for_status()

    trace = aiohttp.TraceConfig()
    trace.on_request_end.append(check)
    return trace


class Threads:
    def __init__(self, client: discord.Client) -> None:
        self._client = client
        self._opening: dict[int, asyncio.Event] = {}

    async def open(self, channel_id: int, message_id: int, title: str) -> None:
        """Starts a thread from a message, unless it has one. The thread gets the message's id."""
        if message_id in self._opening:
            await self.opened(message_id)
            return
        self._opening[message_id] = asyncio.Event()
        try:
            await self._client.http.start_thread_with_message(
                channel_id, message_id, name=thread_name(title), auto_archive_duration=4320
            )
        except discord.HTTPException as error:
            if error.code != Code.THREAD_EXISTS:
                raise
        finally:
            self._opening.pop(message_id).set()

    async def opened(self, thread_id: int) -> None:
        """Wait if this thread is being opened right now."""
        if opening := self._opening.get(thread_id):
            await opening.wait()

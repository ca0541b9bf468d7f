"""Trying again while the runtime or Discord is away."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

import aiohttp
import discord

from bot.runtime import Refusal, Unreachable

log = logging.getLogger(__name__)

T = TypeVar("T")

# discord.py retries most server errors itself, but neither a 503 nor a lost connection.
PASSING = (Unreachable, discord.DiscordServerError, aiohttp.ClientError, OSError)
LONGEST_PAUSE = 2.0


async def patiently(call: Callable[[], Awaitable[T]], tries: float = float("inf")) -> T:
    """Repeat `call`, which must be safe to repeat, until it gets an answer."""
    pause, failures = 0.1, 0
    while True:
        try:
            return await _answer(call)
        except PASSING as error:
            failures += 1
            if failures >= tries:
                raise
            if failures == 1:
                log.warning("Trying again: %s", error)
        await asyncio.sleep(pause)
        pause = min(2 * pause, LONGEST_PAUSE)


async def _answer(call: Callable[[], Awaitable[T]]) -> T:
    """A runtime that is without its database has not really answered."""
    try:
        return await call()
    except Refusal as refusal:
        if refusal.code == "database":
            raise Unreachable(refusal.detail) from refusal
        raise

"""Retries while the runtime or Discord is unavailable."""

import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

import aiohttp
import discord
import tenacity

from bot.runtime import Refusal, Unreachable

log = logging.getLogger(__name__)

T = TypeVar("T")

# discord.py retries most server errors itself, but neither a 503 nor a lost connection.
TRANSIENT = (Unreachable, discord.DiscordServerError, aiohttp.ClientError, OSError)


async def retrying(call: Callable[[], Awaitable[T]], tries: float = float("inf")) -> T:
    """Repeat `call`, which must be safe to repeat, until it gets an answer."""
    return await tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception_type(TRANSIENT),
        wait=tenacity.wait_exponential(0.1, max=2),
        stop=lambda state: state.attempt_number >= tries,
        before_sleep=_warn_once,
        reraise=True,
    )(_answer, call)


def _warn_once(state: tenacity.RetryCallState) -> None:
    if state.attempt_number == 1 and state.outcome:
        log.warning("Trying again: %s", state.outcome.exception())


async def _answer(call: Callable[[], Awaitable[T]]) -> T:
    """Treats a runtime whose database is down as unreachable, so that the call is retried."""
    try:
        return await call()
    except Refusal as refusal:
        if refusal.code == "database":
            raise Unreachable(refusal.detail) from refusal
        raise

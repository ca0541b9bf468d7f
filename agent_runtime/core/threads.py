"""Work in a thread that its caller must not leave behind."""

import asyncio
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


async def to_the_end(work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """As `asyncio.to_thread`, but a cancellation waits for it, so no clean-up runs beside it."""
    running = asyncio.create_task(asyncio.to_thread(work, *arguments))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.gather(running, return_exceptions=True)
        raise

"""Keeps the checkouts small: an untouched one goes with its engine, and the rest have a cap."""

import asyncio
from datetime import datetime
from itertools import compress

import structlog
from sqlalchemy import Connection

from agent_runtime.conversations import store as conversations
from agent_runtime.core.schema import now
from agent_runtime.core.signals import notify
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.retention import idle
from agent_runtime.runs import store as runs
from agent_runtime.runs.events import RunAwaitsApproval, RunAwaitsInput, RunFinished
from agent_runtime.workspace.checkouts import COPY, DiskUse

log = structlog.get_logger()

_RESTED = "checkouts:rested"
# The reply goes out first. Measuring waits longer, so that one look serves a burst of runs.
_RELEASE_PAUSE_SECONDS, _MEASURE_PAUSE_SECONDS = 0.05, 1.0


def wake_checkout_cleanup(
    conn: Connection, runtime: Runtime, event: RunFinished | RunAwaitsApproval | RunAwaitsInput
) -> None:
    notify(conn, _RESTED)


async def release_untouched(runtime: Runtime) -> None:
    """Sleeps until a run comes to rest or an engine stops.

    It must keep up with a burst of questions, or each of them makes a new checkout.
    """
    checkouts = runtime.checkouts
    # When each was found worth keeping. That holds until it is opened again.
    kept: dict[str, datetime] = {}
    with runtime.db.signals.listen(_RESTED) as listener:
        runtime.engines.on_stop = listener.set
        await checkouts.release_leftover_copies()
        while True:
            keys, looked = set(checkouts.keys()), now()
            kept = {k: t for k, t in kept.items() if k in keys and not checkouts.opened_since(k, t)}
            cold = [key for key in keys - kept.keys() if not runtime.engines.is_warm(key)]
            touched = await asyncio.gather(*(_keep_or_release(runtime, key) for key in cold))
            kept |= dict.fromkeys(compress(cold, touched), looked)
            await listener.notified()
            await asyncio.sleep(_RELEASE_PAUSE_SECONDS)


async def _keep_or_release(runtime: Runtime, key: str) -> bool:
    """Whether it holds something worth keeping. One that is in use is left for a later look."""

    def is_cold() -> bool:
        return not (idle.held(runtime, key) or runtime.engines.is_warm(key))

    def look(conn: Connection) -> tuple[datetime | None, bool]:
        return idle.idle_since(conn, key), bool(runs.latest(conn, [key], 1, kind="code"))

    looked = now()
    at_rest, could_write = await runtime.db.read(look)
    if not (at_rest and is_cold()):
        return False
    if could_write and not await runtime.checkouts.is_untouched(key):
        return True
    if is_cold() and await _still_unused(runtime, key, looked):
        await runtime.checkouts.release(key)
    return False


async def keep_under_cap(runtime: Runtime) -> None:
    """Sleeps until a run comes to rest or a checkout changes hands."""
    with runtime.db.signals.listen(_RESTED) as listener:
        runtime.checkouts.on_change = listener.set
        while True:
            await asyncio.sleep(_MEASURE_PAUSE_SECONDS)
            listener.clear()
            await trim(runtime, runtime.config.retention.checkouts_gb * 2**30)
            await listener.notified()


async def trim(runtime: Runtime, most_bytes: float) -> None:
    """Removes the least recently used, until the rest fit or all of them are needed."""
    looked = now()
    found = await runtime.checkouts.disk_use(lambda key: idle.held(runtime, key))
    if (excess := sum(each.size for each in found) - most_bytes) <= 0:
        return
    for each in await runtime.db.read(_least_recently_used, found):
        if each.key is None:
            if not await runtime.checkouts.remove_spare(each.folder):
                continue
        elif await _still_unused(runtime, each.key, looked):
            await runtime.checkouts.release(each.key, reuse=False)
        else:
            continue
        log.info("checkout removed for space", conversation_id=each.key, bytes=each.size)
        if (excess := excess - each.size) <= 0:
            return


async def _still_unused(runtime: Runtime, key: str, since: datetime) -> bool:
    """Stops its engine. True holds only until the caller next waits."""
    opened_since = runtime.checkouts.opened_since
    return (
        not opened_since(key, since)
        and await idle.stop_engine_if_idle(runtime, key)
        and not opened_since(key, since)
    )


def _least_recently_used(conn: Connection, found: list[DiskUse]) -> list[DiskUse]:
    """Without those that are in use, or that hold a dead run's work."""
    used_at: dict[DiskUse, datetime] = {}
    for each in found:
        if each.key and each.key.startswith(COPY):
            continue
        if each.key is None or conversations.find(conn, each.key) is None:
            used_at[each] = each.changed_at
        elif since := idle.idle_since(conn, each.key):
            used_at[each] = since
    return sorted(used_at, key=used_at.__getitem__)

"""Limits disk use: releases unchanged checkouts when their engine stops, and caps the rest."""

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

_CLEANUP = "checkouts:rested"
# Releasing waits so that the reply goes out first; measuring, so that it covers a burst of runs.
_RELEASE_PAUSE_SECONDS, _MEASURE_PAUSE_SECONDS = 0.05, 1.0


def wake_checkout_cleanup(
    conn: Connection, runtime: Runtime, event: RunFinished | RunAwaitsApproval | RunAwaitsInput
) -> None:
    notify(conn, _CLEANUP)


async def release_untouched(runtime: Runtime) -> None:
    """Releases unchanged checkouts, whenever a run ends or parks, or an engine stops.

    It must keep up with a burst of chat runs, or each of them makes a new checkout.
    """
    checkouts = runtime.host.checkouts
    # When each checkout was found to have changes. It is skipped until it is opened again.
    kept: dict[str, datetime] = {}
    with runtime.db.signals.listen(_CLEANUP) as listener:
        runtime.host.engines.on_stop = listener.set
        await checkouts.release_leftover_copies()
        while True:
            await idle.remove_orphans(runtime, runtime.host.spares.take_former(), now())
            keys, checked_at = set(checkouts.keys()), now()
            kept = {k: t for k, t in kept.items() if k in keys and not checkouts.opened_since(k, t)}
            cold = [key for key in keys - kept.keys() if not runtime.host.engines.is_warm(key)]
            touched = await asyncio.gather(*(_keep_or_release(runtime, key) for key in cold))
            kept |= dict.fromkeys(compress(cold, touched), checked_at)
            await listener.notified()
            await asyncio.sleep(_RELEASE_PAUSE_SECONDS)


async def _keep_or_release(runtime: Runtime, key: str) -> bool:
    """Releases an idle, unchanged checkout. Returns True if it is idle but has changes."""

    def is_cold() -> bool:
        return not (idle.held(runtime, key) or runtime.host.engines.is_warm(key))

    def look(conn: Connection) -> tuple[datetime | None, bool]:
        found = conversations.find(conn, key)
        could_write = (found and found.part_of) or runs.latest(conn, [key], 1, kind="code")
        return idle.idle_since(conn, key), bool(could_write)

    checked_at = now()
    at_rest, could_write = await runtime.db.read(look)
    if not (at_rest and is_cold()):
        return False
    if could_write and not await runtime.host.checkouts.is_untouched(key):
        return True
    if is_cold() and await idle.stop_engine_if_unused(runtime, key, checked_at):
        await runtime.host.checkouts.release(key)
    return False


async def keep_under_cap(runtime: Runtime) -> None:
    """Trims to the cap, whenever a run ends or parks, or a checkout is taken or released."""
    with runtime.db.signals.listen(_CLEANUP) as listener:
        runtime.host.checkouts.on_change = listener.set
        while True:
            await asyncio.sleep(_MEASURE_PAUSE_SECONDS)
            listener.clear()
            await trim(runtime, runtime.config.retention.checkouts_gb * 2**30)
            await listener.notified()


async def trim(runtime: Runtime, max_bytes: float) -> None:
    """Removes the least recently used, until the rest fit or all of them are needed."""
    checked_at = now()
    found = await runtime.host.checkouts.disk_use(lambda key: idle.held(runtime, key))
    if (excess := sum(each.size for each in found) - max_bytes) <= 0:
        return
    for each in await runtime.db.read(_least_recently_used, found):
        if each.key is None:
            if not await runtime.host.checkouts.remove_spare(each.folder):
                continue
        elif await idle.stop_engine_if_unused(runtime, each.key, checked_at):
            await runtime.host.checkouts.release(each.key, reuse=False)
        else:
            continue
        log.info("checkout removed for space", conversation_id=each.key, bytes=each.size)
        if (excess := excess - each.size) <= 0:
            return


def _least_recently_used(conn: Connection, found: list[DiskUse]) -> list[DiskUse]:
    """Oldest first. Leaves out checkouts that are in use, or hold a crashed run's work."""
    used_at: dict[DiskUse, datetime] = {}
    for each in found:
        if each.key and each.key.startswith(COPY):
            continue
        if each.key is None or conversations.find(conn, each.key) is None:
            used_at[each] = each.changed_at
        elif since := idle.idle_since(conn, each.key):
            used_at[each] = since
    return sorted(used_at, key=used_at.__getitem__)

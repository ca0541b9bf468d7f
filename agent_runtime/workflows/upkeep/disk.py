"""Keeps the checkouts small: an untouched one goes with its engine, and the rest have a cap."""

import asyncio
from datetime import datetime

import structlog
from sqlalchemy import Connection

from agent_runtime.conversations import store as conversations
from agent_runtime.core.events import Event
from agent_runtime.core.schema import now
from agent_runtime.core.signals import ring
from agent_runtime.execution.runtime import Runtime
from agent_runtime.workflows.upkeep import idle
from agent_runtime.workspace.checkouts import COPY, DiskUse

log = structlog.get_logger()

_TOPIC = "checkouts"
_AT_REST = ("run.finished", "run.awaiting_approval", "run.awaiting_input")
# The reply goes out first, and one look serves a burst of runs.
_PAUSE_SECONDS = 0.5


def note_rest(conn: Connection, runtime: Runtime, event: Event) -> None:
    if event.type in _AT_REST:
        ring(conn, _TOPIC)


async def keep_small(runtime: Runtime) -> None:
    """Sleeps until a run comes to rest, an engine stops, or a checkout changes hands."""
    kept: dict[str, datetime] = {}
    with runtime.db.signals.listen(_TOPIC) as bell:
        runtime.engines.on_stop = runtime.checkouts.on_change = bell.set
        await runtime.checkouts.release_leftover_copies()
        while True:
            await asyncio.sleep(_PAUSE_SECONDS)
            bell.clear()
            kept = await release_untouched(runtime, kept)
            await trim(runtime, runtime.config.retention.checkouts_gb * 2**30)
            await bell.rung()


async def release_untouched(runtime: Runtime, kept: dict[str, datetime]) -> dict[str, datetime]:
    """`kept` says when each one was found worth keeping. That holds until it is opened again."""
    checkouts, still_kept = runtime.checkouts, {}

    def is_cold(key: str) -> bool:
        return not (idle.held(runtime, key) or runtime.engines.is_warm(key))

    for key in checkouts.keys():  # noqa: SIM118 (it is no mapping)
        if key in kept and not checkouts.opened_since(key, kept[key]):
            still_kept[key] = kept[key]
            continue
        looked = now()
        if not is_cold(key):
            continue
        at_rest = await runtime.db.read(idle.idle_since, key)
        if not (at_rest and is_cold(key)):
            continue
        if not await checkouts.is_untouched(key):
            still_kept[key] = looked
        elif is_cold(key) and await _still_unused(runtime, key, looked):
            await checkouts.release(key)
    return still_kept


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
        and await idle.vacated(runtime, key)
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

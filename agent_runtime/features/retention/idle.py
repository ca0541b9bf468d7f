"""Cleans up after idle conversations: first the checkout, later the session and old snapshots."""

import asyncio
from collections.abc import Collection
from datetime import datetime, timedelta
from functools import partial

import structlog
from sqlalchemy import Connection

from agent_runtime.conversations import snapshots
from agent_runtime.conversations import store as conversations
from agent_runtime.core.errors import SimdeongError
from agent_runtime.core.schema import new_id, now
from agent_runtime.core.storage import remove_tree
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.pull_requests import threads
from agent_runtime.features.schedules import store as schedules
from agent_runtime.runs import offers
from agent_runtime.runs import store as runs
from agent_runtime.runs.run import Run

log = structlog.get_logger()


def days(count: float) -> timedelta:
    """A retention period. It is capped at a century, so that date arithmetic cannot overflow."""
    return timedelta(days=1) * min(count, 36500)


async def release_checkouts(runtime: Runtime) -> None:
    """Releases idle checkouts, then sleeps until the next is due. No new one is due sooner."""
    period = days(runtime.config.retention.checkouts_hours / 24)
    await remove_orphans(runtime, await orphans(runtime), now() - period)
    seen: dict[str, datetime] = {}
    while True:
        # An orphan has no row to tell its age, so that counts from when it was first seen.
        seen = {key: seen.get(key, now()) for key in await orphans(runtime)}
        cutoff = now() - period
        await remove_orphans(runtime, [key for key in seen if seen[key] <= cutoff], cutoff)
        oldest = await _release_idle_before(runtime, cutoff)
        await asyncio.sleep(max((oldest + period - now()).total_seconds(), 1))


async def _release_idle_before(runtime: Runtime, cutoff: datetime) -> datetime:
    """Returns since when the oldest remaining one is idle. Snapshots keep the released files."""
    oldest = now()
    for key in runtime.host.checkouts.keys():  # noqa: SIM118 (it is no mapping)
        since = await runtime.db.read(idle_since, key)
        if since and since > cutoff:
            oldest = min(oldest, since)
        elif since and await stop_engine_if_idle(runtime, key):
            await runtime.host.checkouts.release(key)
    return oldest


async def orphans(runtime: Runtime) -> set[str]:
    """The ids that have a checkout or a folder but no conversation. They are unclaimed spares."""
    keys = {*runtime.host.checkouts.keys(), *_folders(runtime)}
    return await runtime.db.read(lambda conn: {k for k in keys if not conversations.find(conn, k)})


async def remove_orphans(runtime: Runtime, keys: Collection[str], cutoff: datetime) -> None:
    """A spare can be prepared again under its old id at any moment, and must then be kept."""
    for key in keys:
        taken = await runtime.db.read(conversations.find, key)
        if not taken and await stop_engine_if_unused(runtime, key, cutoff):
            await runtime.host.checkouts.release(key)
            if await stop_engine_if_unused(runtime, key, cutoff):
                await _remove_folder(runtime, key)


async def expire_conversations(runtime: Runtime, cutoff: datetime) -> None:
    """The conversation can go on afterwards, from its present files and with a fresh session."""
    awaited = await runtime.db.read(schedules.needed_conversations)
    awaited |= await runtime.db.read(threads.with_open_pulls, runtime.config)
    for key in set(_folders(runtime)) - awaited:
        if (dropped := await runtime.db.transact(_drop_snapshots, key, cutoff)) is None:
            continue
        project, trees = dropped
        try:
            if await stop_engine_if_idle(runtime, key):
                await _remove_folder(runtime, key)
            for tree in trees if project in runtime.repositories else ():
                if not held(runtime, key):
                    await runtime.repositories[project].forget(f"{key}/{tree}")
        except (SimdeongError, OSError) as error:
            log.warning("not all removed", conversation_id=key, cause=str(error))


def _folders(runtime: Runtime) -> list[str]:
    return [folder.name for folder in runtime.storage.conversations.glob("*")]


def held(runtime: Runtime, key: str) -> bool:
    has_job = any(
        key in (job.conversation.id, *(each.conversation_id for each in job.run.memo.parts))
        for job in runtime.jobs.values()
    )
    return has_job or runtime.warm_ups.holds(key)


async def stop_engine_if_idle(runtime: Runtime, key: str) -> bool:
    """Returns whether no job has the conversation. That can change at the caller's next `await`."""
    if not held(runtime, key):
        await runtime.host.engines.evict(key)
    return not held(runtime, key)


async def stop_engine_if_unused(runtime: Runtime, key: str, since: datetime) -> bool:
    """As `stop_engine_if_idle`, but False too if the checkout was opened after `since`."""
    reopened = partial(runtime.host.checkouts.opened_since, key, since)
    return not reopened() and await stop_engine_if_idle(runtime, key) and not reopened()


async def _remove_folder(runtime: Runtime, key: str) -> None:
    folder = runtime.storage.conversations / key
    if folder.exists():
        # Moved in one step, so that a run which starts now finds all of it or nothing.
        moved = folder.rename(runtime.storage.scratch / new_id("old"))
        await asyncio.to_thread(remove_tree, moved)


def idle_since(conn: Connection, key: str) -> datetime | None:
    """None for a spare, and while a run is queued or held: a crashed one has work to salvage."""
    conversation, unfinished = conversations.find(conn, key), runs.unfinished(conn, key)
    if conversation and conversation.part_of:
        return idle_since(conn, conversation.part_of)
    if conversation is None or not all(run.parked for run in unfinished):
        return None
    ended = runs.last_finished_at(conn, key)
    times = (conversation.active_at, ended, *(run.created_at for run in unfinished))
    return max(filter(None, times))


def _drop_snapshots(conn: Connection, key: str, cutoff: datetime) -> tuple[str, set[str]] | None:
    """Drops an expired conversation's snapshots, and returns its project and their trees."""
    since = idle_since(conn, key)
    if since is None or since > cutoff:
        return None
    conversation = conversations.get(conn, key)
    if runs.unfinished(conn, conversation.part_of or key):
        return None
    own = runs.find(conn, conversation_id=key)
    trees = snapshots.remove_except(conn, key, _needed(conn, key, own))
    for run in own:
        if run.diff and run.diff.tree in trees:
            runs.update(conn, run, diff=None)
    return conversation.project, trees


def _needed(conn: Connection, key: str, own: Collection[Run]) -> set[str]:
    """The trees to keep: its current files, what it landed, and its offers to other workers."""
    files = conversations.get(conn, key).files
    return {
        *([files.tree] if files else ()),
        *(run.diff.tree for run in own if run.diff and run.result and run.result.commit),
        *offers.trees(conn, [run.id for run in own]),
    }

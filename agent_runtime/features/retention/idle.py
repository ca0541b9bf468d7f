"""What an idle conversation gives up: first its checkout, then its threads and old snapshots."""

import asyncio
from collections.abc import Collection
from datetime import datetime
from functools import partial
from pathlib import Path

import structlog
from sqlalchemy import Connection

from agent_runtime.conversations import snapshots
from agent_runtime.conversations import store as conversations
from agent_runtime.core.errors import SimdeongError
from agent_runtime.core.schema import new_id, now
from agent_runtime.core.storage import remove_tree
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.retention import scheduled
from agent_runtime.runs import offers
from agent_runtime.runs import store as runs
from agent_runtime.runs.run import Run

log = structlog.get_logger()


async def release_checkouts(runtime: Runtime, cutoff: datetime) -> datetime:
    """Gives the time since which the next one has been idle. Their files are all in snapshots."""
    oldest = now()
    for key in runtime.checkouts.keys():  # noqa: SIM118 (it is no mapping)
        since = await runtime.db.read(idle_since, key)
        if since and since > cutoff:
            oldest = min(oldest, since)
        elif since and await stop_engine_if_idle(runtime, key):
            await runtime.checkouts.release(key)
    return oldest


async def orphans(runtime: Runtime) -> set[str]:
    """Spares: ids with a checkout or a folder, which no conversation has taken."""
    keys = {*runtime.checkouts.keys(), *_folders(runtime)}
    return await runtime.db.read(lambda conn: {k for k in keys if not conversations.find(conn, k)})


async def remove_orphans(runtime: Runtime, keys: Collection[str], cutoff: datetime) -> None:
    """A spare is furnished again under its old id, at any moment. It is then new, and stays."""

    async def unused(key: str) -> bool:
        renewed = partial(runtime.checkouts.opened_since, key, cutoff)
        return not renewed() and await stop_engine_if_idle(runtime, key) and not renewed()

    for key in keys:
        if not await runtime.db.read(conversations.find, key) and await unused(key):
            await runtime.checkouts.release(key)
            if await unused(key):
                await _remove_folder(runtime, key)


async def expire_conversations(runtime: Runtime, cutoff: datetime) -> None:
    """The conversation can go on afterwards, from its present files and with a fresh session."""
    awaited = await runtime.db.read(scheduled.conversation_ids)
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
    return any(job.conversation.id == key for job in runtime.jobs.values())


async def stop_engine_if_idle(runtime: Runtime, key: str) -> bool:
    """True holds only until the caller next waits: a job may take the conversation then."""
    if not held(runtime, key):
        await runtime.engines.evict(key)
    return not held(runtime, key)


async def _remove_folder(runtime: Runtime, key: str) -> None:
    folder = runtime.storage.conversations / key
    if folder.exists():
        # Moved in one step, so that a run which starts now finds all of it or nothing.
        moved: Path = folder.rename(runtime.storage.scratch / new_id("old"))
        await asyncio.to_thread(remove_tree, moved)


def idle_since(conn: Connection, key: str) -> datetime | None:
    """None for a spare, and while a run is queued or held: a dead one has work to salvage."""
    conversation, unfinished = conversations.find(conn, key), runs.unfinished(conn, key)
    if conversation is None or not all(run.parked for run in unfinished):
        return None
    ended = runs.last_finished_at(conn, key)
    times = (conversation.active_at, ended, *(run.created_at for run in unfinished))
    return max(filter(None, times))


def _drop_snapshots(conn: Connection, key: str, cutoff: datetime) -> tuple[str, set[str]] | None:
    """The project, and the trees that nothing needs any more. None unless it has expired."""
    since = idle_since(conn, key)
    if since is None or since > cutoff or runs.unfinished(conn, key):
        return None
    project = conversations.get(conn, key).project
    own = runs.find(conn, conversation_id=key)
    trees = snapshots.remove_except(conn, key, _needed(conn, key, own))
    for run in own:
        if run.diff and run.diff.tree in trees:
            runs.update(conn, run, diff=None)
    return project, trees


def _needed(conn: Connection, key: str, own: Collection[Run]) -> set[str]:
    """Its present files, landed or not, and what it landed or offered to another worker."""
    files = conversations.get(conn, key).files
    return {
        *([files.tree] if files else ()),
        *(run.diff.tree for run in own if run.diff and run.result and run.result.commit),
        *offers.trees(conn, [run.id for run in own]),
    }

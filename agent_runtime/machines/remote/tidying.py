"""Keeps a machine's disk within `[retention]`. All that it removes, the runtime can send again.

Only a session cannot be, and that goes when the runtime would remove its own.
"""

import asyncio
import time
from pathlib import Path

import structlog

from agent_runtime.core.errors import SimdeongError
from agent_runtime.core.schema import new_id
from agent_runtime.core.storage import remove_tree
from agent_runtime.machines.remote.served import Depot
from agent_runtime.workspace.checkouts import COPY, DiskUse

log = structlog.get_logger()

_EVERY_SECONDS = 60
_DAY = 86_400


async def keep_tidy(depot: Depot) -> None:
    while True:
        try:
            await tidy(depot)
        except (SimdeongError, OSError) as error:
            log.warning("not tidied", cause=str(error))
        await asyncio.sleep(_EVERY_SECONDS)


async def tidy(depot: Depot) -> None:
    host = depot.host
    await host.checkouts.release_leftover_copies()
    if not depot.configured:  # The limits are the runtime's, and come with its first work.
        return
    await _trim_checkouts(depot)
    await host.environments.cache.trim()
    days = host.config.retention.conversations_days
    for folder in _older(host.storage.conversations, days * _DAY):
        if not _in_use(depot, folder.name):
            moved = folder.rename(host.storage.scratch / new_id("old"))
            await asyncio.to_thread(remove_tree, moved)
    for blob in _older(host.storage.blobs, _DAY):
        blob.unlink()
    for mirror in list(depot.mirrors.values()):
        await mirror.forget_unless(lambda key: _in_use(depot, key) or host.checkouts.has(key))


async def _trim_checkouts(depot: Depot) -> None:
    checkouts, retention = depot.host.checkouts, depot.host.config.retention
    found = await checkouts.disk_use(lambda key: _in_use(depot, key))
    excess = sum(each.size for each in found) - retention.checkouts_gb * 2**30

    def last_used(each: DiskUse) -> float:
        folder = depot.host.storage.conversations / (each.key or "")
        visited = folder.stat().st_mtime if each.key and folder.exists() else 0
        return max(each.changed_at.timestamp(), visited)

    for each in sorted(found, key=last_used):
        if each.key is None:
            if excess > 0 and await checkouts.remove_spare(each.folder):
                excess -= each.size
        elif not (each.key.startswith(COPY) or _in_use(depot, each.key)):
            expired = time.time() - last_used(each) > retention.checkouts_hours * 3600
            if expired or excess > 0:
                await checkouts.release(each.key, reuse=excess <= 0)
                excess -= each.size


def _in_use(depot: Depot, key: str) -> bool:
    return depot.host.engines.is_warm(key) or any(key in each.keys for each in depot.in_use)


def _older(folder: Path, seconds: float) -> list[Path]:
    return [each for each in folder.glob("*") if time.time() - each.stat().st_mtime > seconds]

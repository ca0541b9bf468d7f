"""Old transcripts, events, deliveries and uploads."""

import asyncio
from datetime import datetime

from sqlalchemy import Connection

from agent_runtime.attachments import store as attachments
from agent_runtime.core import events, schema
from agent_runtime.deliveries import store as deliveries
from agent_runtime.deliveries.discord import DISCORD
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.retention import scheduled
from agent_runtime.runs import store as runs

# Each batch is a transaction of its own, so other writers never wait for long.
_BATCH = 500


async def remove_transcripts(runtime: Runtime, cutoff: datetime) -> None:
    unfinished = await runtime.db.read(runs.unfinished_ids)

    def remove() -> None:
        for path in runtime.storage.transcripts.glob("*.ndjson"):
            if path.stem not in unfinished and path.stat().st_mtime < cutoff.timestamp():
                path.unlink()

    await asyncio.to_thread(remove)


async def remove_events(runtime: Runtime, cutoff: datetime) -> None:
    while ids := await runtime.db.read(events.older_than, cutoff, runs.UNFINISHED_IDS, _BATCH):
        await runtime.db.transact(events.remove, ids)


async def remove_deliveries(runtime: Runtime, cutoff: datetime) -> None:
    """One that may be sent again stays, since it alone knows which message or page to edit."""
    found = await runtime.db.read(
        lambda conn: deliveries.settled_before(conn, cutoff, DISCORD, runs.unfinished_ids(conn))
    )
    for start in range(0, len(found), _BATCH):
        await runtime.db.transact(deliveries.remove_settled, DISCORD, found[start : start + _BATCH])


async def remove_uploads(runtime: Runtime, cutoff: datetime) -> None:
    """A run has its own record of each attachment, so an upload's row serves only new requests."""

    def forget(conn: Connection) -> set[str]:
        return attachments.remove_before(conn, cutoff, scheduled.attachment_ids(conn))

    if hashes := await runtime.db.transact(forget):
        for sha256 in await runtime.db.read(schema.unreferenced_blobs, hashes):
            runtime.storage.blob(sha256).unlink(missing_ok=True)

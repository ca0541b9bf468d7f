"""The daily sweep of old conversations, transcripts, events, deliveries and uploads."""

import asyncio
from datetime import datetime, timedelta

from sqlalchemy import Connection

from agent_runtime.attachments import store as attachments
from agent_runtime.core import events, schema
from agent_runtime.core.schema import now
from agent_runtime.deliveries import store as deliveries
from agent_runtime.deliveries.discord import DISCORD
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.retention import idle
from agent_runtime.features.schedules import store as schedules
from agent_runtime.runs import store as runs

# Each batch is a transaction of its own, so other writers never wait for long.
_BATCH = 500


async def serve(runtime: Runtime) -> None:
    """Sweeps once a day, or as often as the shortest period, so that an idle runtime stays idle."""
    kept = runtime.config.retention
    chores = {
        idle.expire_conversations: idle.days(kept.conversations_days),
        remove_transcripts: idle.days(kept.transcripts_days),
        remove_events: idle.days(kept.events_days),
        remove_deliveries: idle.days(kept.deliveries_days),
        remove_uploads: idle.days(kept.uploads_days),
    }
    while True:
        for chore, period in chores.items():
            await chore(runtime, now() - period)
        await asyncio.sleep(max(min(timedelta(days=1), *chores.values()).total_seconds(), 1))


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
    """Keeps deliveries that may be sent again, since they hold the id of the message to edit."""
    found = await runtime.db.read(
        lambda conn: deliveries.settled_before(conn, cutoff, DISCORD, runs.unfinished_ids(conn))
    )
    for start in range(0, len(found), _BATCH):
        await runtime.db.transact(deliveries.remove_settled, DISCORD, found[start : start + _BATCH])


async def remove_uploads(runtime: Runtime, cutoff: datetime) -> None:
    """A run has its own record of each attachment, so an upload's row serves only new requests."""

    def forget(conn: Connection) -> set[str]:
        return attachments.remove_before(conn, cutoff, schedules.needed_attachments(conn))

    if hashes := await runtime.db.transact(forget):
        for sha256 in await runtime.db.read(schema.unreferenced_blobs, hashes):
            runtime.storage.blob(sha256).unlink(missing_ok=True)

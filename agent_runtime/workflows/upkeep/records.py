"""Old transcripts, events, deliveries and uploads."""

import asyncio
import re
from datetime import datetime

from sqlalchemy import Connection, Select, Text, or_, select, type_coerce

from agent_runtime.attachments.store import attachments
from agent_runtime.core import events, schema
from agent_runtime.deliveries.discord import DISCORD
from agent_runtime.deliveries.store import deliveries
from agent_runtime.execution.runtime import Runtime
from agent_runtime.runs.store import runs
from agent_runtime.workflows.upkeep import scheduled

# Each batch is a transaction of its own, so other writers never wait for long.
_BATCH = 500
_UNFINISHED: Select[str] = select(runs.c.id).where(runs.c.state != "finished")


async def remove_transcripts(runtime: Runtime, cutoff: datetime) -> None:
    unfinished = await runtime.db.read(lambda conn: set(conn.scalars(_UNFINISHED)))

    def remove() -> None:
        for path in runtime.storage.transcripts.glob("*.ndjson"):
            if path.stem not in unfinished and path.stat().st_mtime < cutoff.timestamp():
                path.unlink()

    await asyncio.to_thread(remove)


async def remove_events(runtime: Runtime, cutoff: datetime) -> None:
    """The newest always stays. Without it, the database would count from 1 again."""
    log = events.events
    old = select(log.c.id).where(
        log.c.id < await runtime.db.read(events.latest),
        log.c.at < cutoff,
        or_(log.c.run_id.is_(None), log.c.run_id.not_in(_UNFINISHED)),
    )
    batch = old.order_by(log.c.id).limit(_BATCH)
    while ids := await runtime.db.read(lambda conn: conn.scalars(batch).all()):
        await runtime.db.transact(Connection.execute, log.delete().where(log.c.id.in_(ids)))


async def remove_deliveries(runtime: Runtime, cutoff: datetime) -> None:
    """One that may be sent again stays, since it alone knows which message or page to edit."""
    settled = (
        deliveries.c.due_at.is_(None),
        deliveries.c.created_at < cutoff,
        or_(deliveries.c.destination == DISCORD, deliveries.c.message_id.is_(None)),
    )

    def look(conn: Connection) -> list[int]:
        unfinished = set(conn.scalars(_UNFINISHED))
        rows = conn.execute(select(deliveries.c.seq, deliveries.c.payload).where(*settled))
        return [row.seq for row in rows if row.payload.get("run_id") not in unfinished]

    found = await runtime.db.read(look)
    for start in range(0, len(found), _BATCH):
        batch = deliveries.c.seq.in_(found[start : start + _BATCH])
        await runtime.db.transact(Connection.execute, deliveries.delete().where(batch, *settled))


async def remove_uploads(runtime: Runtime, cutoff: datetime) -> None:
    """A run has its own record of each attachment, so an upload's row serves only new requests."""

    def forget(conn: Connection) -> set[str]:
        awaited = attachments.c.id.in_(scheduled.attachment_ids(conn))
        old = (attachments.c.created_at < cutoff) & ~awaited
        hashes = set(conn.scalars(select(attachments.c.sha256).where(old)))
        conn.execute(attachments.delete().where(old))
        return hashes

    if hashes := await runtime.db.transact(forget):
        for sha256 in await runtime.db.read(_unmentioned, hashes):
            runtime.storage.blob(sha256).unlink(missing_ok=True)


def _unmentioned(conn: Connection, hashes: set[str]) -> set[str]:
    """Blobs are shared by content, so the same bytes may be an artifact or evidence as well."""
    left = set(hashes)
    for column in (each for table in schema.metadata.tables.values() for each in table.columns):
        text = type_coerce(column, Text)
        if column.name == "sha256":
            left -= set(conn.scalars(select(text)))
        elif isinstance(column.type, schema.Json):
            for value in conn.scalars(select(text).where(text.contains("sha256"))):
                left.difference_update(re.findall("[0-9a-f]{64}", value))
    return left

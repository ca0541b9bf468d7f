"""The entries that search looks through. Adding one is a single insert."""

import unicodedata
from collections.abc import Collection
from datetime import datetime
from typing import Literal

from sqlalchemy import Column, Connection, Index, select

from agent_runtime.core.schema import Id, Instant, Key, LongText, Record, Serial, Word, table
from agent_runtime.core.signals import notify

Kind = Literal["run", "decision", "pin", "summary"]

BLOCK = 63
"""Entries are indexed in blocks of this many: one for each bit of a positive 64-bit number."""
BLOCK_FULL = "memory"

entries = table(
    "memory_entries",
    Column("seq", Serial, primary_key=True),
    Column("id", Id, nullable=False),
    Column("kind", Word, nullable=False),
    Column("project", Word, nullable=False),
    Column("conversation_id", Id),
    Column("run_id", Id),
    Column("thread_id", Id),
    Column("outcome", Word),
    Column("title", Key, nullable=False),
    Column("text", LongText, nullable=False),
    Column("at", Instant, nullable=False),
    Index("memory_by_conversation", "conversation_id", "kind"),
)

_INSERT = entries.insert()


class About(Record):
    id: str
    """The id of the run, approval or pin."""
    kind: Kind
    project: str
    conversation_id: str | None = None
    run_id: str | None = None
    thread_id: str | None = None
    outcome: str | None = None
    title: str
    at: datetime


class Entry(About):
    text: str
    seq: int | None = None
    """Its place in the order in which entries were saved."""


def add(conn: Connection, entry: Entry) -> None:
    row = {**dict(entry), "text": unicodedata.normalize("NFC", entry.text)}
    del row["seq"]
    if conn.execute(_INSERT, row).lastrowid % BLOCK == 0:
        notify(conn, BLOCK_FULL)


def forget(conn: Connection, entry: Entry) -> None:
    """Blanks the entry. If it were deleted, SQLite could reuse its `seq`, which the index holds."""
    conn.execute(entries.update().filter_by(seq=entry.seq).values(title="", text=""))


def latest(
    conn: Connection,
    conversation_ids: Collection[str],
    kind: Kind,
    *,
    limit: int | None = None,
    after: int = 0,
) -> list[Entry]:
    """Newest first."""
    query = select(entries).where(
        entries.c.conversation_id.in_(conversation_ids),
        entries.c.kind == kind,
        entries.c.seq > after,
        entries.c.text != "",
    )
    rows = conn.execute(query.order_by(entries.c.seq.desc()).limit(limit))
    return [Entry.model_validate(row) for row in rows]

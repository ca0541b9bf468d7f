"""The ids of each conversation's Notion pages and row, and how far they are synced."""

from datetime import datetime

from sqlalchemy import BigInteger, Column, Connection, select

from agent_runtime.core.schema import Id, Instant, Record, table

states = table(
    "notion_copies",
    Column("conversation_id", Id, primary_key=True),
    Column("page_id", Id),
    Column("row_id", Id),
    Column("archive_id", Id),
    Column("archived_through", BigInteger, nullable=False),
    Column("synced_at", Instant),
)


class SyncState(Record):
    conversation_id: str
    page_id: str | None = None
    row_id: str | None = None
    archive_id: str | None = None
    archived_through: int = 0
    """The `seq` of the last search entry that is known to be on the archive page."""
    synced_at: datetime | None = None


def of(conn: Connection, conversation_id: str) -> SyncState:
    row = conn.execute(select(states).filter_by(conversation_id=conversation_id)).first()
    return SyncState.model_validate(row) if row else SyncState(conversation_id=conversation_id)


def save(conn: Connection, conversation_id: str, /, **changes: object) -> None:
    if not conn.execute(
        states.update().filter_by(conversation_id=conversation_id), changes
    ).rowcount:
        conn.execute(states.insert(), dict(SyncState(conversation_id=conversation_id)) | changes)

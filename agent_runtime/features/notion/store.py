"""Where in Notion each conversation's copy is, and how far it has got."""

from datetime import datetime

from sqlalchemy import BigInteger, Column, Connection, select

from agent_runtime.core.schema import Id, Instant, Record, table

copies = table(
    "notion_copies",
    Column("conversation_id", Id, primary_key=True),
    Column("page_id", Id),
    Column("row_id", Id),
    Column("archive_id", Id),
    Column("archived_through", BigInteger, nullable=False),
    Column("synced_at", Instant),
)


class Copy(Record):
    conversation_id: str
    page_id: str | None = None
    row_id: str | None = None
    archive_id: str | None = None
    archived_through: int = 0
    """The `seq` of the last memory entry that is known to be in that archive."""
    synced_at: datetime | None = None


def of(conn: Connection, conversation_id: str) -> Copy:
    row = conn.execute(select(copies).filter_by(conversation_id=conversation_id)).first()
    return Copy.model_validate(row) if row else Copy(conversation_id=conversation_id)


def save(conn: Connection, conversation_id: str, /, **changes: object) -> None:
    if not conn.execute(
        copies.update().filter_by(conversation_id=conversation_id), changes
    ).rowcount:
        conn.execute(copies.insert(), dict(Copy(conversation_id=conversation_id)) | changes)

"""What the folders that own tables build them from."""

import secrets
from datetime import UTC, datetime

from sqlalchemy import Column, Integer, MetaData, Table
from sqlalchemy.schema import SchemaItem

from approval_store.columns import TABLE_OPTIONS, Id, Instant, Json, Key, LongText, Serial, Word
from approval_store.records import Record

__all__ = ["Id", "Instant", "Json", "Key", "LongText", "Record", "Serial", "Word"]

metadata = MetaData()


def table(name: str, *items: SchemaItem) -> Table:
    return Table(name, metadata, *items, **TABLE_OPTIONS)


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(10)}"


def now() -> datetime:
    return datetime.now(UTC)


# One row. A writer on MySQL locks it first; see `Database`.
write_lock = table("write_lock", Column("id", Integer, primary_key=True, autoincrement=False))

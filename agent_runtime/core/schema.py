"""Column types and helpers for the stores that declare tables."""

import re
import secrets
from datetime import UTC, datetime

from pydantic import WithJsonSchema
from sqlalchemy import Column, Connection, Integer, MetaData, Table, Text, select, type_coerce
from sqlalchemy.schema import SchemaItem

from approval_store.columns import TABLE_OPTIONS, Id, Instant, Json, Key, LongText, Serial, Word
from approval_store.records import Record

__all__ = ["Id", "Instant", "Json", "Key", "LongText", "Record", "Serial", "Word"]

metadata = MetaData()


def table(name: str, *items: SchemaItem) -> Table:
    return Table(name, metadata, *items, **TABLE_OPTIONS)


def one_of(values: str) -> WithJsonSchema:
    """For a string whose values depend on the features. `api/openapi.py` fills them in by name."""
    return WithJsonSchema({"type": "string", "enum": [f"<{values}>"]})


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(10)}"


def now() -> datetime:
    return datetime.now(UTC)


# One row. A writer on MySQL locks it first; see `Database`.
write_lock = table("write_lock", Column("id", Integer, primary_key=True, autoincrement=False))


def unreferenced_blobs(conn: Connection, hashes: set[str]) -> set[str]:
    """The hashes that no row refers to. An upload's blob may also be an artifact or evidence."""
    left = set(hashes)
    for column in (each for table in metadata.tables.values() for each in table.columns):
        text = type_coerce(column, Text)
        if column.name == "sha256":
            left -= set(conn.scalars(select(text)))
        elif isinstance(column.type, Json):
            for value in conn.scalars(select(text).where(text.contains("sha256"))):
                left.difference_update(re.findall("[0-9a-f]{64}", value))
    return left

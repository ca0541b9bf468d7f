"""Where a database differs from the tables that this release declares."""

from collections.abc import Iterator, Sequence
from typing import Any

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import Connection, MetaData, inspect


def differences(conn: Connection, declared: Sequence[MetaData]) -> list[str]:
    context = MigrationContext.configure(conn, opts={"compare_type": True})
    # Alembic takes a list here, though its annotation names one.
    steps = compare_metadata(context, list(declared))  # type: ignore[arg-type]
    flat = [each for step in steps for each in (step if isinstance(step, list) else [step])]
    return [*map(_described, flat), *_beyond_alembic(conn, declared)]


def _described(step: tuple[Any, ...]) -> str:
    action, what = step[0].split("_", 1)
    if action == "modify":
        return f"{step[2]}.{step[3]}: {what} is {step[-2]}, not {step[-1]}"
    subject = step[-1]
    name = f"{step[2]}.{subject.name}" if what == "column" else subject.name or subject.table.name
    return f"{what} {name} is {'missing' if action == 'add' else 'unknown'}"


def _beyond_alembic(conn: Connection, declared: Sequence[MetaData]) -> Iterator[str]:
    inspector = inspect(conn)
    present = inspector.get_table_names()
    for table in (t for each in declared for t in each.tables.values() if t.name in present):
        key = inspector.get_pk_constraint(table.name)["constrained_columns"]
        if key != table.primary_key.columns.keys():
            yield f"{table.name}: the primary key is ({', '.join(key)})"
        if conn.dialect.name != "sqlite":
            collation = inspector.get_table_options(table.name).get("mysql_collate")
            if collation != table.kwargs.get("mysql_collate"):
                yield f"{table.name}: the collation is {collation}"

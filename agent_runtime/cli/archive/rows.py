"""Tables as JSON lines: the columns' names, then one list for each row.

Values are copied as stored, which is the same on SQLite and MySQL. The columns are read from the
database, so its schema may be older than this release's.
"""

import json
from collections.abc import Mapping
from itertools import islice
from zipfile import ZipFile

from sqlalchemy import Connection, TableClause, column, inspect, select, table

from agent_runtime.cli.tables import DECLARED
from agent_runtime.core import migrate
from agent_runtime.core.errors import Invalid

_BATCH = 200


def dump(conn: Connection, archive: ZipFile) -> tuple[str, dict[str, int]]:
    """The schema's revision and each table's count, all as of one moment."""
    if conn.dialect.name != "sqlite":
        conn.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        conn.exec_driver_sql("START TRANSACTION WITH CONSISTENT SNAPSHOT")
    if (revision := migrate.revision(conn)) is None:
        raise Invalid("The database is empty, so there is nothing to back up.")
    declared = {name for each in DECLARED for name in each.tables}
    counts = dict.fromkeys(sorted(declared & set(inspect(conn).get_table_names())), 0)
    for name in counts:
        columns = [each["name"] for each in inspect(conn).get_columns(name)]
        query = select(_plain(name, columns)).execution_options(yield_per=_BATCH)
        with archive.open(f"tables/{name}.ndjson", "w", force_zip64=True) as lines:
            lines.write(_line(columns))
            for row in conn.execute(query):
                lines.write(_line(list(row)))
                counts[name] += 1
    return revision, counts


def load(conn: Connection, archive: ZipFile, counts: Mapping[str, int]) -> None:
    for name, expected in counts.items():
        with archive.open(f"tables/{name}.ndjson") as lines:
            columns = json.loads(lines.readline())
            target = _plain(name, columns)
            conn.execute(target.delete())  # A migration may have inserted initial rows.
            while batch := list(islice(lines, _BATCH)):
                rows = [dict(zip(columns, json.loads(line), strict=True)) for line in batch]
                conn.execute(target.insert(), rows)
                expected -= len(rows)
        if expected:
            raise ValueError(f"{name} does not have the rows that the manifest counts")


def drop_all(conn: Connection) -> None:
    for name in inspect(conn).get_table_names():
        conn.exec_driver_sql(f"DROP TABLE {conn.dialect.identifier_preparer.quote(name)}")
    conn.commit()


def _plain(name: str, columns: list[str]) -> TableClause:
    return table(name, *map(column, columns))


def _line(values: list[object] | list[str]) -> bytes:
    return json.dumps(values, ensure_ascii=False).encode() + b"\n"

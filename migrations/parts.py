"""What revisions are written with. Like them, it must never change what it makes."""

import logging
from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql
from sqlalchemy.schema import SchemaItem

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
LONG_TEXT = sa.Text().with_variant(mysql.LONGTEXT(), "mysql")

_NO_RIGHT_TO_TRIGGERS = (1142, 1227, 1419)


# MySQL commits each of these by itself, so a migration that was cut short must be able to repeat.
def create_table(name: str, *items: SchemaItem) -> None:
    if not sa.inspect(op.get_bind()).has_table(name):
        op.create_table(name, *items, mysql_charset="utf8mb4", mysql_collate="utf8mb4_bin")


def add_column(table: str, column: sa.Column[Any]) -> None:
    if all(each["name"] != column.name for each in sa.inspect(op.get_bind()).get_columns(table)):
        op.add_column(table, column)


def create_index(name: str, table: str, *columns: str) -> None:
    if not sa.inspect(op.get_bind()).has_index(table, name):
        op.create_index(name, table, columns)


def make_append_only(table: str) -> None:
    refusal = f"'{table} is append-only'"
    body = (
        f"BEGIN SELECT RAISE(ABORT, {refusal}); END"
        if op.get_bind().dialect.name == "sqlite"
        else f"SIGNAL SQLSTATE '23000' SET MYSQL_ERRNO = 1062, MESSAGE_TEXT = {refusal}"
    )
    for change in ("update", "delete"):
        try:
            op.execute(f"DROP TRIGGER IF EXISTS {table}_no_{change}")
            op.execute(
                f"CREATE TRIGGER {table}_no_{change} BEFORE {change} ON {table} FOR EACH ROW {body}"
            )
        except sa.exc.OperationalError as error:
            if error.orig is None or error.orig.args[0] not in _NO_RIGHT_TO_TRIGGERS:
                raise
            logging.getLogger(__name__).warning(
                "This account may not create triggers, so nothing stops a %s of %s.", change, table
            )

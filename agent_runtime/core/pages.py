"""Paging by cursor, newest first."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from operator import attrgetter
from typing import Any, Generic, TypeVar

from pydantic import BaseModel
from sqlalchemy import ColumnElement, Connection, Row, Select, Table, bindparam, func, select

T = TypeVar("T")


class Page(BaseModel, Generic[T]):
    items: list[T]
    next_cursor: str | None = None


@dataclass(frozen=True)
class Window:
    cursor: int | None = None
    limit: int = 50


def page(
    conn: Connection,
    table: Table,
    window: Window,
    build: Callable[[Sequence[Row[Any]]], list[T]],
    /,
    *where: ColumnElement[bool],
    **equal: object,
) -> Page[T]:
    """One page of a table that has a `seq`. See `scan` for the filters in `equal`."""
    before = () if window.cursor is None else (table.c.seq < window.cursor,)
    rows = scan(conn, table, equal, (*where, *before), window.limit + 1, newest_first=True)
    shown = rows[: window.limit]
    return Page(
        items=build(shown), next_cursor=str(shown[-1].seq) if rows[window.limit :] else None
    )


def scan(
    conn: Connection,
    table: Table,
    equal: Mapping[str, object],
    where: Sequence[ColumnElement[bool]],
    limit: int,
    *,
    newest_first: bool = False,
) -> list[Row[Any]]:
    """The first rows by primary key, in a time that does not grow with the table.

    A filter in `equal` is a value, a list of values, or None for no filter. Put the most selective
    first. That filter and `project` are queried one value at a time, since an index on the two has
    each such slice in order. With a single query, a database would sort all of a caller's rows.
    """
    given = {name: v if isinstance(v, list) else [v] for name, v in equal.items() if v is not None}
    narrowest = [name for name in given if name != "project"][:1]
    sliced = {name: given.pop(name) for name in (*narrowest, "project") if name in given}
    query = _slice_of(table, tuple(sliced), tuple(given), newest_first)
    query = query.where(*where) if where else query
    slices = (dict(zip(sliced, values, strict=True)) for values in product(*sliced.values()))
    rows = [row for one in slices for row in conn.execute(query, {**one, **given, "limit": limit})]
    (key,) = table.primary_key.columns
    return sorted(rows, key=attrgetter(key.name), reverse=newest_first)[:limit]


@cache
def _slice_of(
    table: Table, sliced: tuple[str, ...], others: tuple[str, ...], newest_first: bool
) -> Select[*tuple[Any, ...]]:
    """Building a query takes ten times as long as running it, so each shape is built once."""
    (key,) = table.primary_key.columns
    query = select(table).order_by(key.desc() if newest_first else key).limit(bindparam("limit"))
    for name in sliced:
        # A slice may be that of NULL, as for audit entries that belong to no project.
        query = query.where(table.c[name].is_not_distinct_from(bindparam(name)))
    for name in others:
        # `coalesce` keeps the other filters' indexes out of the plan.
        query = query.where(func.coalesce(table.c[name], "").in_(bindparam(name, expanding=True)))
    for index in table.indexes:
        if tuple(index.columns.keys()) == sliced:
            # Otherwise MariaDB reads the slice from its end, and not from the cursor.
            query = query.with_hint(table, f"FORCE INDEX ({index.name})", "mysql")
    return query


def count_by_project(conn: Connection, table: Table, where: ColumnElement[bool]) -> dict[str, int]:
    query = select(table.c.project, func.count()).where(where).group_by(table.c.project)
    return dict(conn.execute(query).all())


M = TypeVar("M", bound=BaseModel)


def each(model: type[M]) -> Callable[[Sequence[Row[Any]]], list[M]]:
    return lambda rows: [model.model_validate(row) for row in rows]

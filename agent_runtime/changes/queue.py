"""The landing queue's rows: each project's approved changes, in the order in which they land."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Boolean, Column, Connection, Index, Integer, select

from agent_runtime.core.schema import Id, Json, Record, Serial, Word, table
from agent_runtime.core.signals import notify
from agent_runtime.runs import store as runs
from agent_runtime.runs.results import Check
from agent_runtime.runs.run import Run

LARGEST_BATCH = 16

landing_queue = table(
    "landing_queue",
    Column("seq", Serial, primary_key=True),
    Column("run_id", Id, nullable=False, unique=True),
    Column("project", Word, nullable=False),
    Column("batch", Integer, nullable=False),
    Column("pushing", Boolean, nullable=False),
    Column("checked", Json),
    Index("landing_queue_by_project", "project"),
)


class Checked(Record):
    """The checks of a tree that the branch may move to."""

    tree: str
    checks: tuple[Check, ...]
    """Each names its worker."""
    changes: int
    """How many changes the tree holds."""


class Entry(Record):
    run_id: str
    batch: int = LARGEST_BATCH
    """How many changes to try together when this one is first. Halved after a failure."""
    pushing: bool = False
    """Its commit may be on the remote already, so it is too late to withdraw it."""
    checked: Checked | None = None


def topic(project: str) -> str:
    return f"landing:{project}"


def entries(conn: Connection, project: str) -> list[Entry]:
    query = select(landing_queue).filter_by(project=project).order_by(landing_queue.c.seq)
    return [Entry.model_validate(row) for row in conn.execute(query)]


def entry_of(conn: Connection, run_id: str) -> Entry | None:
    row = conn.execute(select(landing_queue).filter_by(run_id=run_id)).first()
    return Entry.model_validate(row) if row else None


def join(conn: Connection, run: Run) -> None:
    """A run that a crash interrupted keeps its place."""
    if entry_of(conn, run.id) is None:
        row = {**dict(Entry(run_id=run.id)), "project": run.project}
        conn.execute(landing_queue.insert(), row)
        _renumber(conn, run.project)


def leave(conn: Connection, run: Run) -> None:
    if conn.execute(landing_queue.delete().filter_by(run_id=run.id)).rowcount:
        _renumber(conn, run.project)


def withdraw(conn: Connection, run: Run) -> bool:
    """Returns whether the run was in the queue, and has left it in time."""
    entry = entry_of(conn, run.id)
    if in_time := entry is not None and not entry.pushing:
        leave(conn, run)
    return in_time


def split(conn: Connection, run_ids: Sequence[str]) -> None:
    """Makes two batches of one that failed."""
    middle = len(run_ids) // 2
    for half in (run_ids[:middle], run_ids[middle:]):
        for place, run_id in enumerate(half):
            update(conn, [run_id], batch=len(half) - place)


def update(conn: Connection, run_ids: Sequence[str], /, **fields: Any) -> None:
    conn.execute(landing_queue.update().where(landing_queue.c.run_id.in_(run_ids)), fields)


def _renumber(conn: Connection, project: str) -> None:
    for place, entry in enumerate(entries(conn, project), 1):
        if (run := runs.get(conn, entry.run_id)).queue_place != place:
            runs.update(conn, run, queue_place=place)
    notify(conn, topic(project))

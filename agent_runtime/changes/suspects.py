"""Suspected secrets that blocked a change, and the waivers that approvers gave for them."""

from collections.abc import Sequence

from sqlalchemy import Column, Connection, Index, select

from agent_runtime.core.errors import NotFound
from agent_runtime.core.schema import Id, Json, Record, Word, new_id, table
from agent_runtime.core.sentences import say
from agent_runtime.runs.approval_details import Waiver
from agent_runtime.runs.results import SuspectedSecret
from agent_runtime.runs.run import Run
from agent_runtime.workspace.guard import Suspect

suspects = table(
    "suspects",
    Column("id", Id, primary_key=True),
    Column("project", Word, nullable=False),
    Column("run_id", Id, nullable=False),
    Column("fingerprint", Word, nullable=False),
    Column("shown", Json, nullable=False),
    Column("waiver", Json),
    Index("suspects_by_project", "project"),
)


class StoredSuspect(Record):
    project: str
    run_id: str
    fingerprint: str
    """A hash of the path and the value. It is never shown, since a weak value could be guessed."""
    shown: SuspectedSecret
    waiver: Waiver | None


def add(conn: Connection, run: Run, found: Sequence[Suspect]) -> list[StoredSuspect]:
    where = {"project": run.project, "run_id": run.id, "waiver": None}
    rows = [
        {**where, "id": (key := new_id("sus")), "fingerprint": each.fingerprint}
        | {"shown": SuspectedSecret(id=key, **each.model_dump(exclude={"fingerprint"}))}
        for each in found
    ]
    conn.execute(suspects.insert(), rows)
    return [StoredSuspect.model_validate(row) for row in rows]


def get(conn: Connection, suspect_id: str) -> StoredSuspect:
    if (row := conn.execute(select(suspects).filter_by(id=suspect_id)).first()) is None:
        raise NotFound(say("refusal.no_such.suspect"))
    return StoredSuspect.model_validate(row)


def waive(conn: Connection, waiver: Waiver) -> None:
    conn.execute(suspects.update().filter_by(id=waiver.id), {"waiver": waiver})


def not_waived(conn: Connection, run: Run) -> tuple[SuspectedSecret, ...]:
    waived = waivers(conn, run.project) if run.report.suspects else {}
    return tuple(s for s in run.report.suspects if get(conn, s.id).fingerprint not in waived)


def waivers(conn: Connection, project: str) -> dict[str, Waiver]:
    """The project's waivers, by fingerprint."""
    query = select(suspects.c.fingerprint, suspects.c.waiver).filter_by(project=project)
    rows = conn.execute(query.where(suspects.c.waiver.is_not(None)))
    return {fingerprint: Waiver.model_validate(waiver) for fingerprint, waiver in rows}

"""Counts of runs, for the status route and for metrics."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import BigInteger, Connection, func, select, type_coerce

from agent_runtime.core.schema import Record
from agent_runtime.runs.run import UNFINISHED, State
from agent_runtime.runs.store import runs


class Unfinished(Record):
    project: str
    state: State
    count: int
    oldest: datetime


class Finished(Record):
    project: str
    kind: str
    outcome: str
    count: int
    seconds: float
    """The sum of their times from request to result."""


def unfinished(conn: Connection, projects: Sequence[str]) -> list[Unfinished]:
    by = (runs.c.project, runs.c.state)
    query = select(*by, func.count(), func.min(runs.c.created_at)).group_by(*by)
    rows = conn.execute(query.where(runs.c.state.in_(UNFINISHED), runs.c.project.in_(projects)))
    return [
        Unfinished(project=project, state=state, count=count, oldest=oldest)
        for project, state, count, oldest in rows
    ]


def finished(conn: Connection, projects: Sequence[str]) -> list[Finished]:
    took = type_coerce(runs.c.finished_at, BigInteger) - runs.c.created_at
    by = (
        runs.c.project,
        runs.c.kind,
        func.json_extract(runs.c.result, "$.outcome").label("outcome"),
    )
    query = (
        select(*by, func.count(), func.sum(type_coerce(took, BigInteger)))
        .where(runs.c.state == "finished", runs.c.project.in_(projects))
        .group_by(*by)
    )
    return [
        Finished(
            project=project,
            kind=kind,
            outcome=str(outcome).strip('"'),  # MySQL keeps JSON's quotes.
            count=count,
            seconds=float(microseconds) / 1e6,
        )
        for project, kind, outcome, count, microseconds in conn.execute(query)
    ]

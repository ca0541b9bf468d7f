"""What runs are filtered by, in narrow rows. A run's own row has these inside its JSON."""

from typing import Literal, NamedTuple

from sqlalchemy import BigInteger, Column, Connection, Index

from agent_runtime.core.schema import Key, Word, table
from agent_runtime.runs.run import Run

Facet = Literal["outcome", "requester", "worker"]

run_labels = table(
    "run_labels",
    Column("run_seq", BigInteger, primary_key=True, autoincrement=False),
    Column("facet", Word, primary_key=True),
    Column("value", Key, primary_key=True),
    Column("project", Word, nullable=False),
    Index("run_labels_by_value", "facet", "project", "value", "run_seq"),
)

_INSERT = run_labels.insert()


class Label(NamedTuple):
    facet: Facet
    value: str


def of(run: Run) -> set[Label]:
    """A joint change has each of its workers. A run that landed has `succeeded` too."""
    parts = run.memo.parts if run.kind == "code" else ()
    workers = filter(None, (run.worker, *(part.worker for part in parts)))
    found = {Label("requester", run.requester.id), *(Label("worker", each) for each in workers)}
    if result := run.result:
        found.add(Label("outcome", result.outcome))
        if result.outcome == "succeeded" and result.commit:
            found.add(Label("outcome", "landed"))
    return found


def add(conn: Connection, seq: int, run: Run) -> None:
    rows = [{"run_seq": seq, "project": run.project, **label._asdict()} for label in of(run)]
    conn.execute(_INSERT, rows)


def replace(conn: Connection, seq: int, run: Run) -> None:
    conn.execute(run_labels.delete().filter_by(run_seq=seq))
    add(conn, seq, run)

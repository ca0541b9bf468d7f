"""Lists of runs by state, outcome, worker and person, for the API and the project's page."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import ColumnElement, Connection, bindparam, func, select, true

from agent_runtime.core.pages import Page, Window, each, page
from agent_runtime.runs import labels
from agent_runtime.runs.labels import Facet, Label, run_labels
from agent_runtime.runs.results import Outcome
from agent_runtime.runs.run import UNFINISHED, Run, State
from agent_runtime.runs.store import runs
from approval_store import Person

OutcomeFilter = Literal["landed", Outcome]
"""`landed` is the part of `succeeded` that made a commit."""

_ASKED_FOR = runs.c.kind != "handoff"
_NEXT_VALUE = (
    select(run_labels.c.value, run_labels.c.run_seq)
    .filter_by(facet=bindparam("facet"), project=bindparam("project"))
    .order_by(run_labels.c.value.desc(), run_labels.c.run_seq.desc())
    .limit(1)
    .with_hint(run_labels, "FORCE INDEX (run_labels_by_value)", "mysql")
)


@dataclass(frozen=True, kw_only=True)
class RunFilter:
    """A run must meet all that is given. Session hand-offs are left out, unless `kind` asks."""

    conversation_ids: list[str] | None = None
    parent_id: str | None = None
    state: State | None = None
    kind: str | None = None
    outcome: OutcomeFilter | None = None
    requester: str | None = None
    worker: str | None = None

    @property
    def labels(self) -> list[Label]:
        given: dict[Facet, str | None]
        given = {"outcome": self.outcome, "requester": self.requester, "worker": self.worker}
        return [Label(facet, value) for facet, value in given.items() if value is not None]

    @property
    def columns(self) -> dict[str, list[str]]:
        """The most selective first."""
        given = {"parent_id": self.parent_id, "state": self.state, "kind": self.kind}
        family = {} if self.conversation_ids is None else {"conversation_id": self.conversation_ids}
        return family | {name: [value] for name, value in given.items() if value is not None}

    def admits(self, run: Run) -> bool:
        in_columns = all(getattr(run, name) in values for name, values in self.columns.items())
        shown = run.kind != "handoff" or self.kind is not None
        return shown and in_columns and labels.of(run).issuperset(self.labels)


def listed(conn: Connection, window: Window, projects: list[str], wanted: RunFilter) -> Page[Run]:
    """Newest first."""
    few = wanted.conversation_ids is not None or wanted.parent_id or wanted.state in UNFINISHED
    if few or not wanted.labels:
        where = [_shown(wanted), *(_has(runs.c.seq, label) for label in wanted.labels)]
        return page(conn, runs, window, each(Run), *where, **wanted.columns, project=projects)
    seqs = [seq for project in projects for seq in _labelled(conn, window, project, wanted)]
    newest = sorted(seqs, reverse=True)[: window.limit + 1]
    return page(conn, runs, window, each(Run), runs.c.seq.in_(newest))


def among(conn: Connection, run_ids: Collection[str], wanted: RunFilter) -> set[str]:
    """Those of the ids whose runs meet the filter."""
    where = [*_in_row(wanted), *(_has(runs.c.seq, label) for label in wanted.labels)]
    return set(conn.scalars(select(runs.c.id).where(runs.c.id.in_(run_ids), *where)))


def ids_starting(conn: Connection, project: str, prefix: str, limit: int) -> list[str]:
    # A range uses the index of ids on both databases, which LIKE does not. An id is ASCII.
    begins = runs.c.id.between(prefix, f"{prefix}~")
    query = select(runs.c.id).where(begins, _unindexed("project") == project).limit(limit)
    return list(conn.scalars(query))


def unfinished(conn: Connection, project: str) -> list[Run]:
    """Oldest first."""
    here = runs.c.state.in_(UNFINISHED), _unindexed("project") == project
    rows = conn.execute(select(runs).where(*here, _ASKED_FOR)).all()
    return [Run.model_validate(row) for row in sorted(rows, key=lambda row: row.seq)]


def workers(conn: Connection, project: str) -> list[str]:
    """All that have had a run, also those that have left the config."""
    return [name for name, _ in _values(conn, project, "worker")]


def requesters(conn: Connection, project: str) -> list[Person]:
    """Each under the name that they had in their newest run."""
    newest = [seq for _, seq in _values(conn, project, "requester")]
    people = conn.scalars(select(runs.c.requester).where(runs.c.seq.in_(newest)))
    return [Person.model_validate(person) for person in people]


def _labelled(conn: Connection, window: Window, project: str, wanted: RunFilter) -> Sequence[int]:
    """Walks back along the first label's index, and looks the rest of the filter up by key."""
    first, *others = wanted.labels
    seq = run_labels.c.run_seq
    row = select(runs.c.seq).where(runs.c.seq == seq, *_in_row(wanted)).scalar_subquery()
    query = (
        select(seq)
        .filter_by(project=project, **first._asdict())
        .where(*(_has(seq, label) for label in others), row.is_not(None))
        .where(true() if window.cursor is None else seq < window.cursor)
        .order_by(seq.desc())
        .limit(window.limit + 1)
        .with_hint(run_labels, "FORCE INDEX (run_labels_by_value)", "mysql")
    )
    return conn.scalars(query).all()


def _has(seq: ColumnElement[int], label: Label) -> ColumnElement[bool]:
    # MariaDB would turn an EXISTS into a join, and might read all runs that have the label.
    other = run_labels.alias()
    found = select(other.c.run_seq).filter_by(run_seq=seq, **label._asdict())
    return found.scalar_subquery().is_not(None)


def _in_row(wanted: RunFilter) -> list[ColumnElement[bool]]:
    equal = (_unindexed(name).in_(values) for name, values in wanted.columns.items())
    return [_shown(wanted), *equal]


def _shown(wanted: RunFilter) -> ColumnElement[bool]:
    return true() if wanted.kind else _ASKED_FOR


def _unindexed(name: str) -> ColumnElement[str]:
    """Keeps the column's index out of the plan, where it may hold most of the table."""
    return func.coalesce(runs.c[name], "")


def _values(conn: Connection, project: str, facet: Facet) -> Iterator[tuple[str, int]]:
    """Each value with its newest run. It jumps from value to value, where GROUP BY reads all."""
    query = _NEXT_VALUE
    while row := conn.execute(query, {"facet": facet, "project": project}).first():
        yield row.value, row.run_seq
        query = _NEXT_VALUE.where(run_labels.c.value < row.value)

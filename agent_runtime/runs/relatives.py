"""The runs that one change passed through, just before and after a given run.

A run's page links to these, so whoever may read one of them may read the others. Runs that only
started each other, such as a lead and its tasks, are separate work, and are no relatives.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal, NamedTuple, get_args

from sqlalchemy import Connection, select, type_coerce

from agent_runtime.core.schema import LongText, Record
from agent_runtime.runs import idempotency, store
from agent_runtime.runs.run import Run
from agent_runtime.runs.store import runs

Continued = Literal[
    "resume", "override", "reopen", "land_in_scope", "request_paths", "repair", "reassign", "waive"
]
"""The names under which `idempotency` knows the run that took up an ended one."""
Tie = Continued | Literal["supersede", "revert"]

# Only a conversation's recent runs can still be taken up, and a page is drawn again and again.
_NEARBY = 50


class Relative(Record):
    run: Run
    tie: Tie
    later: bool
    """Whether it came after the given run."""


class _Nearby(NamedTuple):
    id: str
    kind: str
    finished_at: datetime | None
    superseded: bool


def of(conn: Connection, run: Run) -> list[Relative]:
    """Earlier ones first."""
    earlier, later = _nearby(conn, run, later=False), _nearby(conn, run, later=True)
    ties: dict[tuple[str, str], Tie] = {}
    for ended, successor in _superseded([*earlier, *later]):
        ties[ended, successor] = "supersede"
    ended_ids = {run.id, run.parent_id or run.id, *(each.id for each in earlier)}
    keys = [(tie, each) for tie in get_args(Continued) for each in ended_ids]
    for (tie, ended), successor in idempotency.made_for_each(conn, keys).items():
        ties[ended, successor] = tie
    for each in (run, *(store.find(conn, parent_id=run.id) if run.report.commit else ())):
        if reverted := each.options.get("reverts"):
            ties[reverted, each.id] = "revert"

    before = {ended: tie for (ended, successor), tie in ties.items() if successor == run.id}
    after = {successor: tie for (ended, successor), tie in ties.items() if ended == run.id}
    found = before | after
    return [
        Relative(run=each, tie=found[each.id], later=each.id in after)
        for each in (store.with_ids(conn, found) if found else ())
    ]


def _nearby(conn: Connection, run: Run, *, later: bool) -> list[_Nearby]:
    """Oldest first. The later ones begin with the run itself."""
    seq = runs.c.seq
    own = select(seq).filter_by(id=run.id).scalar_subquery()
    # Quotes inside a JSON string are escaped, so no summary can imitate the key.
    superseded = type_coerce(runs.c.result, LongText).contains('"outcome":"superseded"')
    query = (
        select(runs.c.id, runs.c.kind, runs.c.finished_at, superseded)
        .filter_by(conversation_id=run.conversation_id, project=run.project)
        .where(seq >= own if later else seq < own)
        .order_by(seq if later else seq.desc())
    )
    found = [_Nearby(*row) for row in conn.execute(query.limit(_NEARBY))]
    return found if later else found[::-1]


def _superseded(line: list[_Nearby]) -> Iterator[tuple[str, str]]:
    """Each gave way to the next run of its kind, but not to a reply that had left it waiting."""
    for index, ended in enumerate(line):
        if ended.superseded and (at := ended.finished_at):
            for each in line[index + 1 :]:
                if each.kind == ended.kind and not (each.finished_at and each.finished_at < at):
                    yield ended.id, each.id
                    break

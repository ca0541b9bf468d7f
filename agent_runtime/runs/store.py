"""A run's row, and its transitions. Each is a conditional update with an event."""

from collections.abc import Collection
from datetime import datetime
from itertools import takewhile
from typing import Any

from sqlalchemy import (
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Index,
    Integer,
    bindparam,
    func,
    literal,
    select,
    type_coerce,
)

from agent_runtime.core import events
from agent_runtime.core.errors import Conflict, NotFound
from agent_runtime.core.pages import Page, Window, each, page, scan
from agent_runtime.core.schema import Id, Instant, Json, LongText, Serial, Word, table
from agent_runtime.core.sentences import say
from agent_runtime.core.signals import notify
from agent_runtime.runs import labels
from agent_runtime.runs.events import ON_ENTERING, RunCreated, RunEvent, RunProgressed
from agent_runtime.runs.results import Outcome
from agent_runtime.runs.run import DEADLINES, LAND, UNFINISHED, Run

QUEUE = "queue"
"""The topic that is notified whenever a run may have become ready to start."""

runs = table(
    "runs",
    Column("seq", Serial, primary_key=True),
    Column("id", Id, nullable=False, unique=True),
    Column("conversation_id", Id, nullable=False),
    Column("parent_id", Id),
    Column("project", Word, nullable=False),
    Column("kind", Word, nullable=False),
    Column("worker", Word),
    Column("state", Word, nullable=False),
    Column("prompt", LongText, nullable=False),
    Column("unmasked_prompt", LongText),
    Column("attachments", Json, nullable=False),
    Column("options", Json, nullable=False),
    Column("requester", Json, nullable=False),
    Column("roles", Json, nullable=False),
    Column("scope", Json),
    Column("place", Json),
    Column("step", Word, nullable=False),
    Column("held", Boolean, nullable=False),
    Column("supersedes", Boolean, nullable=False),
    Column("memo", Json, nullable=False),
    Column("diff", Json),
    Column("progress", Json, nullable=False),
    Column("report", Json, nullable=False),
    Column("result", Json),
    Column("created_at", Instant, nullable=False),
    Column("finished_at", Instant),
    Column("queue_place", Integer),
    Column("not_before", Instant),
    Index("runs_by_state", "state", "project"),
    Index("runs_by_conversation", "conversation_id", "project"),
    Index("runs_in_line", "conversation_id", "state"),
    Index("runs_by_kind", "kind", "project"),
    Index("runs_by_worker", "worker", "project"),
    Index("runs_by_project", "project"),
    Index("runs_by_held", "held"),
    Index("runs_by_parent", "parent_id", "project"),
)

_INSERT = runs.insert()
_BY_ID = select(runs).where(runs.c.id == bindparam("id"))
_SEQ = _BY_ID.with_only_columns(runs.c.seq)
_UNFINISHED = (
    select(runs)
    .where(
        runs.c.conversation_id == bindparam("id"),
        runs.c.state.in_([literal(state) for state in UNFINISHED]),
    )
    .order_by(runs.c.seq)
)
_OWN = runs.alias()
_SUCCESSOR = _UNFINISHED.with_only_columns(runs.c.id).where(
    runs.c.supersedes,
    runs.c.seq > select(_OWN.c.seq).where(_OWN.c.id == bindparam("run")).scalar_subquery(),
)
# Quotes inside a JSON string are escaped, so no summary can imitate the key.
_ENDED = select(runs.c.id).where(
    runs.c.conversation_id == bindparam("id"),
    type_coerce(runs.c.result, LongText).contains(bindparam("mark")),
)
_COUNT_QUEUED = select(func.count()).select_from(runs).filter_by(state="queued")
_DELAYED = select(runs).where(runs.c.not_before.is_not(None)).filter_by(state="queued")
_PROGRESS = ("progress", "queue_place", "not_before")
UNFINISHED_IDS = select(runs.c.id).where(runs.c.state != "finished")
_UPDATE = runs.update().where(runs.c.id == bindparam("run"), runs.c.state == bindparam("was"))


def topic(run_id: str) -> str:
    return f"run:{run_id}"


def add(conn: Connection, run: Run) -> None:
    labels.add(conn, conn.execute(_INSERT, dict(run)).lastrowid, run)
    _announce(conn, RunCreated(run))


def get(conn: Connection, run_id: str) -> Run:
    if (row := conn.execute(_BY_ID, {"id": run_id}).first()) is None:
        raise NotFound(say("refusal.no_such.run"))
    return Run.model_validate(row)


def find(conn: Connection, /, *where: ColumnElement[bool], **equal: object) -> list[Run]:
    query = select(runs).where(*where).filter_by(**equal).order_by(runs.c.seq)
    return [Run.model_validate(row) for row in conn.execute(query)]


def unfinished(conn: Connection, conversation_id: str) -> list[Run]:
    return [Run.model_validate(row) for row in conn.execute(_UNFINISHED, {"id": conversation_id})]


def unfinished_by_state(conn: Connection, conversation_ids: Collection[str]) -> list[Run]:
    """The unfinished runs except hand-offs: running first, then waiting for people, then queued."""
    order = ("running", "awaiting_approval", "awaiting_input", "queued")
    here = runs.c.conversation_id.in_(conversation_ids)
    found = find(conn, here, runs.c.state.in_(order), runs.c.kind != "handoff")
    return sorted(found, key=lambda run: order.index(run.state))


def landed(conn: Connection, window: Window, /, **equal: object) -> Page[Run]:
    """The runs whose result has a commit, newest first."""
    return page(conn, runs, window, each(Run), _has_commit(""), **equal, kind="code")


def with_commit(conn: Connection, projects: list[str], prefix: str, **equal: object) -> list[Run]:
    return find(conn, _has_commit(prefix), runs.c.project.in_(projects), kind="code", **equal)


def _has_commit(prefix: str) -> ColumnElement[bool]:
    # Quotes inside a JSON string are escaped, so no summary can imitate the key. A sentence can
    # have a field of that name, but none that is null.
    result = type_coerce(runs.c.result, LongText)
    named = result.contains(f'"commit":"{prefix}', autoescape=True)
    return named & ~result.contains('"commit":null')


def has_successor(conn: Connection, run: Run) -> bool:
    """Whether a person's newer request waits behind this one."""
    return conn.execute(_SUCCESSOR, {"id": run.conversation_id, "run": run.id}).first() is not None


def any_ended(conn: Connection, conversation_id: str, outcome: Outcome) -> bool:
    wanted = {"id": conversation_id, "mark": f'"outcome":"{outcome}"'}
    return conn.execute(_ENDED, wanted).first() is not None


def card_before(conn: Connection, run: Run, steps: Collection[str] = (LAND,)) -> Run | None:
    """The conversation's earlier run that has a card, or is approved and has not gone on yet."""
    earlier = takewhile(lambda each: each.id != run.id, unfinished(conn, run.conversation_id))
    return next((each for each in earlier if each.step in steps and not each.held), None)


def latest(
    conn: Connection, conversation_ids: Collection[str], limit: int, /, **equal: object
) -> list[Run]:
    """Newest first."""
    wanted = {"conversation_id": list(conversation_ids), **equal}
    rows = scan(conn, runs, wanted, (), limit, newest_first=True)
    return [Run.model_validate(row) for row in rows]


def finished_since(conn: Connection, conversation_id: str, since: datetime) -> list[Run]:
    return find(conn, runs.c.finished_at >= since, conversation_id=conversation_id)


def last_finished_at(conn: Connection, conversation_id: str) -> datetime | None:
    query = select(func.max(runs.c.finished_at)).filter_by(conversation_id=conversation_id)
    latest: datetime | None = conn.scalar(query)
    return latest


def with_ids(conn: Connection, run_ids: Collection[str]) -> list[Run]:
    return find(conn, runs.c.id.in_(run_ids))


def delayed(conn: Connection) -> list[Run]:
    return [Run.model_validate(row) for row in conn.execute(_DELAYED)]


def count_queued(conn: Connection) -> int:
    return conn.execute(_COUNT_QUEUED).scalar_one()


def unfinished_ids(conn: Connection) -> set[str]:
    return set(conn.scalars(UNFINISHED_IDS))


def unlanded(conn: Connection, run: Run) -> list[Run]:
    """The conversation's chat and code runs since it last landed, oldest first, then this one."""
    seq = runs.c.seq
    before = seq < select(seq).filter_by(id=run.id).scalar_subquery()
    here = {"conversation_id": run.conversation_id, "project": run.project}
    newest_first = select(runs).where(before).filter_by(**here).order_by(seq.desc())
    since: list[Run] = []
    with conn.execute(newest_first) as rows:
        for earlier in (Run.model_validate(row) for row in rows if row.kind in ("chat", "code")):
            # An earlier push of this same diff, whose pull request failed, is not a landing.
            if earlier.report.commit and earlier.diff != run.diff and (at := earlier.finished_at):
                # Replies to its card are newer than it, but were over before it landed.
                since = [each for each in since if not each.finished_at or each.finished_at > at]
                break
            since.append(earlier)
    return [*reversed(since), run]


def update(conn: Connection, run: Run, /, **changes: Any) -> Run:
    """Changes the run, provided that it is still in the state in which the caller saw it."""
    if not conn.execute(_UPDATE, {"run": run.id, "was": run.state, **changes}).rowcount:
        raise Conflict(say("refusal.run_moved_on", state=run.state))
    changed = run.model_copy(update=changes)
    if labels.of(changed) != labels.of(run):
        labels.replace(conn, conn.execute(_SEQ, {"id": run.id}).scalar_one(), changed)
    if changed.state != run.state:
        _announce(conn, ON_ENTERING[changed.state](changed))
    elif any(getattr(changed, shown) != getattr(run, shown) for shown in _PROGRESS):
        _announce(conn, RunProgressed(changed))
    return changed


def _announce(conn: Connection, event: RunEvent) -> None:
    notify(conn, topic(event.run.id))
    if not event.run.held or event.run.state == "awaiting_input":
        notify(conn, QUEUE)
    if event.run.not_before:
        notify(conn, DEADLINES)
    events.append(conn, event)

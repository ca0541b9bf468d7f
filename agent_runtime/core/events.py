"""The event log. Every change of state appends to it, in the same transaction."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any

from pydantic import BeforeValidator
from sqlalchemy import Column, Connection, Index, Select, func, or_, select

from agent_runtime.core.pages import scan
from agent_runtime.core.schema import Id, Instant, Json, Record, Serial, Word, now, table
from agent_runtime.core.signals import notify

TOPIC = "events"

events = table(
    "events",
    Column("id", Serial, primary_key=True),
    Column("at", Instant, nullable=False),
    Column("type", Word, nullable=False),
    Column("project", Word, nullable=False),
    Column("conversation_id", Id),
    Column("run_id", Id),
    Column("data", Json, nullable=False),
    Index("events_by_run", "run_id", "project"),
    Index("events_by_conversation", "conversation_id", "project"),
    Index("events_by_project", "project"),
)

_APPEND = events.insert()


class Event(Record):
    id: Annotated[str, BeforeValidator(str)]
    at: datetime
    type: str
    project: str
    conversation_id: str | None
    run_id: str | None
    data: dict[str, Any]


@dataclass(frozen=True)
class LogEntry:
    """What the log keeps of an event, beside its type and time."""

    project: str
    conversation_id: str | None = None
    run_id: str | None = None
    data: Mapping[str, Any] = field(default_factory=dict)


class DomainEvent:
    """What reactions receive. Each subclass carries the changed records, in their new state."""

    type: str
    """Its name in the log, the API and webhooks."""
    logged: Event
    """Set by `append`, before any reaction is called."""

    @abstractmethod
    def entry(self) -> LogEntry: ...


Reaction = Callable[[Connection, DomainEvent], None]
"""Runs inside the event's transaction, so its writes commit with the event."""


def append(conn: Connection, event: DomainEvent) -> None:
    row = {"at": now(), "type": event.type, **vars(event.entry())}
    event.logged = Event.model_validate({**row, "id": conn.execute(_APPEND, row).lastrowid})
    notify(conn, TOPIC)
    for react in conn.info.get("reactions", ()):
        react(conn, event)


def latest(conn: Connection) -> int:
    return conn.scalar(select(func.max(events.c.id))) or 0


def after(
    conn: Connection,
    cursor: int,
    projects: Collection[str],
    only: Mapping[str, str | None],
    limit: int = 200,
) -> tuple[list[Event], int]:
    """The next events of these projects, and the cursor to go on from."""
    rows = scan(conn, events, {**only, "project": list(projects)}, [events.c.id > cursor], limit)
    found = [Event.model_validate(row) for row in rows]
    # Past the last match, the cursor jumps over other projects' events, so none is scanned twice.
    return found, int(found[-1].id) if len(found) == limit else max(cursor, latest(conn))


def of_run(conn: Connection, run_id: str, *, without: Collection[str]) -> list[Event]:
    query = select(events).filter_by(run_id=run_id).where(events.c.type.not_in(without))
    return [Event.model_validate(row) for row in conn.execute(query.order_by(events.c.id))]


def of_conversation(conn: Connection, conversation_id: str, type: str) -> list[Event]:
    query = select(events).filter_by(conversation_id=conversation_id, type=type)
    return [Event.model_validate(row) for row in conn.execute(query.order_by(events.c.id))]


def older_than(conn: Connection, cutoff: datetime, kept_runs: Select[str], limit: int) -> list[int]:
    """The ids of old events, except the newest: without it, ids would restart at 1."""
    old = select(events.c.id).where(
        events.c.id < latest(conn),
        events.c.at < cutoff,
        or_(events.c.run_id.is_(None), events.c.run_id.not_in(kept_runs)),
    )
    return list(conn.scalars(old.order_by(events.c.id).limit(limit)))


def remove(conn: Connection, ids: list[int]) -> None:
    conn.execute(events.delete().where(events.c.id.in_(ids)))

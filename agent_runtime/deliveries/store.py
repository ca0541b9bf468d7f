"""One queue for every destination.

A delivery stands for one target, such as a Discord message or a Notion page; `slot` is its key.
Queueing it again raises its revision, so a burst of changes becomes one send of the latest state.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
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
    or_,
    select,
)

from agent_runtime.core.database import Database
from agent_runtime.core.errors import NotFound
from agent_runtime.core.pages import count_by_project
from agent_runtime.core.schema import (
    Id,
    Instant,
    Json,
    Key,
    LongText,
    Record,
    Serial,
    Word,
    new_id,
    now,
    table,
)
from agent_runtime.core.signals import notify

LEASE = timedelta(seconds=60)
STUCK_AFTER = 5
"""Failures in a row after which `/status` and `doctor` show a delivery."""

deliveries = table(
    "deliveries",
    Column("seq", Serial, primary_key=True),
    Column("id", Id, nullable=False, unique=True),
    Column("slot", Key, nullable=False, unique=True),
    Column("destination", Word, nullable=False),
    Column("project", Word, nullable=False),
    Column("kind", Word, nullable=False),
    Column("address", Json, nullable=False),
    Column("payload", Json, nullable=False),
    Column("revision", Integer, nullable=False),
    # NULL once there is nothing more to send, or once it has failed permanently.
    Column("due_at", Instant),
    Column("leased", Boolean, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("message_id", Key),
    Column("error", LongText),
    Column("created_at", Instant, nullable=False),
    Index("deliveries_by_due", "destination", "due_at"),
    Index("deliveries_by_attempts", "attempts"),
)

_BY_ID = select(deliveries).where(deliveries.c.id == bindparam("id"))
_BY_SLOT = select(deliveries).where(deliveries.c.slot == bindparam("slot"))
_INSERT = deliveries.insert()
_UPDATE = deliveries.update().where(deliveries.c.id == bindparam("delivery"))
_DELETE = deliveries.delete().where(deliveries.c.id == bindparam("delivery"))
_FOR = deliveries.c.destination == bindparam("destination")
_NEXT = select(func.min(deliveries.c.due_at)).where(_FOR, deliveries.c.due_at.is_not(None))
_DUE = (
    select(deliveries)
    .where(_FOR, deliveries.c.due_at <= bindparam("now"))
    .order_by(deliveries.c.due_at, deliveries.c.seq)
    .limit(50)
)


class Delivery(Record):
    id: str
    destination: str
    project: str
    kind: str
    address: dict[str, Any]
    payload: dict[str, Any]
    revision: int
    attempts: int
    """Tries since the last acknowledgement. Above 1, an earlier one may have got through."""
    message_id: str | None
    """The destination's id for the message or page that the first send created."""
    error: str | None
    created_at: datetime


def topic(destination: str) -> str:
    return f"deliveries:{destination}"


def enqueue(
    conn: Connection,
    destination: str,
    slot: str,
    *,
    project: str,
    kind: str,
    address: Mapping[str, Any],
    payload: Mapping[str, Any],
    delay: float = 0,
) -> None:
    """Queues a delivery, or updates the one with this `slot`. `delay` applies to a new one only."""
    notify(conn, topic(destination))
    slot = f"{destination}:{slot}"
    if (row := conn.execute(_BY_SLOT, {"slot": slot}).first()) is None:
        names = {"id": new_id("dlv"), "slot": slot, "destination": destination, "project": project}
        content = {"kind": kind, "address": address, "payload": payload, "revision": 1}
        state = {"leased": False, "attempts": 0, "created_at": now()}
        due = {"due_at": now() + timedelta(seconds=delay)}
        conn.execute(_INSERT, names | content | state | due)
    else:
        _update(
            conn, row.id, payload=payload, revision=row.revision + 1, due_at=row.due_at or now()
        )


def revise(conn: Connection, destination: str, slot: str) -> None:
    """Has the delivery with this `slot` sent again as it is, if there is one."""
    if row := conn.execute(_BY_SLOT, {"slot": f"{destination}:{slot}"}).first():
        notify(conn, topic(destination))
        _update(conn, row.id, revision=row.revision + 1, due_at=row.due_at or now())


def payload_of(conn: Connection, destination: str, slot: str) -> dict[str, Any] | None:
    """None if there is no delivery with this `slot`, or retention has removed it."""
    row = conn.execute(_BY_SLOT, {"slot": f"{destination}:{slot}"}).first()
    return dict(row.payload) if row else None


def withdraw(conn: Connection, destination: str, slot: str) -> bool:
    """Deletes a delivery that no sender has taken yet. Returns False if one has."""
    row = conn.execute(_BY_SLOT, {"slot": f"{destination}:{slot}"}).first()
    if row and (row.attempts or row.message_id):
        return False
    if row:
        conn.execute(_DELETE, {"delivery": row.id})
    return True


async def take(db: Database, destination: str, wait: float | None = None) -> list[Delivery]:
    """Leases the deliveries that are due, waiting up to `wait` seconds for one.

    One that is queued during the wait is leased by the commit that queues it.
    """
    deadline = None if wait is None else now() + timedelta(seconds=wait)
    over = False

    def lease(conn: Connection) -> tuple[list[Delivery] | None, datetime | None]:
        """Gives a list once. A commit can call this after `take` has returned: it leases none."""
        nonlocal over
        if over:
            return None, None
        taken, due = _lease(conn, destination)
        over = bool(taken or (deadline and (deadline <= now() or db.signals.closed)))
        return taken if over else None, due

    name = topic(destination)
    with db.signals.listen(name) as listener, db.before_commit(name, lease) as commits:
        while True:
            taken, due = await (db.transact(lease) if commits.outcomes.empty() else commits.next())
            if taken is not None:
                return taken
            if commits.outcomes.empty():
                wake = min(filter(None, (due, deadline)), default=None)
                await listener.notified((wake - now()).total_seconds() if wake else None)


def release(conn: Connection, destination: str, ids: Sequence[str] | None = None) -> None:
    """Frees these leases, or all of them, because whoever held them is gone."""
    notify(conn, topic(destination))
    which = deliveries.c.due_at.is_not(None) if ids is None else deliveries.c.id.in_(ids)
    held = deliveries.update().where(which)
    held = held.filter_by(destination=destination, leased=True)
    conn.execute(held.values(leased=False, due_at=deliveries.c.created_at))


def acknowledge(conn: Connection, delivery_id: str, revision: int, message_id: str | None) -> None:
    delivery = get(conn, delivery_id)
    if behind := revision < delivery.revision:
        notify(conn, topic(delivery.destination))
    sent = {"message_id": message_id or delivery.message_id, "attempts": 0, "error": None}
    _update(conn, delivery_id, leased=False, due_at=now() if behind else None, **sent)


def fail(
    conn: Connection, delivery_id: str, error: str, *, permanent: bool = False, after: float = 0
) -> None:
    """Schedules a retry with back-off, no sooner than `after` seconds, unless `permanent`."""
    delivery = get(conn, delivery_id)
    pause = max(after, min(0.5 * 2 ** min(delivery.attempts, 20), 900))
    _update(
        conn,
        delivery_id,
        leased=False,
        error=error,
        attempts=max(delivery.attempts, STUCK_AFTER if permanent else 0),
        due_at=None if permanent else now() + timedelta(seconds=pause),
    )
    notify(conn, topic(delivery.destination))


def get(conn: Connection, delivery_id: str) -> Delivery:
    if (row := conn.execute(_BY_ID, {"id": delivery_id}).first()) is None:
        raise NotFound("There is no such delivery.")
    return Delivery.model_validate(row)


def stuck(conn: Connection, projects: list[str]) -> list[Delivery]:
    query = select(deliveries).where(
        deliveries.c.attempts >= STUCK_AFTER, deliveries.c.project.in_(projects)
    )
    return [Delivery.model_validate(row) for row in conn.execute(query.limit(50))]


def count_owed(conn: Connection) -> dict[str, int]:
    return count_by_project(conn, deliveries, deliveries.c.due_at.is_not(None))


def count_stuck(conn: Connection) -> dict[str, int]:
    return count_by_project(conn, deliveries, deliveries.c.attempts >= STUCK_AFTER)


def settled_before(
    conn: Connection, cutoff: datetime, destination: str, kept_runs: set[str]
) -> list[int]:
    """Old finished deliveries. Outside `destination`, those with a `message_id` are not listed."""
    rows = conn.execute(
        select(deliveries.c.seq, deliveries.c.payload).where(
            _settled(destination), deliveries.c.created_at < cutoff
        )
    )
    return [row.seq for row in rows if row.payload.get("run_id") not in kept_runs]


def remove_settled(conn: Connection, destination: str, seqs: list[int]) -> None:
    conn.execute(deliveries.delete().where(deliveries.c.seq.in_(seqs), _settled(destination)))


def _settled(destination: str) -> ColumnElement[bool]:
    forgettable = or_(deliveries.c.destination == destination, deliveries.c.message_id.is_(None))
    return deliveries.c.due_at.is_(None) & forgettable


def _lease(conn: Connection, destination: str) -> tuple[list[Delivery], datetime | None]:
    """Leases the due deliveries. With none, writes nothing and returns when the next is due."""
    if not (rows := conn.execute(_DUE, {"destination": destination, "now": now()}).all()):
        return [], conn.scalar(_NEXT, {"destination": destination})
    for row in rows:
        _update(conn, row.id, leased=True, attempts=row.attempts + 1, due_at=now() + LEASE)
    return [
        Delivery.model_validate({**row._asdict(), "attempts": row.attempts + 1})
        for row in sorted(rows, key=lambda row: row.seq)
    ], None


def _update(conn: Connection, delivery_id: str, **changes: Any) -> None:
    conn.execute(_UPDATE, {"delivery": delivery_id, **changes})

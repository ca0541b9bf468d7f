"""The tables. The entries are authoritative; `investigations` is for look-up and lists."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any

from sqlalchemy import Column, Connection, Index, Integer, UniqueConstraint, select

from agent_runtime.core import events
from agent_runtime.core.errors import NotFound
from agent_runtime.core.events import DomainEvent
from agent_runtime.core.schema import Id, Instant, Json, Key, Record, Serial, Word, now, table
from agent_runtime.core.sentences import say
from agent_runtime.core.signals import notify
from agent_runtime.features.investigations.case import Case
from agent_runtime.features.investigations.documents import KINDS, Document, Entry, Piece, State

investigations = table(
    "investigations",
    Column("seq", Serial, primary_key=True),
    Column("id", Id, nullable=False, unique=True),
    Column("project", Word, nullable=False),
    Column("conversation_id", Id, nullable=False, unique=True),
    Column("title", Key, nullable=False),
    Column("state", Word, nullable=False),
    Column("run_id", Id),
    Column("updated_at", Instant, nullable=False),
    Index("investigations_by_project", "project", "seq"),
)

# Append-only: triggers refuse updates and deletes.
entries = table(
    "investigation_entries",
    Column("seq", Serial, primary_key=True),
    Column("investigation_id", Id, nullable=False),
    Column("number", Integer, nullable=False),
    Column("entry", Json, nullable=False),
    Column("documents", Json, nullable=False),
    UniqueConstraint("investigation_id", "number", name="investigation_entries_in_order"),
)

drafts = table(
    "investigation_drafts",
    Column("seq", Serial, primary_key=True),
    Column("investigation_id", Id, nullable=False),
    Column("batch", Id, nullable=False),
    Column("piece", Json, nullable=False),
    Index("investigation_drafts_by_investigation", "investigation_id", "seq"),
)


class Investigation(Record):
    id: str
    project: str
    conversation_id: str
    title: str
    state: State
    run_id: str | None = None
    """The agent's latest turn."""
    updated_at: datetime


class Drafted(Piece):
    id: str
    """Names it until it is submitted."""
    batch: str
    """Shared by the pieces of one message, which are discarded together."""

    def piece(self) -> Piece:
        return Piece(**self.model_dump(exclude={"id", "batch"}))


@dataclass
class InvestigationAdvanced(DomainEvent):
    """Its type is `investigation.` and the action of the case's last entry."""

    investigation: Investigation
    case: Case

    def __post_init__(self) -> None:
        self.type = f"investigation.{self.case.audit[-1].action}"

    def entry(self) -> events.LogEntry:
        about = self.investigation
        data = {"investigation_id": about.id, "state": self.case.state}
        return events.LogEntry(about.project, about.conversation_id, data=data)


def topic(investigation_id: str) -> str:
    return f"investigation:{investigation_id}"


def add(conn: Connection, investigation: Investigation) -> None:
    conn.execute(investigations.insert(), dict(investigation))


def find(conn: Connection, **equal: str) -> Investigation | None:
    row = conn.execute(select(investigations).filter_by(**equal)).first()
    return Investigation.model_validate(row) if row else None


def get(conn: Connection, /, **equal: str) -> Investigation:
    if (found := find(conn, **equal)) is None:
        raise NotFound(say("refusal.no_such.investigation"))
    return found


def update(conn: Connection, investigation_id: str, **changes: Any) -> None:
    conn.execute(investigations.update().filter_by(id=investigation_id).values(**changes))
    notify(conn, topic(investigation_id))


def load(conn: Connection, investigation_id: str) -> Case:
    query = select(entries).filter_by(investigation_id=investigation_id).order_by(entries.c.number)
    rows = conn.execute(query).all()
    return Case(
        tuple(Entry.model_validate(row.entry) for row in rows),
        tuple(_document(each) for row in rows for each in row.documents),
    )


def append(conn: Connection, investigation: Investigation, case: Case, count: int = 1) -> None:
    """Saves the case's last `count` entries, and appends an event for the last one."""
    documents = {each.id: each for each in case.documents}
    rows = [
        {
            "investigation_id": investigation.id,
            "number": entry.number,
            "entry": entry,
            "documents": [documents[each] for each in entry.documents],
        }
        for entry in case.audit[-count:]
    ]
    conn.execute(entries.insert(), rows)
    update(conn, investigation.id, state=case.state, updated_at=now())
    events.append(conn, InvestigationAdvanced(investigation, case))


def draft(conn: Connection, investigation_id: str) -> list[Drafted]:
    return list(_draft_by_row(conn, investigation_id).values())


def replace_drafted(conn: Connection, investigation_id: str, drafted: Drafted) -> None:
    for seq, each in _draft_by_row(conn, investigation_id).items():
        if each.id == drafted.id:
            conn.execute(drafts.update().filter_by(seq=seq), {"piece": drafted.piece()})


def _draft_by_row(conn: Connection, investigation_id: str) -> dict[int, Drafted]:
    query = select(drafts).filter_by(investigation_id=investigation_id).order_by(drafts.c.seq)
    return {
        row.seq: Drafted(id=f"{batch}-{number}", batch=batch, **row.piece)
        for batch, rows in groupby(conn.execute(query), lambda row: row.batch)
        for number, row in enumerate(rows, 1)
    }


def add_to_draft(
    conn: Connection, investigation_id: str, batch: str, pieces: Sequence[Piece]
) -> None:
    for piece in pieces:
        row = {"investigation_id": investigation_id, "batch": batch, "piece": piece}
        conn.execute(drafts.insert(), row)


def drop_draft(conn: Connection, investigation_id: str, **equal: str) -> bool:
    gone = conn.execute(drafts.delete().filter_by(investigation_id=investigation_id, **equal))
    return bool(gone.rowcount)


def blobs(conn: Connection) -> set[str]:
    """The hashes of the stored files that investigations hold."""
    held: Iterable[dict[str, Any]] = (
        item
        for documents in conn.scalars(select(entries.c.documents))
        for document in documents
        for item in document.get("items", ())
    )
    return {piece["sha256"] for piece in (*held, *conn.scalars(select(drafts.c.piece)))}


def _document(data: dict[str, Any]) -> Document:
    return KINDS[data["id"].partition("-")[0]].model_validate(data)

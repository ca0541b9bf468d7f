"""A callback's receipt is created by the sender, and completed only by the receiving session."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import computed_field
from sqlalchemy import Boolean, Column, Connection, bindparam, select

from agent_runtime.conversations import sessions
from agent_runtime.conversations.sessions import Session
from agent_runtime.conversations.store import Conversation, ConversationEvent
from agent_runtime.core import events
from agent_runtime.core.events import LogEntry
from agent_runtime.core.schema import Id, Instant, Record, Word, now, table

Status = Literal["pending", "received", "handed_off", "discontinuity"]

receipts = table(
    "receipts",
    Column("run_id", Id, primary_key=True),
    Column("conversation_id", Id, nullable=False),
    Column("resume_required", Boolean, nullable=False),
    Column("schedule_id", Id),
    Column("status", Word, nullable=False),
    Column("origin_session", Id),
    Column("received_in_session", Id),
    Column("received_at", Instant),
)

_BY_RUN = select(receipts).where(receipts.c.run_id == bindparam("id"))


class Receipt(Record):
    run_id: str
    conversation_id: str
    resume_required: bool
    schedule_id: str | None = None
    status: Status = "pending"
    origin_session: str | None = None
    received_in_session: str | None = None
    received_at: datetime | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def match(self) -> bool:
        return self.status == "received"


@dataclass
class CallbackReceived(ConversationEvent):
    type = "callback.received"
    receipt: Receipt

    def entry(self) -> LogEntry:
        data = self.receipt.model_dump(include={"origin_session", "received_in_session", "status"})
        return LogEntry(self.conversation.project, self.conversation.id, self.receipt.run_id, data)


def expect(conn: Connection, receipt: Receipt) -> None:
    origin = sessions.live(conn, receipt.conversation_id)
    conn.execute(receipts.insert(), {**dict(receipt), "origin_session": origin and origin.id})


def copy_to_successor(conn: Connection, run_id: str, successor_id: str) -> None:
    """Makes a run that retries another report to the same conversation."""
    if old := of_run(conn, run_id):
        target = old.model_dump(include={"conversation_id", "resume_required", "schedule_id"})
        expect(conn, Receipt(run_id=successor_id, **target))


def of_run(conn: Connection, run_id: str) -> Receipt | None:
    row = conn.execute(_BY_RUN, {"id": run_id}).first()
    return Receipt.model_validate(row) if row else None


def sign(conn: Connection, run_id: str, conversation: Conversation) -> None:
    """Completes the receipt, once the conversation's live session has been sent the result."""
    receipt = Receipt.model_validate(conn.execute(_BY_RUN, {"id": run_id}).one())
    history = sessions.history(conn, conversation.id)
    # If the conversation had no session when the work started, its first one is the origin.
    origin = receipt.origin_session or history[0].id
    status = _status(history[[session.id for session in history].index(origin) : -1])
    signature = {"origin_session": origin, "received_in_session": history[-1].id, "status": status}
    signed = {**signature, "received_at": now()}
    conn.execute(receipts.update().filter_by(run_id=run_id), signed)
    events.append(conn, CallbackReceived(conversation, receipt.model_copy(update=signed)))


def _status(ended_since: Sequence[Session]) -> Status:
    if not ended_since:
        return "received"
    unbroken = all(session.status == "handed_off" for session in ended_since)
    return "handed_off" if unbroken else "discontinuity"

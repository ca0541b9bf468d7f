"""What happened to a run, in order: its changes of state, and the audit trail's entries."""

from collections.abc import Mapping
from datetime import datetime

from sqlalchemy import Connection

from agent_runtime.core import events
from agent_runtime.core.schema import Record
from agent_runtime.core.sentences import Sentence
from agent_runtime.runs import approvals
from agent_runtime.runs.approval_details import CommandDetails, HostDetails, details_of
from approval_store import Approval, AuditEntry

# Progress is in the transcript, and approvals come from the audit trail, which names people.
_SHOWN_ELSEWHERE = ("run.progress", "run.queued", "run.awaiting_approval", "run.awaiting_input")


class Moment(Record):
    at: datetime
    action: str
    who: str | None = None
    about: str | None = None
    """The kind of approval, or the run's outcome."""
    subject: str | None = None
    """The command, the hosts or the tree that an approval is for, or the place of a waiver."""
    reason: str | None = None
    sentence: Sentence | None = None
    """The `reason` in each language, if it is the runtime's."""


def of_run(conn: Connection, run_id: str) -> list[Moment]:
    asked = {each.id: each for each in approvals.of_run(conn, run_id)}
    moments = [_audited(entry, asked) for entry in approvals.audit_trail(conn, run_id)]
    started = False
    for event in events.of_run(conn, run_id, without=_SHOWN_ELSEWHERE):
        if not event.type.startswith("approval."):
            action = "run.resumed" if started and event.type == "run.running" else event.type
            started = started or event.type == "run.running"
            moments.append(Moment(at=event.at, action=action, about=event.data.get("outcome")))
    return sorted(moments, key=lambda moment: moment.at)


def _audited(entry: AuditEntry, asked: Mapping[str, Approval]) -> Moment:
    approval, subject = asked.get(entry.subject), None
    reason, sentence = entry.details.get("reason"), None
    if approval and entry.action == "approval.requested":
        match details_of(approval):
            case CommandDetails() as details:
                subject = details.command
            case HostDetails() as details:
                subject, reason = ", ".join(details.hosts), details.reason
            case _:
                subject = (approval.binding or "")[:12]
    elif approval and approval.void_reason and entry.action == "approval.voided":
        reason, sentence = approval.void_reason.text, approval.void_reason.sentence
    elif entry.action == "secret.waived":
        subject = f"{entry.details['path']}:{entry.details['line']}"
    decision = entry.details.get("decision")
    return Moment(
        at=entry.at,
        action=f"{entry.action}.{decision}" if decision else entry.action,
        who=entry.actor.name if entry.actor else None,
        about=approval.kind if approval else None,
        subject=subject,
        reason=reason,
        sentence=sentence,
    )

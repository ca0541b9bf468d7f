"""Approvals as the runtime uses them: with the project's quorum, and an event for each change."""

from datetime import timedelta

from sqlalchemy import Connection, select

import approval_store
from agent_runtime.core import events
from agent_runtime.core.config import Config
from agent_runtime.core.errors import NotFound
from agent_runtime.core.pages import count_by_project
from agent_runtime.core.schema import now
from agent_runtime.core.sentences import Sentence, say, sentence_of, together
from agent_runtime.core.signals import notify
from agent_runtime.runs import reminders
from agent_runtime.runs.approval_details import Details, LandDetails, ScopeDetails, details_of
from agent_runtime.runs.events import (
    ApprovalDenied,
    ApprovalEvent,
    ApprovalExpired,
    ApprovalGranted,
    ApprovalRequested,
    ApprovalVoided,
    ApprovalVoted,
)
from agent_runtime.runs.run import DEADLINES, Run
from approval_store import Approval, AuditEntry, Person, State, VoidReason
from approval_store.tables import approvals, audit


def topic(approval_id: str) -> str:
    return f"approval:{approval_id}"


def request(
    conn: Connection,
    config: Config,
    details: Details,
    *,
    project: str,
    requester: Person,
    run: Run | None = None,
    binding: str | None = None,
    seconds: float | None = None,
) -> Approval:
    limits = config.limits
    timeouts = {"command": limits.command_approval_seconds, "host": limits.question_seconds}
    default = timeouts.get(details.kind, limits.land_approval_seconds)
    asked_at = now()
    expires_at = asked_at + timedelta(seconds=seconds or default)
    approval = approval_store.create(
        conn,
        project=project,
        run_id=run.id if run else None,
        kind=details.kind,
        requester=requester,
        details=details.model_dump(mode="json"),
        now=asked_at,
        expires_at=expires_at,
        remind_at=reminders.due_at(asked_at, expires_at),
        quorum=1 if details.kind == "plan" else config.projects[project].quorum,
        binding=binding,
    )
    notify(conn, DEADLINES)
    announce(conn, approval, run)
    return approval


def get(conn: Connection, approval_id: str, *, locking: bool = False) -> Approval:
    if (approval := approval_store.get(conn, approval_id, locking=locking)) is None:
        raise NotFound(say("refusal.no_such.approval"))
    return approval


def authors(approval: Approval) -> tuple[Person, ...]:
    """Everyone who asked for the thing to approve. A change can come from several requests."""
    details = details_of(approval)
    named = details.authors if isinstance(details, LandDetails | ScopeDetails) else ()
    return named or (approval.requester,)


def settled(conn: Connection, approval_id: str) -> Approval | None:
    approval = get(conn, approval_id)
    return None if approval.state == "pending" else approval


def of_run(conn: Connection, run_id: str) -> list[Approval]:
    return approval_store.find(conn, approvals.c.run_id == run_id)


def pending(conn: Connection, run_id: str) -> list[Approval]:
    # Filtered here, not in SQL, where the planner might scan the index of all pending approvals.
    return [approval for approval in of_run(conn, run_id) if approval.state == "pending"]


def pending_in(conn: Connection, project: str) -> list[Approval]:
    return approval_store.find(conn, approvals.c.state == "pending", approvals.c.project == project)


def count_pending(conn: Connection) -> dict[str, int]:
    return count_by_project(conn, approvals, approvals.c.state == "pending")


def record(
    conn: Connection, run: Run, actor: Person, action: str, subject: str, **details: object
) -> None:
    """Adds what a person did about a run to the audit trail."""
    entry = AuditEntry(
        at=now(),
        project=run.project,
        run_id=run.id,
        subject=subject,
        action=action,
        actor=actor,
        details=details,
    )
    approval_store.record(conn, entry)


def audit_trail(conn: Connection, run_id: str) -> list[AuditEntry]:
    rows = conn.execute(select(audit).filter_by(run_id=run_id).order_by(audit.c.seq))
    return [AuditEntry.model_validate(row) for row in rows]


def void_reason(code: str, why: Sentence | str, then: Sentence | None = None) -> VoidReason:
    """`then` tells those who find the closed card what happens next."""
    return VoidReason(code=code, text=str(why), sentence=sentence_of(together([why, then], " ")))


def void(conn: Connection, run: Run, why: VoidReason | None, by: Person | None = None) -> None:
    for approval in pending(conn, run.id):
        announce(conn, approval_store.settle(conn, approval, "voided", now(), by, why), run)


def announce(conn: Connection, approval: Approval, run: Run | None) -> None:
    event: dict[State, type[ApprovalEvent]] = {
        "pending": ApprovalVoted if approval.votes else ApprovalRequested,
        "approved": ApprovalGranted,
        "denied": ApprovalDenied,
        "expired": ApprovalExpired,
        "voided": ApprovalVoided,
    }
    notify(conn, topic(approval.id))
    events.append(conn, event[approval.state](approval, run))

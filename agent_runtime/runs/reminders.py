"""An approval reminds its approvers once, while there is still time to decide."""

from datetime import datetime, timedelta

from sqlalchemy import Connection

import approval_store
from agent_runtime.core import events
from agent_runtime.core.schema import now
from agent_runtime.runs import store as runs
from agent_runtime.runs.events import ApprovalExpiring

_MINUTE = timedelta(minutes=1)


def due_at(asked_at: datetime, expires_at: datetime) -> datetime | None:
    """With an eighth of the time left, or a minute if that is more, but not in the first half."""
    lifetime = expires_at - asked_at
    if lifetime < _MINUTE:
        return None  # The card's own ping has only just arrived.
    return expires_at - min(lifetime / 2, max(lifetime / 8, _MINUTE))


def send_due(conn: Connection) -> None:
    for approval in approval_store.take_reminders(conn, now()):
        run = runs.get(conn, approval.run_id) if approval.run_id else None
        events.append(conn, ApprovalExpiring(approval, run))

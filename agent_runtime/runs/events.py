"""The events of runs and of their approvals. docs/events.md says what follows each."""

from dataclasses import dataclass, replace
from typing import Any

from agent_runtime.core.events import DomainEvent, LogEntry
from agent_runtime.runs.results import Result
from agent_runtime.runs.run import Run, State
from approval_store import Approval


@dataclass
class RunEvent(DomainEvent):
    run: Run

    def entry(self) -> LogEntry:
        return LogEntry(self.run.project, self.run.conversation_id, self.run.id, self._data())

    def _data(self) -> dict[str, Any]:
        return {"state": self.run.state, "kind": self.run.kind}


class RunCreated(RunEvent):
    type = "run.created"


class RunQueued(RunEvent):
    type = "run.queued"


class RunStarted(RunEvent):
    type = "run.running"


class RunAwaitsApproval(RunEvent):
    type = "run.awaiting_approval"


class RunAwaitsInput(RunEvent):
    type = "run.awaiting_input"


class RunProgressed(RunEvent):
    type = "run.progress"

    def _data(self) -> dict[str, Any]:
        return super()._data() | self.run.model_dump(include={"progress", "queue_place"})


class RunFinished(RunEvent):
    type = "run.finished"

    @property
    def result(self) -> Result:
        assert self.run.result
        return self.run.result

    def _data(self) -> dict[str, Any]:
        return super()._data() | {"outcome": self.result.outcome}


ON_ENTERING: dict[State, type[RunEvent]] = {
    "queued": RunQueued,
    "running": RunStarted,
    "awaiting_approval": RunAwaitsApproval,
    "awaiting_input": RunAwaitsInput,
    "finished": RunFinished,
}


@dataclass
class ApprovalEvent(DomainEvent):
    approval: Approval
    run: Run | None
    """None for an `external` approval."""

    def entry(self) -> LogEntry:
        approval, run = self.approval, self.run
        data = {"approval_id": approval.id, "kind": approval.kind, "state": approval.state}
        return LogEntry(
            approval.project, run.conversation_id if run else None, approval.run_id, data
        )


class ApprovalRequested(ApprovalEvent):
    type = "approval.requested"


class ApprovalVoted(ApprovalEvent):
    type = "approval.voted"


class ApprovalExpiring(ApprovalEvent):
    type = "approval.expiring"

    def entry(self) -> LogEntry:
        entry = super().entry()
        expiry = self.approval.model_dump(mode="json", include={"expires_at"})
        return replace(entry, data={**entry.data, **expiry})


class ApprovalGranted(ApprovalEvent):
    type = "approval.approved"


class ApprovalDenied(ApprovalEvent):
    type = "approval.denied"


class ApprovalExpired(ApprovalEvent):
    type = "approval.expired"


class ApprovalVoided(ApprovalEvent):
    type = "approval.voided"

"""An investigation's audit trail and documents, and the state machine that they drive."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from agent_runtime.core.errors import Conflict
from agent_runtime.core.redaction import Redactor
from agent_runtime.core.sentences import Sentence, say
from agent_runtime.features.investigations.documents import (
    Action,
    Assessment,
    Author,
    Document,
    Entry,
    EvidenceBundle,
    FollowUpRequest,
    Hypothesis,
    Item,
    Mark,
    Particulars,
    SessionState,
    State,
    Verdict,
    digest,
    hash_of,
)

D = TypeVar("D", bound=Document)

THINKING: tuple[State, ...] = ("hypothesizing", "verifying")
OPEN: tuple[State, ...] = ("intake", "awaiting_evidence", *THINKING)
CLOSED: tuple[State, ...] = ("resolved", "escalated", "abandoned")

_POSSIBLE_IN: dict[Action, tuple[State, ...]] = {
    "opened": (),
    "submitted": OPEN,
    "hypothesized": ("hypothesizing",),
    "marked": ("awaiting_evidence", "verifying"),
    "verified": ("verifying",),
    "turn_failed": THINKING,
    "retried": THINKING,
    "taken_over": (*OPEN, *CLOSED),
    "escalated": OPEN,
    "abandoned": (*OPEN, "escalated"),
    "reopened": CLOSED,
    "imported": (*OPEN, *CLOSED),
    "corrected": (*OPEN, *CLOSED),
    "fix_started": ("resolved",),
    # People may reopen an investigation first, and roll its fix back afterwards.
    "fix_applied": (*OPEN, *CLOSED),
    "rollback_applied": (*OPEN, *CLOSED),
}
APPLYING: tuple[Action, ...] = ("fix_applied", "rollback_applied")
_AFTER_BUNDLE: dict[State, State] = {"intake": "hypothesizing", "awaiting_evidence": "verifying"}
_AFTER_VERDICT: dict[str, State] = {
    "confirmed": "resolved",
    "refuted": "hypothesizing",
    "undecided": "awaiting_evidence",
}


@dataclass(frozen=True)
class Case:
    audit: tuple[Entry, ...] = ()
    documents: tuple[Document, ...] = ()

    def redacted(self, redactor: Redactor) -> "Case":
        """To be shown, not stored. It may wait for the secret scanner, so call it in a thread."""
        return Case(*redactor.apply((self.audit, self.documents)))

    def then(
        self,
        action: Action,
        by: Author,
        at: datetime,
        documents: Sequence[Document] = (),
        note: str = "",
        marks: Mapping[str, Mark] | None = None,
        particulars: Particulars | None = None,
    ) -> "Case":
        """Returns the case with one more audit entry. Raises Conflict if its state forbids that."""
        entry = Entry(
            number=len(self.audit) + 1,
            at=at,
            by=by,
            action=action,
            state=self._after(action, documents),
            note=note,
            marks=dict(marks or {}),
            documents={each.id: hash_of(each) for each in documents},
            hash="0" * 64,
            **{name: getattr(particulars, name, None) for name in Particulars.model_fields},
        )
        before = self.audit[-1].hash if self.audit else ""
        fields = entry.model_dump(mode="json", exclude={"hash"}, exclude_none=True)
        entry = entry.model_copy(update={"hash": digest([before, fields])})
        return Case((*self.audit, entry), (*self.documents, *documents))

    def require(self, action: Action) -> None:
        if not self.audit:
            if action != "opened":
                raise Conflict(say("investigation.not_opened"))
        elif self.state not in _POSSIBLE_IN[action]:
            state = say(f"investigation.state.{self.state}")
            if self.state in CLOSED:
                raise Conflict(
                    say("investigation.closed", state=state), code="investigation_closed"
                )
            raise Conflict(
                say("investigation.moved_on", state=state), code="investigation_moved_on"
            )
        elif action in APPLYING and self.confirmed is None:
            raise Conflict(say("investigation.no_fix"), code="no_confirmed_fix")
        elif action in APPLYING and (last := self.applied) and last.action == action:
            raise Conflict(
                say("investigation.already_recorded", name=last.by.name), code="already_recorded"
            )

    def _after(self, action: Action, documents: Sequence[Document]) -> State:
        self.require(action)
        match action, documents:
            case "opened", _:
                return "intake"
            case "submitted", _:
                return _AFTER_BUNDLE.get(self.state, self.state)
            case "hypothesized", _:
                return "awaiting_evidence"
            case "verified", [Verdict(outcome=outcome), *_]:
                return _AFTER_VERDICT[outcome]
            case "escalated", _:
                return "escalated"
            case "abandoned", _:
                return "abandoned"
            case "reopened", _ if self.state == "resolved":
                return "hypothesizing"
            case "reopened", _:
                return next(each.state for each in reversed(self.audit) if each.state in OPEN)
        return self.state

    def every(self, kind: type[D]) -> list[D]:
        return [each for each in self.documents if isinstance(each, kind)]

    def latest(self, *actions: Action) -> Entry:
        return next((e for e in reversed(self.audit) if e.action in actions), self.audit[0])

    @property
    def state(self) -> State:
        return self.audit[-1].state

    @property
    def symptom(self) -> str:
        return self.audit[0].note

    @property
    def owner(self) -> Author:
        return self.latest("taken_over", "imported").by

    @property
    def failure(self) -> str | None:
        last = self.latest("turn_failed", "retried", "submitted", "reopened", "imported")
        return last.note if last.action == "turn_failed" and self.state in THINKING else None

    @property
    def round(self) -> int:
        return sum(entry.action == "hypothesized" for entry in self.audit)

    @property
    def items(self) -> list[Item]:
        """All the submitted evidence, as people have corrected it."""
        latest = {name: new for e in self.audit for name, new in (e.corrections or {}).items()}
        return [
            item.model_copy(update=dict(latest[item.id])) if item.id in latest else item
            for bundle in self.every(EvidenceBundle)
            for item in bundle.items
        ]

    @property
    def confirmed(self) -> Verdict | None:
        """The latest verdict that confirmed a cause."""
        return next((v for v in reversed(self.every(Verdict)) if v.outcome == "confirmed"), None)

    def since(self, verdict: Verdict) -> Sequence[Entry]:
        return self.audit[next(e.number for e in self.audit if verdict.id in e.documents) :]

    @property
    def applied(self) -> Entry | None:
        """What people last recorded about the latest confirmed fix."""
        later = self.since(verdict) if (verdict := self.confirmed) else ()
        return next((each for each in reversed(later) if each.action in APPLYING), None)

    @property
    def fix_run_id(self) -> str | None:
        """The code run for the latest confirmed fix. An import leaves its run behind."""
        later = self.since(verdict) if (verdict := self.confirmed) else ()
        last = self.latest("fix_started", "imported")
        return last.run_id if last in later else None

    @property
    def next_step(self) -> Sentence:
        stage: str = "failed" if self.failure is not None else self.state
        if self.state == "resolved" and self.applied:
            stage = self.applied.action
        return say(f"investigation.next.{stage}")

    @property
    def current_hypotheses(self) -> list[Hypothesis]:
        """The hypotheses of the latest round."""
        latest = self.round
        return [each for each in self.every(Hypothesis) if each.round == latest]

    @property
    def assessments(self) -> dict[str, Assessment]:
        """The latest assessment of each hypothesis, by its id."""
        return {each.hypothesis: each for v in self.every(Verdict) for each in v.assessments}

    @property
    def request(self) -> FollowUpRequest | None:
        return next(reversed(self.every(FollowUpRequest)), None)

    @property
    def marks(self) -> dict[str, Mark]:
        return {check: mark for entry in self.audit for check, mark in entry.marks.items()}

    def session(self, investigation_id: str) -> SessionState:
        known = ("state", "symptom", "round", "owner", "marks", "failure", "audit")
        return SessionState(
            format=1, id=investigation_id, **{name: getattr(self, name) for name in known}
        )

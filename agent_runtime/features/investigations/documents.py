"""What an investigation is made of. The published JSON Schemas are generated from these models.

Stored hashes cover every field that is not None. So a field that is added must default to None.
"""

import hashlib
import json
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AwareDatetime,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)

from agent_runtime.core.schema import Record
from agent_runtime.core.sentences import say

State = Literal[
    "intake",
    "hypothesizing",
    "awaiting_evidence",
    "verifying",
    "resolved",
    "escalated",
    "abandoned",
]
Action = Literal[
    "opened",
    "submitted",
    "hypothesized",
    "marked",
    "verified",
    "turn_failed",
    "retried",
    "taken_over",
    "escalated",
    "abandoned",
    "reopened",
    "imported",
    "corrected",
    "fix_started",
    "fix_applied",
    "rollback_applied",
]
EvidenceKind = Literal[
    "log", "query_result", "command_output", "metric", "config", "screenshot", "note", "file"
]
Mark = Literal["open", "done", "impossible"]
Standing = Literal["open", "confirmed", "refuted"]

MAX_NOTE = 20_000
MAX_SOURCE = 300

Prose = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]
Command = Annotated[str, StringConstraints(strip_whitespace=True, max_length=1500)]
Confidence = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]
Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


def _in_utc(instant: datetime) -> datetime:
    """Normalises to UTC, so that the hash does not depend on the zone that a file uses."""
    if not 1970 < instant.year < 9999:
        raise ValueError(say("investigation.rule.year"))
    return instant.astimezone(UTC)


Instant = Annotated[AwareDatetime, AfterValidator(_in_utc)]


def _id(prefix: str) -> Any:
    return Field(pattern=f"^{prefix}-[0-9]{{3,6}}$")


def numbered(prefix: str, number: int) -> str:
    return f"{prefix}-{number:03}"


def digest(data: object) -> str:
    """The SHA-256 of the canonical JSON, so that key order and spacing make no difference."""
    text = json.dumps(data, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(text.encode()).hexdigest()


class Exact(Record):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Author(Exact):
    id: str = Field(pattern=r"^(discord:[0-9]{1,20}|token:.{1,200}|agent|runtime)$")
    name: str = Field(max_length=200)


class Provenance(Exact):
    """What a piece of evidence is, and where and when it was taken. Each may be unknown."""

    kind: EvidenceKind | None = None
    source: str | None = Field(None, min_length=1, max_length=MAX_SOURCE)
    """The system, host or screen that it is from, or the link to its Discord message."""
    captured_at: Instant | None = None
    """When it was taken, or else when its Discord message was sent."""


class Piece(Provenance):
    """A text or a screenshot. Text is masked before it is measured and hashed."""

    name: str = Field(min_length=1, max_length=200)
    media_type: Literal["text/plain", "image/png", "image/jpeg", "image/gif", "image/webp"]
    size: int = Field(ge=0)
    sha256: Sha256
    by: Author
    at: Instant
    """When the runtime received it."""
    text: str | None = None
    """Only in an export, where a screenshot is the file `images/<sha256>.<type>` instead."""

    @property
    def is_text(self) -> bool:
        return self.media_type == "text/plain"


class Item(Piece):
    id: str = _id("ev")


class EvidenceBundle(Exact):
    """What one Submit handed in. It has no items if people only marked checks."""

    id: str = _id("evb")
    by: Author
    at: Instant
    items: tuple[Item, ...]


class Observation(Record):
    if_seen: Prose
    effect: Literal["supports", "weakens", "refutes"]


class Claim(Record):
    statement: Prose
    reasoning: Prose
    confidence: Confidence
    observations: tuple[Observation, ...] = Field(
        min_length=2,
        max_length=8,
        description="What would change the confidence. At least one refutes the hypothesis.",
    )

    @model_validator(mode="after")
    def _can_be_refuted(self) -> Self:
        if all(each.effect != "refutes" for each in self.observations):
            raise ValueError(say("investigation.rule.refutable"))
        return self


class Hypothesis(Claim, Exact):
    """A possible cause, as it was first stated. Verdicts say what became of it."""

    model_config = ConfigDict(
        json_schema_extra={
            "allOf": [
                {
                    "properties": {
                        "observations": {
                            "contains": {"properties": {"effect": {"const": "refutes"}}}
                        }
                    }
                }
            ]
        }
    )

    id: str = _id("h")
    round: int = Field(ge=1)


class Errand(Record):
    action: Prose = Field(description="What a person should look at, and where.")
    command: Command | None = Field(None, description="A shell command that only reads.")
    query: Command | None = Field(None, description="An SQL query that only reads.")
    purpose: Prose
    tests: tuple[str, ...] = Field(min_length=1, max_length=4, description="Ids of hypotheses.")
    priority: Literal["high", "medium", "low"]
    minutes: int = Field(ge=1, le=1440)


class CheckOutcome(Record):
    if_seen: Prose = Field(description="A result that the check can have.")
    means: Prose = Field(description="What follows from it for the hypotheses.")


class Check(Errand, Exact):
    id: str = _id("chk")
    outcomes: tuple[CheckOutcome, ...] | None = Field(None, min_length=2, max_length=4)
    """What each result would mean."""


class FollowUpRequest(Exact):
    """The read-only checks that the agent asks people to make."""

    id: str = _id("flr")
    checks: tuple[Check, ...] = Field(min_length=1, max_length=15)


class Assessment(Record):
    hypothesis: str
    status: Standing
    confidence: Confidence
    reason: Prose


class Rollback(Record):
    steps: tuple[Prose, ...] = Field(min_length=1, max_length=20)
    triggers: tuple[Prose, ...] = Field(
        min_length=1, max_length=20, description="The signs on which the fix is rolled back."
    )


class CodeFix(Record):
    worker: str = Field(max_length=64, description="The worker that owns the files to change.")
    task: str = Field(
        min_length=1,
        max_length=600,
        description="The change, in a sentence or two, as one would ask a colleague for it.",
    )


class Conclusion(Record):
    outcome: Literal["confirmed", "refuted", "undecided"]
    summary: Prose = Field(description="The cause, if one is confirmed. Otherwise what is known.")
    evidence: tuple[str, ...] = Field(min_length=1, max_length=50, description="Ids of items.")
    assessments: tuple[Assessment, ...] = Field(min_length=1, max_length=4)
    fix: tuple[Prose, ...] = Field((), max_length=20, description="Its steps, in order.")
    rollback: Rollback | None = None

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        statuses = {each.status for each in self.assessments}
        implied = "undecided" if "open" in statuses else "refuted"
        if self.outcome != (implied := "confirmed" if "confirmed" in statuses else implied):
            raise ValueError(
                say("investigation.rule.outcome", outcome=self.outcome, implied=implied)
            )
        if self.outcome == "confirmed" and not (self.fix and self.rollback):
            raise ValueError(say("investigation.rule.fix"))
        return self


class Verdict(Conclusion, Exact):
    """What the evidence says of the round's hypotheses."""

    model_config = ConfigDict(
        json_schema_extra={
            "if": {"properties": {"outcome": {"const": "confirmed"}}},
            "then": {
                "required": ["fix", "rollback"],
                "properties": {"fix": {"minItems": 1}, "rollback": {"type": "object"}},
            },
        }
    )

    id: str = _id("vdc")
    prevention: tuple[Prose, ...] | None = Field(None, min_length=1, max_length=10)
    """For a confirmed cause: what keeps it from happening again, or finds it sooner."""
    code_fix: CodeFix | None = None
    """For a confirmed cause: the part of the fix that is a change to the project's code."""


Document = EvidenceBundle | Hypothesis | FollowUpRequest | Verdict
KINDS: dict[str, type[Document]] = {
    "evb": EvidenceBundle,
    "h": Hypothesis,
    "flr": FollowUpRequest,
    "vdc": Verdict,
}


def hash_of(document: Document) -> str:
    return digest(document.model_dump(mode="json", exclude_none=True))


class Translation(Exact):
    """A sentence of the runtime's, as it was worded at the time."""

    code: str = Field(max_length=200)
    en: str = Field(max_length=4 * MAX_NOTE)
    ko: str = Field(max_length=4 * MAX_NOTE)


class Particulars(Exact):
    """The fields of an audit entry that only some actions have."""

    sentence: Translation | None = None
    """`turn_failed`: the `note` in each language."""
    commit: str | None = Field(None, pattern="^[0-9a-f]{40,64}$")
    """`hypothesized`, `verified`: the commit of the project's source that the agent could read."""
    corrections: dict[Annotated[str, _id("ev")], Provenance] | None = None
    """`corrected`: what holds for each of these items from now on."""
    run_id: str | None = Field(None, pattern="^run_[0-9a-f]{20}$")
    """`fix_started`: the code run."""
    applied_at: Instant | None = None
    """`fix_applied`, `rollback_applied`: when that was done, if not as it was recorded."""


class Entry(Particulars):
    """One line of the audit trail."""

    number: int
    at: Instant
    by: Author
    action: Action
    state: State
    """The state after it."""
    note: str = Field("", max_length=4 * MAX_NOTE)
    marks: dict[str, Mark] = {}
    documents: dict[Annotated[str, _id("(evb|h|flr|vdc)")], Sha256] = {}
    """The hash of each document that it added."""
    hash: Sha256
    """Covers the other fields, and the hash of the entry before."""


class SessionState(Exact):
    """Where an investigation stands. All of it but `id` follows from `audit`."""

    format: int = Field(ge=1, le=1)
    id: str = Field(pattern="^inv_[0-9a-f]{20}$")
    state: State
    symptom: str
    round: int
    owner: Author
    marks: dict[str, Mark]
    failure: str | None = None
    """Why the agent's last turn gave nothing, until it is tried again."""
    audit: tuple[Entry, ...] = Field(min_length=1)

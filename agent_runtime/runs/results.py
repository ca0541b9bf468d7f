"""What a run found out, and how it ended."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import ConfigDict, TypeAdapter, with_config
from typing_extensions import TypedDict

from agent_runtime.core.config import EngineName
from agent_runtime.core.schema import Record
from agent_runtime.core.sentences import Sentence, sentence_of
from agent_runtime.runs.reviewed import Reviewed

Outcome = Literal[
    "succeeded",
    "blocked",
    "denied",
    "expired",
    "superseded",
    "failed",
    "timed_out",
    "stalled",
    "crashed",
    "cancelled",
]
Verdict = Literal["pass", "fail", "inconclusive"]


class Violation(Record):
    path: str
    reason: str
    sentence: Sentence | None = None
    """The `reason` in each language."""
    rule: str | None = None
    owner: str | None = None

    @classmethod
    def of(
        cls, path: str, reason: Sentence, rule: str | None = None, owner: str | None = None
    ) -> Self:
        return cls(path=path, reason=reason.en, sentence=reason, rule=rule, owner=owner)


class SuspectedSecret(Record):
    """What blocked a change as a secret. An approver can waive it, unless it is `own`."""

    id: str
    path: str
    line: int
    rule: str
    excerpt: str
    """The line, with the value masked."""
    own: bool
    """It is one of the runtime's own secrets."""


class Proposal(Record):
    owner: str | None
    paths: tuple[str, ...]


class OfferedPart(Record):
    worker: str
    task: str


class Offer(Record):
    """A task for a worker that a person can start with one click."""

    id: str
    worker: str
    task: str
    sentence: Sentence | None = None
    """The `task` in each language, if the runtime wrote it."""
    paths: tuple[str, ...] = ()
    parts: tuple[OfferedPart, ...] = ()
    """Set if the task is a joint change. `worker` is then the first part's."""


class Tally(Record):
    """The tests in a check's reports."""

    passed: int
    failed: int
    skipped: int
    newly_failed: int
    """How many of `failed` do not fail on the base."""


class FailedTest(Record):
    name: str
    message: str
    """The start of its assertion or error."""
    new: bool
    """False if it fails on the base too."""


class Check(Record):
    command: str
    exit_code: int | None
    status: Literal["passed", "newly_failing", "already_failing", "not_run"]
    output: str = ""
    tests: Tally | None = None
    """Null if it wrote no JUnit report."""
    failures: tuple[FailedTest, ...] = ()
    """Up to 20 failed tests, the new ones first."""
    cause: str = ""
    """Why the check did not pass, where `failures` does not explain it."""
    sentence: Sentence | None = None
    """The `cause` in each language, if some of it is the runtime's words."""
    worker: str | None = None
    """Set in a joint change, and if the check is another worker's than the change."""


Severity = Literal["blocker", "warning", "note"]


class Remark(Record):
    file: str | None = None
    line: int | None = None
    severity: Severity
    message: str


class Finding(Remark):
    sentence: Sentence | None = None
    """The `message` in each language, if it is the runtime's and not a reviewer's."""

    @classmethod
    def of(cls, severity: Severity, message: Sentence | str) -> Self:
        return cls(severity=severity, message=str(message), sentence=sentence_of(message))


class Artifact(Record):
    """A delivered file. Its bytes are stored under `sha256`."""

    path: str
    size: int
    sha256: str


class ShownFile(Artifact):
    """A file that the agent attached to its answer."""

    approval_id: str | None = None
    """The approval whose card has it. Null if it goes with the result."""


class RefusedFile(Record):
    """A file that the agent wanted to attach, and that broke a rule."""

    name: str
    reason: str
    sentence: Sentence
    """The `reason` in each language."""
    approval_id: str | None = None
    """The approval whose card tells of it. Null if the result does."""


class Evaluation(Record):
    """The evaluator's part of a report."""

    checks: tuple[Check, ...] = ()
    verdict: Verdict | None = None
    review: str | None = None
    review_sentence: Sentence | None = None
    """The `review` in each language, if the runtime says there why there is none."""
    findings: tuple[Finding, ...] = ()
    evidence: tuple[Artifact, ...] = ()


class Usage(Record):
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    unpriced_tokens: int = 0
    """The tokens that `cost_usd` leaves out, because their price is not known."""
    cut_short: bool = False
    """A turn was stopped or crashed, so what it spent last may be missing from tokens and cost."""
    seconds: float = 0

    def as_cut_short(self) -> "Usage":
        return self.model_copy(update={"cut_short": True})


class UsageLimit(Record):
    """The rate or usage limit of a model's provider, at which a run ended."""

    engine: EngineName
    resets_at: datetime | None = None
    """Null if the provider did not say."""
    other_engine: EngineName | None = None
    """An engine that is installed and logged in, on which the run can be resumed now."""


class PublishedPullRequest(Record):
    """The pull request that a run's commit went into."""

    number: int
    opened: bool
    """False if it was there before."""


class Report(Record):
    """What a run has found so far. It is saved as it grows, so a run that ends early keeps it."""

    summary: str = ""
    sentence: Sentence | None = None
    """The `summary` in each language, if some of it is the runtime's words and not an agent's."""
    changed_files: tuple[str, ...] = ()
    title: str | None = None
    commit: str | None = None
    branch: str | None = None
    url: str | None = None
    pull_request: PublishedPullRequest | None = None
    successor: str | None = None
    returned_to: tuple[str, ...] = ()
    """In a joint change: the workers that the `successor` is for."""
    violations: tuple[Violation, ...] = ()
    suspects: tuple[SuspectedSecret, ...] = ()
    proposals: tuple[Proposal, ...] = ()
    offers: tuple[Offer, ...] = ()
    checks: tuple[Check, ...] = ()
    verdict: Verdict | None = None
    review: str | None = None
    review_sentence: Sentence | None = None
    """The `review` in each language, if the runtime says there why there is none."""
    findings: tuple[Finding, ...] = ()
    evidence: tuple[Artifact, ...] = ()
    artifacts: tuple[Artifact, ...] = ()
    shown_files: tuple[ShownFile, ...] = ()
    refused_files: tuple[RefusedFile, ...] = ()
    usage: Usage = Usage()
    usage_limit: UsageLimit | None = None
    reviewed: Reviewed | None = None
    """For a review: what it looked at."""

    @property
    def words(self) -> Sentence | str:
        """The summary, in each language if it has them."""
        return self.sentence or self.summary

    @property
    def agents_words(self) -> str:
        """The summary without the runtime's paragraphs, which differ between the languages."""
        korean = self.sentence.ko if self.sentence else self.summary
        return "\n\n".join(each for each in self.summary.split("\n\n") if each in korean)


@with_config(ConfigDict(extra="forbid", defer_build=True))
class ReportUpdate(TypedDict, total=False):
    """The fields of `Report`, as keyword arguments that mypy can check."""

    summary: Sentence | str
    """It sets `sentence` too."""
    changed_files: Sequence[str]
    title: str | None
    commit: str | None
    branch: str | None
    url: str | None
    pull_request: PublishedPullRequest | None
    successor: str | None
    returned_to: Sequence[str]
    violations: Sequence[Violation]
    suspects: Sequence[SuspectedSecret]
    proposals: Sequence[Proposal]
    offers: Sequence[Offer]
    checks: Sequence[Check]
    verdict: Verdict | None
    review: str | None
    review_sentence: Sentence | None
    findings: Sequence[Finding]
    evidence: Sequence[Artifact]
    artifacts: Sequence[Artifact]
    shown_files: Sequence[ShownFile]
    refused_files: Sequence[RefusedFile]
    usage: Usage
    usage_limit: UsageLimit | None
    reviewed: Reviewed | None


_UPDATE = TypeAdapter(ReportUpdate)


def checked_update(fields: ReportUpdate) -> dict[str, Any]:
    """Raises for an unknown field or a wrong value, which would make the stored run unreadable."""
    found: dict[str, Any] = dict(_UPDATE.validate_python(fields))
    return found | summarized(found["summary"]) if "summary" in found else found


def summarized(words: Sentence | str) -> dict[str, Any]:
    """The two fields in which a report keeps its summary."""
    return {"summary": str(words), "sentence": sentence_of(words)}


class Result(Report):
    outcome: Outcome
    code: str | None = None
    """A stable name for the cause, where the outcome alone does not give it."""
    reply: str = ""
    """What the agent said, if the run did not succeed and `summary` says why instead."""
    resumable: bool = False
    overridable: bool = False
    reopenable: bool = False
    """People denied its change, which can be put up again."""

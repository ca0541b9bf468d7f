"""One try of a check or a flow on one tree, and what two of them say about a change."""

from dataclasses import dataclass, field
from typing import Literal

from agent_runtime.runs.results import Finding

Status = Literal["passed", "newly_failing", "already_failing", "not_run"]


@dataclass(frozen=True)
class Trial:
    command: str
    exit_code: int | None
    output: str = ""
    started: bool = True
    skipped: bool = False
    """The machine or an earlier failure kept it from being tried, so it says nothing."""
    findings: tuple[Finding, ...] = ()
    screenshot: bytes | None = field(default=None, repr=False)

    @property
    def failed(self) -> bool:
        return self.exit_code != 0 and not self.skipped

    @property
    def problems(self) -> set[str]:
        return {each.message for each in self.findings if each.severity == "blocker"}


def skipped(command: str, why: str) -> Trial:
    return Trial(command, None, why, started=False, skipped=True)


def status(trial: Trial, on_base: Trial | None) -> Status:
    """Only the same failure on the base excuses one. A base that could not be tried does not."""
    if not trial.failed:
        return "not_run" if trial.skipped else "passed"
    if on_base is None or not on_base.failed:
        return "newly_failing"
    if on_base.started and trial.exit_code != on_base.exit_code:
        return "newly_failing"
    if not trial.started:
        return "not_run"
    if not on_base.started or trial.problems - on_base.problems:
        return "newly_failing"
    return "already_failing"

"""The result of a check or flow on one tree, and its comparison with the result on the base."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from agent_runtime.core.sentences import Sentence
from agent_runtime.machines.checks.junit import Case
from agent_runtime.machines.checks.reports import Reported
from agent_runtime.runs.results import Finding

Status = Literal["passed", "newly_failing", "already_failing", "not_run"]
_Numbered = tuple[tuple[str, ...], int]
"""A test's key, and its position among the tests with that key."""


@dataclass(frozen=True)
class CheckResult:
    command: str
    exit_code: int | None
    output: str = ""
    started: bool = True
    skipped: bool = False
    """It was not run, because of this machine or an earlier failure, so it proves nothing."""
    findings: tuple[Finding, ...] = ()
    screenshot: bytes | None = field(default=None, repr=False)
    reported: Reported | None = field(default=None, repr=False)
    """None if it wrote no test report."""
    error: Sentence | str | None = None
    """Set if `output` is an error's text, with a first line that says what happened."""

    @property
    def failed(self) -> bool:
        """Some runners exit with 0 whatever their tests do, so the report counts as well."""
        return not self.skipped and bool(self.exit_code != 0 or self.failures or self.faults)

    @property
    def failures(self) -> list[Case]:
        return self.reported.failures if self.reported else []

    @property
    def faults(self) -> list[Sentence]:
        return list(self.reported.faults) if self.reported else []

    @property
    def problems(self) -> set[str]:
        return {each.message for each in self.findings if each.severity == "blocker"}


def skipped(command: str, why: Sentence | str) -> CheckResult:
    return CheckResult(command, None, str(why), started=False, skipped=True, error=why)


def not_started(command: str, why: Sentence | str) -> CheckResult:
    """The change may be the cause, so this is compared with the base."""
    return CheckResult(command, None, str(why), started=False, error=why)


def status(result: CheckResult, on_base: CheckResult | None) -> Status:
    """A failure is `already_failing` only if the base was checked, and fails in the same way."""
    if not result.failed:
        return "not_run" if result.skipped else "passed"
    if on_base is None or not on_base.failed:
        return "newly_failing"
    if split_failures(result, on_base)[0]:
        return "newly_failing"
    if on_base.started and not _fails_alike(result, on_base):
        return "newly_failing"
    if not result.started:
        return "not_run"
    if not on_base.started or result.problems - on_base.problems:
        return "newly_failing"
    return "already_failing"


def split_failures(
    result: CheckResult, on_base: CheckResult | None
) -> tuple[list[Case], list[Case]]:
    """Returns the failed tests that are new, and those that fail on the base too.

    Each failure on the base is paired with at most one here. Tests that share a name are paired by
    their message, or else by their order.
    """
    left = dict(_numbered_failures(on_base)) if on_base else {}
    alike: dict[tuple[tuple[str, ...], str], list[_Numbered]] = {}
    for numbered, case in reversed(left.items()):
        alike.setdefault((case.key, case.message), []).append(numbered)
    failures, old = dict(_numbered_failures(result)), set[_Numbered]()
    for numbered, case in failures.items():
        if twins := alike.get((case.key, case.message)):
            del left[twins.pop()]
            old.add(numbered)
    old |= left.keys()
    return (
        [case for numbered, case in failures.items() if numbered not in old],
        [case for numbered, case in failures.items() if numbered in old],
    )


def _numbered_failures(result: CheckResult) -> Iterator[tuple[_Numbered, Case]]:
    seen = Counter[tuple[str, ...]]()
    for case in result.reported.cases if result.reported else ():
        seen[case.key] += 1
        if case.outcome == "failed":
            yield (case.key, seen[case.key]), case


def _fails_alike(result: CheckResult, on_base: CheckResult) -> bool:
    """Whether both fail in the same way. With no new failed test, the cause may still be new."""
    if (result.reported is None) != (on_base.reported is None):
        return False
    if len(result.faults) > len(on_base.faults) or (on_base.failures and not result.failures):
        return False
    counting = _counts_failures(result) and _counts_failures(on_base)
    return counting or result.exit_code in (0, on_base.exit_code)


def _counts_failures(result: CheckResult) -> bool:
    """Whether the exit code is the number of failed tests, as Mocha's is. A fix then changes it."""
    return result.exit_code == min(len(result.failures), 255)

"""Turns a trial into what people and agents are told: the tests that failed, or else the cause."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from textwrap import indent

from agent_runtime.core import causes
from agent_runtime.core.view import WORKSPACE
from agent_runtime.engines.excerpt import shorten
from agent_runtime.runs.results import Check, FailedTest, Tally
from agent_runtime.workflows.evaluation.check_results import CheckResult, split_failures, status
from agent_runtime.workflows.evaluation.junit import Case

Mask = Callable[[str], str]

_OUTPUT_BYTES, _MOST_FAILURES, _MESSAGE_LINES, _MOST_FAULTS = 6000, 20, 5, 3
# Messages that leave the reason to the trace below them.
_SAYS_NOTHING = re.compile(
    r"(collection failure|(test )?(failed|failure)|error)?\.?", re.IGNORECASE
)
_CHECKOUT = re.compile(rf"(file://)?{WORKSPACE}/")


def explain(
    trial: CheckResult, on_base: CheckResult | None, mask: Mask, reports: Sequence[str] = ()
) -> Check:
    """`reports` are the worker's globs."""
    new, old = split_failures(trial, on_base)
    ranked = [*((case, True) for case in new), *((case, False) for case in old)]
    said, output = status(trial, on_base), _shown(trial.output, mask)
    cause = [] if said == "passed" else list(_cause(trial, output, mask))
    if on_base and on_base.failed and trial.failed and not new:
        cause += _against_the_base(trial, on_base, said == "already_failing", reports)
    return Check(
        command=trial.command,
        exit_code=trial.exit_code,
        status=said,
        output=shorten(output, _OUTPUT_BYTES),
        tests=_tally(trial, len(new)),
        failures=tuple(_failed(case, is_new, mask) for case, is_new in ranked[:_MOST_FAILURES]),
        cause="\n".join(filter(None, cause)),
    )


def cause_of_check(trial: CheckResult, mask: Mask) -> str:
    """Why it did not pass, in a few lines, where there is no base to compare with."""
    check = explain(trial, None, mask)
    return "\n".join(filter(None, (check.cause, *_failures(check, 3, compared=False))))


def in_words(check: Check) -> str:
    """For an agent."""
    code = "" if check.exit_code is None else f", exit code {check.exit_code}"
    tests = check.tests
    counts = f". Tests: {tests.passed} passed, {tests.failed} failed" if tests else ""
    parts = {
        "failed_tests": "\n".join(_failures(check, _MOST_FAILURES, compared=True)),
        "cause": check.cause,
        "output": check.output.strip(),
    }
    sections = (f"<{tag}>\n{text}\n</{tag}>" for tag, text in parts.items() if text)
    return "\n".join([f"`{check.command}`: {check.status}{code}{counts}", *sections])


def _failures(check: Check, most: int, *, compared: bool) -> Iterator[str]:
    shown = check.failures[:most]
    for test in shown:
        age = " (new)" if test.new else " (also fails without the change)"
        yield f"{test.name}{age if compared else ''}\n{indent(test.message, '  ')}".rstrip()
    if check.tests and (more := check.tests.failed - len(shown)):
        yield f"… and {more} more"


def _shown(text: str, mask: Mask) -> str:
    """Colours go first, since one could split a secret. Nothing is cut before it is masked."""
    return _CHECKOUT.sub("", mask(causes.readable(text)))


def _tally(trial: CheckResult, newly_failed: int) -> Tally | None:
    if not (trial.reported and trial.reported.cases):
        return None
    count = Counter(case.outcome for case in trial.reported.cases)
    return Tally(
        passed=count["passed"],
        failed=count["failed"],
        skipped=count["skipped"],
        newly_failed=newly_failed,
    )


def _failed(case: Case, new: bool, mask: Mask) -> FailedTest:
    message = case.message.strip()
    if _SAYS_NOTHING.fullmatch(message):
        trace = causes.cause_of_output(shorten(_shown("".join(case.trace), mask)))
        message = trace or message or case.type
    elif case.type.endswith(("Error", "Exception")):
        kind = case.type.rpartition(".")[2]
        message = message if kind in message else f"{kind}: {message}"
    return FailedTest(
        name=causes.clip(" ".join(_shown(case.title, mask).split())) or "(no name)",
        message=causes.first_lines(shorten(_shown(message, mask)), _MESSAGE_LINES),
        new=new,
    )


def _cause(trial: CheckResult, output: str, mask: Mask) -> Iterator[str]:
    if trial.is_error:
        yield causes.cause_of_error(output)
    elif trial.failures or trial.exit_code == 0:
        yield from causes.runtime_lines(output)
        if trial.failures and trial.exit_code == 0:
            yield "It exited with 0, but its report has failed tests."
    # A flow's problems are findings already.
    elif not trial.problems:
        yield causes.cause_of_output(output) or f"It exited with {trial.exit_code}, and no output."
        if not trial.started and trial.exit_code is not None:
            yield "A program is missing or cannot be run. Install it in `setup`, or on the host."
    yield from (causes.clip(_shown(fault, mask)) for fault in trial.faults[:_MOST_FAULTS])


def _against_the_base(
    trial: CheckResult, on_base: CheckResult, excused: bool, reports: Sequence[str]
) -> Iterator[str]:
    """What a reader could not guess where both fail, and no new failed test tells them apart."""
    if not trial.started or trial.is_error or trial.problems:
        return
    if not excused:
        if on_base.reported and not trial.reported:
            yield "It wrote no test report. Without this change, it writes one."
        elif trial.exit_code != on_base.exit_code:
            yield f"It {_ending(trial)}. Without this change, it {_ending(on_base)}."
        elif on_base.failures and not trial.failures:
            yield "No test failed, so the base's failed tests do not explain this."
    elif not (trial.reported and on_base.reported):
        why = "It wrote no file that `reports` names" if reports else "`reports` is not set"
        yield f"{why}, so only exit codes were compared. A new failure could be hidden."
    else:
        ran = {case.key for case in trial.reported.cases if case.outcome != "skipped"}
        passed = {case.key for case in on_base.reported.cases if case.outcome == "passed"}
        if gone := len(passed - ran):
            yield f"Of the tests that pass without this change, {gone} did not run."


def _ending(trial: CheckResult) -> str:
    if trial.exit_code is None:
        return "ran out of time" if trial.started else "could not start"
    return f"exited with {trial.exit_code}"

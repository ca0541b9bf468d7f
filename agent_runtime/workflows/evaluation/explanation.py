"""Explains a check's result to people and agents: the tests that failed, or else the cause."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from textwrap import indent

from agent_runtime.core import causes
from agent_runtime.core.sentences import Sentence, edited, say, sentence_of, together
from agent_runtime.core.sentences.recognizing import recognized
from agent_runtime.core.view import WORKSPACE
from agent_runtime.engines.excerpt import shorten
from agent_runtime.machines.checks.check_results import CheckResult, split_failures, status
from agent_runtime.machines.checks.junit import Case
from agent_runtime.runs.results import Check, FailedTest, Tally

Mask = Callable[[Sentence | str], Sentence | str]

_OUTPUT_BYTES, _MOST_FAILURES, _MESSAGE_LINES, _MOST_FAULTS = 6000, 20, 5, 3
# Failure messages that say nothing, so the reason must come from the trace.
_SAYS_NOTHING = re.compile(
    r"(collection failure|(test )?(failed|failure)|error)?\.?", re.IGNORECASE
)
_CHECKOUT = re.compile(rf"(file://)?{WORKSPACE}/")


def explain(
    result: CheckResult, on_base: CheckResult | None, mask: Mask, reports: Sequence[str] = ()
) -> Check:
    """`reports` are the worker's globs."""
    new, old = split_failures(result, on_base)
    ranked = [*((case, True) for case in new), *((case, False) for case in old)]
    check_status, output = status(result, on_base), _cleaned(result.output, mask)
    cause = [] if check_status == "passed" else list(_cause(result, output, mask))
    if on_base and on_base.failed and result.failed and not new:
        cause += _against_the_base(result, on_base, check_status == "already_failing", reports)
    why = together(cause, "\n")
    return Check(
        command=result.command,
        exit_code=result.exit_code,
        status=check_status,
        output=shorten(output, _OUTPUT_BYTES),
        tests=_tally(result, len(new)),
        failures=tuple(_failed(case, is_new, mask) for case, is_new in ranked[:_MOST_FAILURES]),
        cause=str(why),
        sentence=sentence_of(why),
    )


def cause_of_check(result: CheckResult, mask: Mask) -> str:
    """Why a check did not pass, in a few lines, when there is no base to compare with."""
    check = explain(result, None, mask)
    return "\n".join(filter(None, (check.cause, *_failures(check, 3, compared=False))))


def describe_check(check: Check) -> str:
    """The check as text for an agent's prompt."""
    code = "" if check.exit_code is None else f", exit code {check.exit_code}"
    tests = check.tests
    counts = f". Tests: {tests.passed} passed, {tests.failed} failed" if tests else ""
    parts = {
        "failed_tests": "\n".join(_failures(check, _MOST_FAILURES, compared=True)),
        "cause": check.cause,
        "output": check.output.strip(),
    }
    sections = (f"<{tag}>\n{text}\n</{tag}>" for tag, text in parts.items() if text)
    owner = f" (a check of {check.worker})" if check.worker else ""
    return "\n".join([f"`{check.command}`{owner}: {check.status}{code}{counts}", *sections])


def _failures(check: Check, most: int, *, compared: bool) -> Iterator[str]:
    shown = check.failures[:most]
    for test in shown:
        age = " (new)" if test.new else " (also fails without the change)"
        yield f"{test.name}{age if compared else ''}\n{indent(test.message, '  ')}".rstrip()
    if check.tests and (more := check.tests.failed - len(shown)):
        yield f"… and {more} more"


def _cleaned(text: str, mask: Mask) -> str:
    """Strips colour codes, which could split a secret, and masks. Truncate only after this."""
    return str(_cleaned_words(text, mask))


def _cleaned_words(words: Sentence | str, mask: Mask) -> Sentence | str:
    return edited(mask(edited(words, causes.readable)), partial(_CHECKOUT.sub, ""))


def _tally(result: CheckResult, newly_failed: int) -> Tally | None:
    if not (result.reported and result.reported.cases):
        return None
    count = Counter(case.outcome for case in result.reported.cases)
    return Tally(
        passed=count["passed"],
        failed=count["failed"],
        skipped=count["skipped"],
        newly_failed=newly_failed,
    )


def _failed(case: Case, new: bool, mask: Mask) -> FailedTest:
    message = case.message.strip()
    if _SAYS_NOTHING.fullmatch(message):
        trace = causes.cause_of_output(shorten(_cleaned("".join(case.trace), mask)))
        message = trace or message or case.type
    elif case.type.endswith(("Error", "Exception")):
        kind = case.type.rpartition(".")[2]
        message = message if kind in message else f"{kind}: {message}"
    return FailedTest(
        name=causes.clip(" ".join(_cleaned(case.title, mask).split())) or "(no name)",
        message=causes.first_lines(shorten(_cleaned(message, mask)), _MESSAGE_LINES),
        new=new,
    )


def _cause(result: CheckResult, output: str, mask: Mask) -> Iterator[Sentence | str]:
    if result.error is not None:
        yield edited(_cleaned_words(result.error, mask), causes.cause_of_error)
    elif result.failures or result.exit_code == 0:
        yield from (recognized(line, "output") for line in causes.runtime_lines(output))
        if result.failures and result.exit_code == 0:
            yield say("evaluation.cause.hidden_failures")
    # A flow's problems are findings already.
    elif not result.problems:
        lines = recognized(causes.cause_of_output(output), "output")
        yield lines or say("evaluation.cause.no_output", exit_code=str(result.exit_code))
        if not result.started and result.exit_code is not None:
            yield say("evaluation.cause.no_program")
    for fault in result.faults[:_MOST_FAULTS]:
        yield edited(_cleaned_words(fault, mask), causes.clip)


def _against_the_base(
    result: CheckResult, on_base: CheckResult, excused: bool, reports: Sequence[str]
) -> Iterator[Sentence]:
    """Explains the status of a check that also fails on the base, with no newly failed test."""
    if not result.started or result.error is not None or result.problems:
        return
    if not excused:
        if on_base.reported and not result.reported:
            yield say("evaluation.base.no_report")
        elif result.exit_code != on_base.exit_code:
            yield say(
                "evaluation.base.ends_otherwise", now=_ending(result), before=_ending(on_base)
            )
        elif on_base.failures and not result.failures:
            yield say("evaluation.base.no_failed_test")
    elif not (result.reported and on_base.reported):
        yield say("evaluation.base.no_file" if reports else "evaluation.base.no_reports")
    else:
        ran = {case.key for case in result.reported.cases if case.outcome != "skipped"}
        passed = {case.key for case in on_base.reported.cases if case.outcome == "passed"}
        if gone := len(passed - ran):
            yield say("evaluation.base.did_not_run", count=gone)


def _ending(result: CheckResult) -> Sentence:
    if result.exit_code is None:
        return say("evaluation.end.timed_out" if result.started else "evaluation.end.not_started")
    return say("evaluation.end.exited", exit_code=result.exit_code)

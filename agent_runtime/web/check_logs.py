"""A failed check's output, with its failure marked and what lies far from that folded."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from agent_runtime.runs.results import Check

_BEFORE, _AFTER, _SHORTEST_FOLD = 3, 5, 4
_SHORTEST_CLUE = 4


@dataclass(frozen=True)
class LogLine:
    text: str
    marked: bool


@dataclass(frozen=True)
class Stretch:
    lines: Sequence[LogLine]
    folded: bool


@dataclass(frozen=True)
class Log:
    stretches: Sequence[Stretch]
    has_cause: bool
    """Every line of the check's `cause` is marked here, so it need not be said twice."""


def of(check: Check) -> Log:
    clues = [re.compile(rf"(?<!\w){re.escape(clue)}{end}") for clue, end in set(_clues(check))]
    lines = [
        LogLine(line, any(clue.search(line) for clue in clues))
        for line in check.output.rstrip().split("\n")
    ]
    marked = [n for n, line in enumerate(lines) if line.marked]
    # With nothing to mark, the end of an output says the most.
    near = {m for n in marked or [len(lines) - 1] for m in range(n - _BEFORE, n + _AFTER + 1)}
    stretches = []
    for far, group in groupby(range(len(lines)), lambda n: n not in near):
        own = [lines[n] for n in group]
        stretches.append(Stretch(own, far and len(own) >= _SHORTEST_FOLD))
    said = "\n".join(lines[n].text for n in marked)
    has_cause = all(line.strip() in said for line in check.cause.split("\n"))
    return Log(stretches, has_cause)


def _clues(check: Check) -> Iterator[tuple[str, str]]:
    """Text that marks a line, and what must hold after it: `test_fee` is not `test_fees`."""
    said = check.cause.split("\n")
    # Where some tests fail on the base too, the reader came for the others.
    for test in [test for test in check.failures if test.new] or check.failures:
        name = re.split(r"::| [>›] ", test.name)[-1]
        said.append(name.rpartition(".")[2] if re.fullmatch(r"[\w.]+", name) else name)
        # A report puts the exception's name before a message that the output may have alone.
        said += (re.sub(r"^\w*(Error|Exception): ", "", line) for line in test.message.split("\n"))
    for line in map(str.strip, said):
        if len(line) >= _SHORTEST_CLUE:
            yield (line[:-1], "") if line.endswith("…") else (line, r"(?!\w)")

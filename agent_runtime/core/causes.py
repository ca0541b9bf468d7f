"""Picks the few lines of a program's output that say why it failed.

They are only shown to people and agents. No status or permission depends on them.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise, takewhile

_MOST_LINES, _ASSERTION_LINES, _LAST_LINES, _LINE_LENGTH = 10, 4, 4, 300

# pytest writes the escape character as `#x1B` in its reports.
_ESCAPE = re.compile(
    r"(?:\x1b|#x1B)\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b\(B"
)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
# What the runtime itself adds to the end of an output.
_RUNTIME_PREFIXES = (
    "Simdeong refused the connection to ",
    "Stopped at its limit of ",
    "The sandbox's limit: ",
    "The preview never answered ",
    "The browser did not get to the end ",
)
_EXCEPTION = r"[\w.$]*(?:Error|Exception)(?: \[\w+\])?(?::|$)"
_STACK = re.compile(r"\s*(?:at \S|❯ |stack backtrace:|note: |(?:code|name|stack): |\.\.\.$|Ran \d)")


@dataclass(frozen=True)
class _Runner:
    """How a test runner prints a failure. Each pattern's one group is what is shown."""

    heading: str
    assertion: str = r"(.+)"
    """Matches the assertion's first line, somewhere below the heading."""
    continued: str = r"(.+)"
    chained: bool = False
    """Whether the last assertion counts, as in Python, where an exception follows its causes."""


_RUNNERS = (
    _Runner(r"_+ ([^_ ].*|_\S.*) _+$", rf"E\s+({_EXCEPTION}.*|assert .*)", r"E\s+(.+)", True),
    _Runner(r"_+ ([^_ ].*|_\S.*) _+$", r"E\s+(.+)", r"E\s+(.+)"),  # pytest, with no exception
    _Runner(r"(?:FAIL|ERROR): (\S+ \(.+\).*)", rf"({_EXCEPTION}.*)", chained=True),  # unittest
    _Runner(r"\s*● (?!Console)(.+)"),  # Jest
    _Runner(r" FAIL  (.+)", continued=r"([^-+\s].*)"),  # Vitest, without its diff
    _Runner(r"\s*not ok \d+ - (.+)", r"\s+error: (?!'\d+ subtests? failed)(?:\|-)?(.*)"),  # TAP
    _Runner(r"\s*✖ (.+) \([\d.]+ms\)", rf"\s+({_EXCEPTION}.*)"),  # node --test
    _Runner(r"---- (.+) stdout ----", r"thread .* (panicked at .+)"),  # cargo test
    _Runner(r"\s*--- FAIL: (\S+)", r"\s+(\S+\.go:\d+: .*)", r"\s{8}(.+)"),  # go test
)
_ERROR = re.compile(
    rf"^\s*(?:E\s+|Caused by: )?{_EXCEPTION}"
    r"|^\s*(?:FAILED \S+::|ERROR |\[ERROR\] |npm (?:error|ERR!) |ERR_PNPM_|× |e: |panic: )"
    r"|(?i:\b(?:error|fatal)(?:\[\w+\]| TS\d+)?:)"
    r"|: (?:command )?not found$|: No such file or directory$|: Permission denied$"
    r"|^\S+\.\w+:\d+:\d+: (?!warning|note)|^\s+\d+:\d+\s+error "
    r"|Segmentation fault|\bKilled\b|No module named |^\* What went wrong:"
)
# Lines that continue an error: uv's and Cargo's reasons, and a compiler's source location.
_REASON = re.compile(r"\s*(?:cause: |Caused by:|[├╰]─▶|--> )|\s{4,}[a-z`]")
_NOISE = re.compile(
    r"(?i:^\W*(?:npm )?warn)|A complete log of this run|^npm (?:error|ERR!) (?:\s|path |command )"
    r"|^error: (?:could not compile|test failed, to rerun)|\(from versions: "
    r"|^\[ERROR\] (?:To see the full|Re-run Maven|For more information|\[Help|Please refer|->)"
)


def readable(output: str) -> str:
    """Without colours and other control codes. A line that was redrawn keeps its last form."""
    lines = _ESCAPE.sub("", output).split("\n")
    return _CONTROL.sub("", "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines))


def cause_of_output(output: str) -> str:
    """The lines that explain a failure. Mask secrets first, since this drops and cuts lines."""
    ours = runtime_lines(output)
    lines = [line for line in _lines(output) if not line.startswith(_RUNTIME_PREFIXES)]
    picked = _failed_tests(lines) or _errors(lines) or _with_text(lines)[-_LAST_LINES:]
    return "\n".join([*ours, *picked[:_MOST_LINES]])


def cause_of_error(text: str) -> str:
    """For an error whose first line says what happened, with a program's output below it."""
    what, _, output = readable(text).strip().partition("\n")
    return "\n".join(filter(None, (clip(what, 2 * _LINE_LENGTH), cause_of_output(output))))


def runtime_lines(output: str) -> list[str]:
    """The lines that the runtime added. A refused host or a limit is the best explanation."""
    return list(
        dict.fromkeys(line for line in _lines(output) if line.startswith(_RUNTIME_PREFIXES))
    )[-3:]


def first_lines(text: str, count: int) -> str:
    return "\n".join(_with_text(_lines(text))[:count])


def clip(line: str, limit: int = _LINE_LENGTH) -> str:
    return line if len(line) <= limit else line[: limit - 1] + "…"


def _lines(text: str) -> list[str]:
    return [clip(line.rstrip()) for line in readable(text).split("\n")]


def _with_text(lines: Iterable[str]) -> list[str]:
    return [line.strip() for line in lines if re.search(r"\w", line)]


def _failed_tests(lines: Sequence[str]) -> list[str]:
    found: list[tuple[str, ...]] = []
    explained: set[int] = set()
    for runner in _RUNNERS:
        headings = [
            (n, m[1]) for n, line in enumerate(lines) if (m := re.match(runner.heading, line))
        ]
        for (start, name), (end, _) in pairwise([*headings, (len(lines), "")]):
            if start in explained or re.search(r"# (TODO|SKIP)", lines[start]):
                continue
            if assertion := _assertion(runner, lines[start + 1 : end]):
                explained.add(start)
                found.append((name, *(f"  {line}" for line in assertion)))
    return [line for failure in dict.fromkeys(found) for line in failure]


def _assertion(runner: _Runner, lines: Sequence[str]) -> list[str]:
    starts = [(n, m[1]) for n, line in enumerate(lines) if (m := re.match(runner.assertion, line))]
    if not starts:
        return []
    # `assert 0 == 2` below `AssertionError: …` is the same assertion's second line.
    numbers = {n for n, _ in starts}
    openings = [(n, text) for n, text in starts if n - 1 not in numbers]
    start, first = openings[-1 if runner.chained else 0]
    below = takewhile(
        lambda line: not _STACK.match(line), _with_text_unstripped(lines[start + 1 :])
    )
    matches = takewhile(bool, (re.match(runner.continued, line) for line in below))
    return _with_text([first, *(m[1] for m in islice(matches, 9) if m)])[:_ASSERTION_LINES]


def _with_text_unstripped(lines: Iterable[str]) -> Iterator[str]:
    return (line for line in lines if re.search(r"\w", line.removeprefix("E ")))


def _errors(lines: Sequence[str]) -> list[str]:
    found: list[str] = []
    previous = ""
    # Cargo separates its reasons with empty lines.
    lines = [line for line, after in pairwise([*lines, ""]) if line or after != "Caused by:"]
    # npm follows an error with the whole of the command's help.
    for line in takewhile(lambda line: not re.match(r"npm \S+ Usage:", line), lines):
        continues = previous and (_REASON.match(line) or previous.endswith(":"))
        relevant = (continues or _ERROR.search(line)) and not (
            _NOISE.search(line) or _STACK.match(line)
        )
        previous = line if relevant else ""
        if relevant:
            found.append(re.sub(r"^E\s+", "", line))
    return list(dict.fromkeys(_with_text(found)))

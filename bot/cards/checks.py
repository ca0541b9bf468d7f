"""A card's lines about checks. The runtime has picked the failed tests and the cause."""

from collections.abc import Sequence

from bot.cards.parts import dotted, lines, listed
from bot.models import RunsCheck
from bot.strings import Strings
from bot.text.markup import clip, code, fence, one_line

_WORST_FIRST = ("newly_failing", "not_run", "already_failing", "passed")


def check_lines(t: Strings, found: Sequence[RunsCheck], rows: int) -> str:
    """Failures come first, and are never all cut. The first one has the most room."""
    ranked = sorted(found, key=lambda check: _WORST_FIRST.index(check.status))
    told: set[str] = set()

    def line(check: RunsCheck) -> str:
        heading = t(f"card.check.{check.status}", command=code(check.command, 60 if rows else 24))
        owner = check.worker and t("card.check.of", worker=code(check.worker, 24))
        why = _why(t, check, rows if check is ranked[0] else rows // 3)
        # One failed setup is the cause for every check after it.
        block = fence(why) if why and why not in told else None
        told.add(why)
        return lines(dotted(heading, owner, *(_counts(t, check) if rows else ())), block)

    return listed(t, ranked, line, max(rows, 1))


def _counts(t: Strings, check: RunsCheck) -> list[str]:
    if not (tests := check.tests):
        return []
    counts = {
        "new": tests.newly_failed,
        "old": tests.failed - tests.newly_failed,
        "all_passed" if check.status == "passed" else "passed": tests.passed,
        "skipped": tests.skipped,
    }
    return [t(f"card.tests.{kind}", count=count) for kind, count in counts.items() if count]


def _why(t: Strings, check: RunsCheck, rows: int) -> str:
    if not rows:
        return ""
    width = 100 + 10 * rows
    cause = t.said(check.sentence, check.cause).splitlines()
    # The last line can be the runtime's own, such as that only exit codes were compared.
    shown = _start(cause[:-1], max(rows, 2), width) + _start(cause[-1:], 1, width)
    # Beside a new failure, the old ones are only counted.
    new = [test for test in check.failures if test.new]
    named = (new or check.failures)[: 1 + rows // 3]
    for test in named:
        message = [f"  {row}" for row in test.message.splitlines()]
        shown += [f"✗ {one_line(test.name, width)}", *_start(message, 2 + rows // 6, width)]
    tests = check.tests
    if named and tests and (more := (tests.newly_failed if new else tests.failed) - len(named)):
        shown.append(t("card.more", count=more))
    return "\n".join(shown)


def _start(rows: Sequence[str], count: int, width: int) -> list[str]:
    shown = [row[: len(row) - len(row.lstrip(" "))] + one_line(row, width) for row in rows[:count]]
    if rows[count:]:
        shown[-1] = clip(f"{shown[-1]} …", width)
    return shown

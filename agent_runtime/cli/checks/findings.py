"""What a check found, and how it is shown."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

_MARKS = {"ok": "ok", "warning": "warn", "failed": "FAIL"}


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "warning", "failed"]
    message: str
    remedy: str | None = None
    cause: str | None = None
    """Names a fault that another check can run into too. It is not shown."""


def ok(check: str, message: str) -> Finding:
    return Finding(check, "ok", message)


def warning(check: str, message: str, remedy: str) -> Finding:
    return Finding(check, "warning", message, remedy)


def failed(check: str, message: str, remedy: str) -> Finding:
    return Finding(check, "failed", message, remedy)


def from_error(check: str, error: object, otherwise: str) -> Finding:
    """Splits an error into its first sentence and its remedy. `otherwise` is the default remedy."""
    message, *remedy = re.split(r"(?<=\.) (?=[A-Z])", str(error), maxsplit=1)
    return failed(check, message, remedy[0] if remedy else otherwise)


def token_of(project: str) -> str:
    """The `cause` of what fails for want of a good token for this project's forge."""
    return f"token:{project}"


def once_each(findings: Sequence[Finding]) -> list[Finding]:
    """Of findings with one cause, only those of the last check, which is the most particular."""
    last = {each.cause: each.check for each in findings}
    return [each for each in findings if not each.cause or each.check == last[each.cause]]


def failures(findings: Iterable[Finding]) -> list[Finding]:
    return [each for each in findings if each.status == "failed"]


def as_text(findings: Iterable[Finding]) -> str:
    lines = []
    for each in findings:
        text = each.message + (f"\n→ {each.remedy}" if each.remedy else "")
        lines.append(
            f"{_MARKS[each.status]:5} {each.check:11} {text}".replace("\n", "\n" + 18 * " ")
        )
    return "\n".join(lines)

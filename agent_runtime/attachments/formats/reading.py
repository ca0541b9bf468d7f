"""What reading a file gives, and the limits that all formats share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

MAX_UNPACKED_BYTES = 32 * 2**20
MAX_CELLS = 1_000_000
MAX_MEMBERS = 1000
_NUMBERS_LISTED = 10

GapCode = Literal[
    "misfit_bytes",
    "guessed_encoding",
    "pages_without_text",
    "pictures_left_out",
    "member_left_out",
    "more_warnings",
    "masked",
]


@dataclass(frozen=True)
class Gap:
    """A way in which the text may differ from what the person sees in the file."""

    code: GapCode
    file: str
    detail: str


@dataclass(frozen=True)
class Reading:
    text: str
    gaps: list[Gap] = field(default_factory=list)


class Unreadable(Exception):
    """Its message goes on from "Cannot read 'name': ", and has no final full stop."""


class OverLimit(Unreadable):
    """It refuses the whole upload, even if one member of an archive is the cause."""

    def __init__(self, limit: str = f"{MAX_UNPACKED_BYTES // 2**20} MiB") -> None:
        super().__init__(f"it unpacks to more than {limit}. Send only the part that matters")


class Budget:
    """Counts bytes against the limit, so that archives within archives cannot multiply it."""

    def __init__(self) -> None:
        self.left = MAX_UNPACKED_BYTES

    def spend(self, size: int) -> None:
        self.left -= size
        if self.left < 0:
            raise OverLimit


def pictures_gap(name: str, count: int) -> list[Gap]:
    return [Gap("pictures_left_out", name, str(count))] if count else []


def listed(numbers: Sequence[int]) -> str:
    shown = ", ".join(map(str, numbers[:_NUMBERS_LISTED]))
    return shown if len(numbers) <= _NUMBERS_LISTED else f"{shown}, … ({len(numbers):,})"

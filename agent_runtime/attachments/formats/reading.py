"""What reading a file gives, and the limits that all formats share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from agent_runtime.core.sentences import Sentence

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
CauseCode = Literal[
    "heic",
    "bitmap",
    "other_archive",
    "hwp",
    "hwpx",
    "old_word",
    "powerpoint",
    "outlook",
    "xlsb",
    "open_document",
    "iwork",
    "office_password",
    "pdf_password",
    "zip_password",
    "compression",
    "nested",
    "packed_image",
    "scanned_pdf",
    "only_pictures",
    "empty_mhtml",
    "binary",
    "damaged_pdf",
    "damaged_gzip",
    "damaged_mhtml",
    "damaged_html",
    "damaged_office",
    "damaged_zip",
    "damaged_member",
    "nothing_readable",
    "too_many_bytes",
    "too_many_cells",
    "too_many_files",
    "too_slow",
    "too_much_memory",
]


@dataclass(frozen=True)
class Cause:
    """Why a file cannot be read."""

    code: CauseCode
    fields: dict[str, str | int]
    members: dict[str, "Cause"] = field(default_factory=dict)
    """For an archive: the causes of some of its files, by path."""

    def sentence(self) -> "Sentence":
        """It goes on from "Cannot read 'name': ", and has no final full stop."""
        # This import would double the time that the reader's process takes for a sound file.
        from agent_runtime.core.sentences import joined, say

        members = (
            say("upload.in_member", path=repr(path), cause=cause.sentence())
            for path, cause in self.members.items()
        )
        return joined(say(f"upload.cause.{self.code}", **self.fields), *members, by=". ")


@dataclass(frozen=True)
class Gap:
    """A way in which the text may differ from what the person sees in the file."""

    code: GapCode
    file: str
    detail: str
    cause: Cause | None = None
    """Set if `detail` is a cause, in English."""


@dataclass(frozen=True)
class Reading:
    text: str
    gaps: list[Gap] = field(default_factory=list)


class Unreadable(Exception):
    def __init__(self, cause: Cause | CauseCode, **fields: str | int) -> None:
        self.cause = cause if isinstance(cause, Cause) else Cause(cause, fields)

    def __str__(self) -> str:
        return str(self.cause.sentence())


class OverLimit(Unreadable):
    """It refuses the whole upload, even if one member of an archive is the cause."""

    def __init__(
        self, code: CauseCode = "too_many_bytes", most: int = MAX_UNPACKED_BYTES // 2**20
    ) -> None:
        super().__init__(code, most=most)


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

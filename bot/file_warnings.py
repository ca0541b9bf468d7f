"""Tells the sender where the text that the agent got differs from their file."""

from collections.abc import Sequence

from bot.models import UploadedFile
from bot.strings import Strings
from bot.text.markup import code, plain

_SHOWN = 6
_MINOR = ("guessed_encoding", "pictures_left_out", "masked")


def file_warnings(t: Strings, files: Sequence[UploadedFile]) -> str:
    """Empty if every file was read whole."""
    warnings = [warning for file in files for warning in file.warnings or ()]
    lines = [
        f"{'-#' if each.code in _MINOR else '⚠️'} {code(each.file, 60)}: "
        + plain(t.said(each.sentence, each.message), 240)
        for each in warnings[:_SHOWN]
    ]
    if rest := warnings[_SHOWN:]:
        count = sum(int(each.detail) if each.code == "more_warnings" else 1 for each in rest)
        lines.append(t("file_warning.rest", number=count))
    return "\n".join(lines)

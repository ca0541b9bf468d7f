"""Turns bytes into text. chardet alone chooses the encoding."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from write_agents import image_type as image_type

UNICODE = (
    *("ascii", "utf-8", "utf-8-sig"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
)
# Each further encoding makes a short text in one of the others more likely to be misread.
ENCODINGS = (*UNICODE, "cp949", "cp1252", "cp1250", "cp932", "gb18030")

_TERMINAL = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(?:\a|\x1b\\)|\([0B]|[=>78])")
# The middle of a long run of ASCII, and NULs that a writer reserved, would crowd out the letters
# that tell encodings apart. ASCII before a NUL stays: it shows that the file is not all UTF-16.
_FILLER = re.compile(
    rb"(?<![\t-~])(?![\t-~]*+\0)([\t-~]{64})(?:[\t-~]{4})+([\t-~]{32})|(?<=[^\0])\0{4,}\Z"
)
# Logs use these as separators and terminal codes, but chardet takes them for signs of binary data.
_LOG_CONTROLS = bytes.maketrans(b"\x01\a\b\x1b", b"    ")
# One damaged letter rules its encoding out, so chardet reads no further than it needs.
_WINDOW = 256


@dataclass(frozen=True)
class Text:
    text: str
    """Bytes that do not fit the encoding are U+FFFD."""
    encoding: str
    is_guess: bool
    """Whether another encoding may well be the right one."""
    misfit_lines: tuple[int, ...]
    """The lines, counted from 1, with bytes that do not fit."""


def decode(data: bytes, encodings: Sequence[str] = ENCODINGS) -> Text | None:
    """The tidied text, or None for binary data."""
    import chardet  # It takes 35 MB once it has been called.

    # A log that was truncated while its writer held it open starts with a run of NULs.
    data = re.sub(rb"\A\0{4,}(?=[^\0])", b"", data)
    found = chardet.detect(
        _FILLER.sub(rb"\1\2", data.translate(_LOG_CONTROLS)),
        max_bytes=_WINDOW,
        include_encodings=encodings,
        no_match_encoding="utf-8",
        compat_names=False,
    )
    if (encoding := found["encoding"]) is None:
        return None
    text = data.decode(encoding, errors="replace").strip("\0")
    # NULs within the text are what is left of a part in UTF-16.
    lines = enumerate(_with_newlines(text).split("\n"), 1)
    misfits = tuple(number for number, line in lines if "\ufffd" in line or "\0" in line)
    is_guess = encoding not in UNICODE and found["confidence"] < chardet.MINIMUM_THRESHOLD
    return Text(tidy(text), encoding, is_guess, misfits)


def tidy(text: str) -> str:
    """With \\n line ends, composed letters (NFC), and no terminal codes to hide a secret in."""
    text = _TERMINAL.sub("", text).replace("\ufeff", "").replace("\0", "")
    return unicodedata.normalize("NFC", _with_newlines(text))


def _with_newlines(text: str) -> str:
    return re.sub(r"\r\r\n|\r\n?", "\n", text)

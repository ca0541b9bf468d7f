"""Turns bytes into text. chardet alone chooses the encoding."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

UNICODE = (
    *("ascii", "utf-8", "utf-8-sig"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
)
# Each further encoding makes a short text in one of the others more likely to be misread.
ENCODINGS = (*UNICODE, "cp949", "cp1252", "cp1250", "cp932", "gb18030")

_IMAGES = {
    rb"\x89PNG\r\n\x1a\n": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"RIFF....WEBP": "image/webp",
}
_TERMINAL = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(?:\a|\x1b\\)|\([0B]|[=>78])")
_BYTE_ORDER_MARK = re.compile(rb"\xef\xbb\xbf|\xff\xfe(\0\0)?|(\0\0)?\xfe\xff")
_SAMPLED_START = 256
_SAMPLED_WORDS = 50
# Logs use these as separators and terminal codes, but chardet takes them for signs of binary data.
_LOG_CONTROLS = bytes.maketrans(b"\x01\a\b\x1a\x1b\x1c\x1d\x1e\x1f", b" " * 9)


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
        _sample(data), include_encodings=encodings, no_match_encoding="utf-8", compat_names=False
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


def image_type(data: bytes) -> str | None:
    """The media type, if it is an image that models take."""
    return next((kind for sign, kind in _IMAGES.items() if re.match(sign, data, re.S)), None)


def _with_newlines(text: str) -> str:
    return re.sub(r"\r\r\n|\r\n?", "\n", text)


def _sample(data: bytes) -> bytes:
    """What chardet is shown: the part of the file that says most about its encoding.

    Given a whole log, chardet weighs only its first 16 kB, which may be all ASCII. It also rules
    out the right encoding, even against a byte-order mark, for one damaged letter anywhere.
    """
    if mark := _BYTE_ORDER_MARK.match(data):
        return mark[0]
    data = re.sub(rb"(?<=[^\0]\0{3})(?:\0{4})+\Z", b"", data)  # Space that a writer reserved.
    start = data[:_SAMPLED_START]
    if b"\0" in start.rstrip(b"\0"):
        return data[: 16 * _SAMPLED_START]  # UTF-16 and UTF-32 do not split into words.
    if len(data := data.rstrip(b"\0") or data) <= _SAMPLED_START:
        return data.translate(_LOG_CONTROLS)
    lines = (line for line in data.split(b"\n") if not line.isascii() and b"\0" not in line)
    words = (word for line in lines for word in re.split(rb"[\x01-/:-?]", line))
    ranked = Counter(word for word in words if not word.isascii()).most_common(_SAMPLED_WORDS)
    common = [word for word, count in ranked if 10 * count >= ranked[0][1]]
    # The start may declare an encoding, or show that this is no text. A cut may split its letters.
    return b" ".join([re.sub(rb"[\x80-\xff]", b"", start), *common]).translate(_LOG_CONTROLS)

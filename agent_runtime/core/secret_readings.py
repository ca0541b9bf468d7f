"""Searches a text as it is written, and as a terminal, a page or a parser would read it.

A colour code or an escape can touch a secret or split it, and a view that strips it shows the
secret whole. So each search is repeated without them, and its matches are placed in the original.
"""

import bisect
import html
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from agent_runtime.core.masking import Match, Spans

_SLASHES = r"\\{1,8}+"
"""Each further level of JSON or `repr` doubles them."""
_ESC = rf"(?:\x1b|{_SLASHES}(?:u001[bB]|x1[bB]|033|e)|#x1B|\^\[|%1[bB])"
_CSI = rf"(?:{_ESC}\[|\x9b|{_SLASHES}(?:u00|x)9[bB])"
_BELL = rf"(?:\x07|{_SLASHES}(?:u0007|x07|007|a))"
# A title or a link. It ends at the next escape, so that a row of unended ones takes linear time.
_STRING = rf"[\]P^_](?:(?!{_ESC}|{_BELL}).){{0,2000}}+(?:{_BELL}|{_ESC}{_SLASHES})"
_COMMAND = r"[0-?]{0,64}+[ -/]{0,4}+[@-~]"
_TERMINAL = rf"{_CSI}{_COMMAND}|{_ESC}(?:{_STRING}|\([0AB])"
_INVISIBLE = (
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f"
    r"\ufeff\U000e0000-\U000e01ef]"
)
_ESCAPE = re.compile(
    # The lookahead lets the search pass over ordinary characters quickly.
    rf"(?=[\\#^%&*~]|{_INVISIBLE})(?!\r\n)({_TERMINAL}|\x1b[0-~]|{_INVISIBLE}"
    rf"|{_SLASHES}(?:u[0-9a-fA-F]{{4}}|x[0-9a-fA-F]{{2}}|[nrt\"'/_*.-])|%[0-7][0-9a-fA-F]"
    r"|&(?:#\d{1,7}|#x[0-9a-fA-F]{1,6}|quot|amp);|\*{2,3}|~~|(?<=[\w-])\*(?=[\w-]))"
)
_IS_TERMINAL, _IS_INVISIBLE = re.compile(_TERMINAL), re.compile(_INVISIBLE)
_STAYS_IN_PLACE = re.compile(rf"{_CSI}(?:[\d;:]*m|0?K)|{_ESC}[\]P^_(].*")
# These can carry a command, which whoever approves it must see.
_NEVER_HIDDEN = re.compile(rf"{_ESC}[\]P^_]|{_CSI}.*(?:[ -/<>`|]|;(?!\d))")
_BINARY = 10_000
"""With more undecodable bytes than this it is no text, and has escapes only by chance."""


class _Meanings(NamedTuple):
    """What stands for an escape in each reading."""

    stripped: str
    """As in a view that drops all that it cannot print."""
    on_screen: str
    """Colours are dropped, and what moves the cursor starts a line."""
    apart: str
    """All that is not printed separates words."""


class _Reading:
    def __init__(self, written: Sequence[str], meanings: dict[str, str]) -> None:
        """`written` has plain text and escapes in turn."""
        self._written, self._read = written, list(written)
        self._read[1::2] = map(meanings.__getitem__, written[1::2])
        self.text = "".join(self._read)

    @cached_property
    def _starts(self) -> tuple[list[int], list[int]]:
        read, written = (map(len, parts) for parts in (self._read, self._written))
        return [0, *accumulate(read)], [0, *accumulate(written)]

    def placed(self, match: Match) -> Iterator[Match]:
        """The match in the written text, in pieces if an escape within it must stay visible."""
        read, written = self._starts
        first, last = (bisect.bisect_right(read, at) - 1 for at in (match.start, match.end - 1))
        start = written[first] + (0 if first % 2 else match.start - read[first])
        end = written[last + 1] if last % 2 else written[last] + match.end - read[last]
        for index in range(first | 1, last, 2):
            if _NEVER_HIDDEN.match(self._written[index]):
                if start < written[index]:
                    yield match._replace(start=start, end=written[index])
                    match = match._replace(blocks=False)
                start = written[index + 1]
        yield match._replace(start=start, end=end)


def readings(text: str) -> list[str]:
    return [text, *(reading.text for reading in _other_readings(text))]


def as_read(text: str, match: Match) -> list[str]:
    """The matched value as it is written, and without its escapes if it has any."""
    return readings(text[match.start : match.end])[:2]


def in_any_reading(text: str, search: Callable[[str], Iterable[Match]]) -> list[Match]:
    """A secret blocks only in the first reading that has it, since a waiver names that value."""
    found = list(search(text))
    for reading in _other_readings(text):
        spans = (match for match in search(reading.text) if match.start < match.end)
        if placed := [piece for match in spans for piece in reading.placed(match)]:
            blocked = Spans((match.start, match.end) for match in found if match.blocks)
            found += (
                match._replace(blocks=False) if blocked.overlaps(match.start, match.end) else match
                for match in placed
            )
    return found


def _other_readings(text: str) -> Iterator[_Reading]:
    if text.count("\ufffd") > _BINARY:
        return
    written = _ESCAPE.split(text)
    escapes = list(set(written[1::2]))
    for meanings in dict.fromkeys(zip(*map(_meanings, escapes), strict=True)):
        yield _Reading(written, dict(zip(escapes, meanings, strict=True)))


def _meanings(escape: str) -> _Meanings:
    if _IS_TERMINAL.fullmatch(escape):
        return _Meanings("", "" if _STAYS_IN_PLACE.fullmatch(escape) else "\n", " ")
    if escape[0] == "\x1b":
        return _Meanings(escape[1:], "", " ")
    char = _decoded(escape)
    if _IS_INVISIBLE.fullmatch(char):
        return _Meanings("", "\n" if char in "\r\v\f" else "", " ")
    return _Meanings(char, char, char)


def _decoded(escape: str) -> str:
    match escape[0]:
        case "*" | "~":
            return ""
        case "&":
            return html.unescape(escape)
        case "%":
            return chr(int(escape[1:], 16))
        case "\\":
            name = escape.lstrip("\\")
            if name[1:]:
                code = int(name[1:], 16)
                return "\ufffd" if 0xD800 <= code <= 0xDFFF else chr(code)
            return {"n": "\n", "r": "\r", "t": "\t"}.get(name, name)
    return escape

"""A diff's rows as HTML, with syntax colours and changed words. Neither may lose a character."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Literal, NamedTuple

from markupsafe import Markup

from agent_runtime.web import changed_words
from agent_runtime.web.changed_words import Span
from agent_runtime.web.text import exact

if TYPE_CHECKING:
    from pygments.lexer import Lexer

# Lexers are regular expressions, and some are slow on long input. Beyond this, lines are plain.
_COLOURED_WIDTH = 400
_COLOURING_SECONDS, _MARKING_SECONDS = 2, 1

Kind = Literal["same", "added", "removed", "hunk", "note"]


class Row(NamedTuple):
    kind: Kind
    old: int | None
    new: int | None
    text: str
    continued: bool = False
    """It is a further piece of a line that is too wide for one row."""


@dataclass(frozen=True)
class Line:
    kind: Kind
    old: int | None
    new: int | None
    continued: bool
    html: Markup


class _Token(NamedTuple):
    colour: str
    text: str


class Highlighter:
    """One for a page: its files share the time. When that is up, lines are plain."""

    def __init__(self) -> None:
        self._colouring: float = _COLOURING_SECONDS
        self._marking: float = _MARKING_SECONDS

    def lines(self, rows: Sequence[Row], path: str) -> list[Line]:
        started = time.monotonic()
        lexer = _lexer(path) if rows and self._colouring > 0 else None
        tokens = list(_tokens(rows, lexer, started + self._colouring))
        coloured = time.monotonic()
        marks = _marks(rows, coloured + self._marking)
        self._colouring -= coloured - started
        self._marking -= time.monotonic() - coloured
        return [
            Line(row.kind, row.old, row.new, row.continued, _html(row, own, marks.get(index, ())))
            for index, (row, own) in enumerate(zip(rows, tokens, strict=True))
        ]


def _marks(rows: Sequence[Row], deadline: float) -> dict[int, list[Span]]:
    marks: dict[int, list[Span]] = {}
    for _, group in groupby(range(len(rows)), lambda n: rows[n].kind in ("same", "hunk")):
        block = list(group)
        if any(rows[n].continued for n in block):
            continue
        old, new = ([n for n in block if rows[n].kind == kind] for kind in ("removed", "added"))
        texts = [rows[n].text for n in old], [rows[n].text for n in new]
        before, after = changed_words.find(*texts, deadline)
        marks.update(zip(old + new, before + after, strict=True))
    return marks


def _tokens(rows: Sequence[Row], lexer: "Lexer | None", deadline: float) -> Iterator[list[_Token]]:
    for _, group in groupby(rows, lambda row: row.kind == "hunk"):
        hunk = list(group)
        found = [[_Token("", row.text)] for row in hunk]
        # Each side is highlighted as a whole, because a string may span several lines.
        for kind in ("removed", "added"):
            side = [n for n, row in enumerate(hunk) if row.kind in ("same", kind)]
            coloured = _coloured([hunk[n].text for n in side], lexer, deadline)
            for n, tokens in zip(side, coloured, strict=True):
                found[n] = tokens
        yield from found


def _lexer(path: str) -> "Lexer | None":
    from pygments.lexers import find_lexer_class_for_filename

    found = find_lexer_class_for_filename(path)
    return found() if found else None


def _coloured(lines: Sequence[str], lexer: "Lexer | None", deadline: float) -> list[list[_Token]]:
    bare = [line.removesuffix("\r") for line in lines]
    short = all(len(line) <= _COLOURED_WIDTH for line in bare)
    found = _lexed("\n".join(bare) + "\n", lexer, deadline) if lexer and short and bare else None
    return [
        [*tokens, _Token("c", "␍")] if line.endswith("\r") else tokens
        for line, tokens in zip(lines, found or ([_Token("", each)] for each in bare), strict=True)
    ]


def _lexed(code: str, lexer: "Lexer", deadline: float) -> list[list[_Token]] | None:
    from pygments.token import STANDARD_TYPES

    lines: list[list[_Token]] = [[]]
    seen = []
    # The unprocessed tokens: `get_tokens` would drop a byte-order mark and turn a CR into a line.
    for _, token, value in lexer.get_tokens_unprocessed(code):
        if time.monotonic() > deadline:
            return None
        seen.append(value)
        name = STANDARD_TYPES.get(token, "")
        colour = name if name in ("nf", "nc", "nb", "nt", "nd", "ow") else name[:1]
        colour = colour if colour not in ("n", "o", "p", "w") else ""
        first, *rest = value.split("\n")
        lines[-1].append(_Token(colour, first))
        lines += ([_Token(colour, part)] for part in rest)
    # People approve what they see here, so a lexer that loses a character is not used.
    return lines[:-1] if "".join(seen) == code else None


def _html(row: Row, tokens: Sequence[_Token], marks: Sequence[Span]) -> Markup:
    text = "".join(token.text for token in tokens)
    colours = [token.colour for token in tokens for _ in token.text]

    def coloured(start: int, end: int) -> Iterator[str]:
        for colour, run in groupby(colours[start:end]):
            part = exact(text[start : (start := start + len(list(run)))])
            yield f'<span class="{colour}">{part}</span>' if colour else part

    tag, done = "ins" if row.kind == "added" else "del", 0
    html: list[str] = []
    for start, end in marks:
        html += (*coloured(done, start), f"<{tag}>", *coloured(start, end), f"</{tag}>")
        done = end
    return Markup("".join((*html, *coloured(done, len(text)))))

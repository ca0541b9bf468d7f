"""A git patch as highlighted lines, file by file, within bounds that a phone can draw."""

import codecs
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from markupsafe import Markup

from agent_runtime.web.text import exact

if TYPE_CHECKING:
    from pygments.lexer import Lexer

MAX_FILES = 300
MAX_LINES = 6000
MAX_FILE_LINES = 1500
MAX_WIDTH = 2000
MAX_CHARACTERS = 600_000

# Lexers are regular expressions, and some are slow on long input. Beyond these, lines are plain.
_COLOURED_WIDTH = 400
_COLOURING_SECONDS = 2

_RENAME = re.compile(r"^rename from (.*)\nrename to (.*)", re.MULTILINE)
_BINARY = b"\nGIT binary patch"
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_MODE = re.compile(r"^(?:new|new file|deleted file) mode (\d+)", re.MULTILINE)
_MODES = {"100755": "executable", "120000": "symlink", "160000": "submodule"}

Kind = Literal["same", "added", "removed", "hunk", "note"]
_KINDS: dict[str, Kind] = {"+": "added", "-": "removed", "@": "hunk", "\\": "note"}


@dataclass(frozen=True)
class Line:
    kind: Kind
    old: int | None
    new: int | None
    html: Markup


@dataclass(frozen=True)
class File:
    path: str
    old_path: str | None
    """Set if the file was renamed."""
    notes: Sequence[str]
    """What its lines do not show: that it is new, deleted, moved, binary, executable or a link."""
    added: int
    removed: int
    lines: Sequence[Line]
    cut: bool


@dataclass(frozen=True)
class Patch:
    files: Sequence[File]
    more_files: int
    added: int
    removed: int


def parse(patch: bytes) -> Patch:
    """Deleted files come first, so that the bounds hide them last."""
    sections = sorted(_sections(patch), key=lambda each: "\ndeleted file mode" not in each[0])
    files, added, removed = [], 0, 0
    lines_left, characters_left = MAX_LINES, MAX_CHARACTERS
    deadline = time.monotonic() + _COLOURING_SECONDS
    for index, (head, start, end) in enumerate(sections):
        plus, minus = patch.count(b"\n+", start, end), patch.count(b"\n-", start, end)
        added, removed = added + plus, removed + minus
        if index < MAX_FILES:
            rows, cut = _rows(patch, start, end, min(lines_left, MAX_FILE_LINES), characters_left)
            lines_left -= len(rows)
            characters_left -= sum(map(len, rows))
            path, old_path = _paths(head)
            lines = list(_lines(rows, path, deadline))
            files.append(File(path, old_path, list(_notes(head)), plus, minus, lines, cut))
    return Patch(files, len(sections) - len(files), added, removed)


def _sections(patch: bytes) -> Iterator[tuple[str, int, int]]:
    """Each file's header, and where its hunks lie. They are not copied, as they may be huge."""
    start, last = 0, len(patch) - patch.endswith(b"\n")
    while start < last:
        end = _find(patch, b"\ndiff --git ", start, last)
        hunks = _find(patch, b"\n@@ ", start, end)
        head = patch[start : min(hunks, _find(patch, _BINARY, start, hunks) + len(_BINARY))]
        yield head.decode(errors="surrogateescape").removeprefix("diff --git "), hunks, end
        start = end + 1


def _find(patch: bytes, wanted: bytes, start: int, end: int) -> int:
    found = patch.find(wanted, start, end)
    return end if found < 0 else found


def _paths(head: str) -> tuple[str, str | None]:
    if renamed := _RENAME.search(head):
        return _unquoted(renamed[2]), _unquoted(renamed[1])
    # Otherwise `a/PATH b/PATH` splits in the middle, even if the path has spaces.
    names = head.partition("\n")[0]
    return _unquoted(names[len(names) // 2 + 1 :])[2:], None


def _unquoted(name: str) -> str:
    if not name.startswith('"'):
        return name
    quoted = name[1:-1].encode(errors="surrogateescape")
    return codecs.decode(quoted, "unicode_escape").encode("latin-1").decode(errors="replace")


def _notes(head: str) -> Iterator[str]:
    if "\nnew file mode" in head:
        yield "new"
    if "\ndeleted file mode" in head:
        yield "deleted"
    if "\nrename from " in head:
        yield "renamed"
    if "\nBinary files " in head or "\nGIT binary patch" in head:
        yield "binary"
    if (mode := _MODE.search(head)) and mode[1] in _MODES:
        yield _MODES[mode[1]]
    elif "\nold mode" in head:
        yield "mode"


def _rows(
    patch: bytes, start: int, end: int, lines: int, characters: int
) -> tuple[list[str], bool]:
    """The rows that fit, and whether anything was left out. Each follows a line break."""
    rows: list[str] = []
    cut = False
    while start < end and len(rows) < lines and characters > 0:
        stop = _find(patch, b"\n", start + 1, end)
        # A character takes at most four bytes, so this is enough to tell that a row is too wide.
        row = patch[start + 1 : min(stop, start + 4 * MAX_WIDTH + 2)].decode(
            errors="surrogateescape"
        )
        if len(row) > MAX_WIDTH:
            row, cut = row[:MAX_WIDTH] + "…", True
        rows.append(row)
        start, characters = stop, characters - len(row)
    return rows, cut or start < end


def _lines(rows: Sequence[str], path: str, deadline: float) -> Iterator[Line]:
    lexer = _lexer(path) if rows and time.monotonic() < deadline else None
    starts = [index for index, row in enumerate(rows) if row.startswith("@")]
    for start, end in zip(starts, [*starts[1:], len(rows)], strict=False):
        header, *hunk = rows[start:end]
        numbers = _HUNK.match(header)
        old, new = (int(numbers[1]), int(numbers[2])) if numbers else (0, 0)
        yield Line("hunk", None, None, exact(header))
        # Each side is highlighted as a whole, because a string may span several lines.
        before = iter(_coloured([r[1:] for r in hunk if r[:1] not in ("+", "\\")], lexer, deadline))
        after = iter(_coloured([r[1:] for r in hunk if r[:1] not in ("-", "\\")], lexer, deadline))
        for row in hunk:
            kind = _KINDS.get(row[:1], "same")
            if kind == "note":
                yield Line(kind, None, None, exact(row))
                continue
            was, stays = kind != "added", kind != "removed"
            html = [next(side) for side, has in ((before, was), (after, stays)) if has][-1]
            yield Line(kind, old if was else None, new if stays else None, html)
            old, new = old + was, new + stays


def _lexer(path: str) -> "Lexer | None":
    from pygments.lexers import find_lexer_class_for_filename

    found = find_lexer_class_for_filename(path)
    return found() if found else None


def _coloured(lines: Sequence[str], lexer: "Lexer | None", deadline: float) -> list[Markup]:
    bare = [line.removesuffix("\r") for line in lines]
    short = all(len(line) <= _COLOURED_WIDTH for line in bare)
    found = _spans("\n".join(bare) + "\n", lexer, deadline) if lexer and short and bare else None
    return [
        html + Markup('<span class="c">␍</span>') if line.endswith("\r") else html
        for line, html in zip(lines, found or map(exact, bare), strict=True)
    ]


def _spans(code: str, lexer: "Lexer", deadline: float) -> list[Markup] | None:
    from pygments.token import STANDARD_TYPES

    html, seen = [], []
    # The unprocessed tokens: `get_tokens` would drop a byte-order mark and turn a CR into a line.
    for _, token, value in lexer.get_tokens_unprocessed(code):
        if time.monotonic() > deadline:
            return None
        seen.append(value)
        name = STANDARD_TYPES.get(token, "")
        colour = name if name in ("nf", "nc", "nb", "nt", "nd", "ow") else name[:1]
        parts = str(exact(value)).split("\n")
        if colour not in ("", "n", "o", "p", "w"):
            parts = [part and f'<span class="{colour}">{part}</span>' for part in parts]
        html.append("\n".join(parts))
    # People approve what they see here, so a lexer that loses a character is not used.
    if "".join(seen) != code:
        return None
    return [Markup(line) for line in "".join(html).split("\n")[:-1]]

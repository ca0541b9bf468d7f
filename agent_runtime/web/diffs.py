"""A git patch, file by file, in pages that a phone can draw. Every character is on some page."""

import codecs
import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from agent_runtime.web import folding
from agent_runtime.web.highlighting import Highlighter, Kind, Line, Row

MAX_FILES = 300
MAX_LINES = 6000
MAX_CHARACTERS = 600_000
MAX_WIDTH = 2000
# Lines and characters, on a page that files share. Few people unfold a lockfile.
_FILE_ROOM, _MACHINE_MADE_ROOM = (1500, 100_000), (100, 6000)

_RENAME = re.compile(r"^rename from (.*)\nrename to (.*)", re.MULTILINE)
_BINARY = b"\nGIT binary patch"
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_MODE = re.compile(r"^(?:new|new file|deleted file) mode (\d+)|^index \S+ (1[26]0000)", re.M)
_MODES = {"100755": "executable", "120000": "symlink", "160000": "submodule"}
_KINDS: dict[str, Kind] = {"+": "added", "-": "removed", "@": "hunk", "\\": "note"}


@dataclass(frozen=True)
class File:
    path: str
    old_path: str | None
    """Set if the file was renamed."""
    notes: Sequence[str]
    """What its lines do not show: that it is new, deleted, moved, binary, executable or a link."""
    added: int
    removed: int
    edited: bool
    """False if only its name or its mode changed."""
    hunks: range
    """Where they lie in the patch. They are not copied, as they may be huge."""
    folded: folding.Reason | None = None
    lines: Sequence[Line] = ()
    rest: int | None = None
    """The first row that is left for another page."""

    @property
    def names(self) -> list[str]:
        return [self.old_path, self.path] if self.old_path else [self.path]

    @property
    def status(self) -> str:
        return next((n for n in ("new", "deleted", "renamed") if n in self.notes), "modified")

    @property
    def id(self) -> str:
        """For links. A file that became a link is in the patch twice, as deleted and as new."""
        name = f"{'deleted' in self.notes}{self.path}".encode(errors="surrogateescape")
        return f"f{hashlib.sha256(name).hexdigest()[:16]}"

    def shows(self, number: int | None) -> bool:
        return number is not None and any(line.new == number for line in self.lines)


@dataclass(frozen=True)
class Patch:
    files: Sequence[File]
    drawn: int
    """How many of `files` are on this page. The others are only listed."""
    more_files: int
    """How many follow `files`."""
    added: int
    removed: int


def files_of(patch: bytes) -> list[File]:
    """Without their lines. Deleted files come first, where nobody overlooks them."""
    files = []
    for head, start, end in _sections(patch):
        plus, minus = patch.count(b"\n+", start, end), patch.count(b"\n-", start, end)
        notes, edited = list(_notes(head)), "\nindex " in head
        files.append(File(*_paths(head), notes, plus, minus, edited, range(start, end)))
    return sorted(files, key=lambda file: "deleted" not in file.notes)


def page(
    patch: bytes, files: Sequence[File], generated: Mapping[str, bool], start: int = 0
) -> Patch:
    """Lists the files from `start` on, and draws them until the page is full."""
    listed = [
        replace(f, folded=folding.reason(f.names, generated, f.added + f.removed, len(f.hunks)))
        for f in files[start : start + MAX_FILES]
    ]
    drawn: list[File] = []
    lines_left, characters_left, highlighter = MAX_LINES, MAX_CHARACTERS, Highlighter()
    for file in listed:
        room = _FILE_ROOM if file.folded in (None, "long") else _MACHINE_MADE_ROOM
        rows, rest = _fitting(patch, file, 0, *room)
        lines_left -= len(rows)
        characters_left -= sum(len(row.text) for row in rows)
        if min(lines_left, characters_left) < 0:
            break
        drawn.append(replace(file, lines=highlighter.lines(rows, file.path), rest=rest))
    added, removed = sum(f.added for f in files), sum(f.removed for f in files)
    more_files = len(files[start + MAX_FILES :])
    return Patch([*drawn, *listed[len(drawn) :]], len(drawn), more_files, added, removed)


def page_of_file(patch: bytes, file: File, start: int) -> Patch:
    """One file's rows from `start` on, with a whole page's room."""
    rows, rest = _fitting(patch, file, start, MAX_LINES, MAX_CHARACTERS)
    shown = replace(file, lines=Highlighter().lines(rows, file.path), rest=rest)
    return Patch([shown], 1, 0, file.added, file.removed)


def _sections(patch: bytes) -> Iterator[tuple[str, int, int]]:
    """Each file's header, and where its hunks lie."""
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
    if not (name.startswith('"') and name.endswith('"')):
        return name
    quoted = name[1:-1].encode(errors="surrogateescape")
    raw = codecs.decode(quoted, "unicode_escape", "replace").encode("latin-1", "replace")
    return raw.decode(errors="surrogateescape")


def _notes(head: str) -> Iterator[str]:
    if "\nnew file mode" in head:
        yield "new"
    if "\ndeleted file mode" in head:
        yield "deleted"
    if "\nrename from " in head:
        yield "renamed"
    if "\nBinary files " in head or "\nGIT binary patch" in head:
        yield "binary"
    if (found := _MODE.search(head)) and (mode := found[1] or found[2]) in _MODES:
        yield _MODES[mode]
    elif "\nold mode" in head:
        yield "mode"


def _fitting(
    patch: bytes, file: File, start: int, lines: int, characters: int
) -> tuple[list[Row], int | None]:
    """The rows that fit, and the number of the first that does not."""
    rows: list[Row] = []
    for row in islice(_rows(patch, file.hunks), start, None):
        if len(rows) >= lines or characters <= 0:
            return rows, start + len(rows)
        rows.append(row)
        characters -= len(row.text)
    return rows, None


def _rows(patch: bytes, hunks: range) -> Iterator[Row]:
    start, old, new = hunks.start, 0, 0
    while start < hunks.stop:
        stop = _find(patch, b"\n", start + 1, hunks.stop)
        line, start = patch[start + 1 : stop].decode(errors="surrogateescape"), stop
        kind = _KINDS.get(line[:1], "same")
        if numbers := _HUNK.match(line):
            old, new = int(numbers[1]), int(numbers[2])
        was, stays = kind in ("same", "removed"), kind in ("same", "added")
        text = line[1:] if was or stays else line
        yield Row(kind, old if was else None, new if stays else None, text[:MAX_WIDTH])
        for offset in range(MAX_WIDTH, len(text), MAX_WIDTH):
            yield Row(kind, None, None, text[offset : offset + MAX_WIDTH], continued=True)
        old, new = old + was, new + stays

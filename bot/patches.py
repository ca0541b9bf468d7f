"""A git patch, file by file. Its lines are not copied until they are shown, as it may be huge."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass

_RENAME = re.compile(r"^rename from (.*)\nrename to (.*)", re.MULTILINE)
_MODE = re.compile(r"(?m)^(?:new mode|new file mode(?! 100644)|index \S+(?= 1[26]0000)) (\d+)$")
_MODES = {"100644": "file", "100755": "executable", "120000": "symlink", "160000": "submodule"}
_BINARY = b"\nGIT binary patch"
# About two messages.
_PART_LENGTH = 3600


@dataclass(frozen=True)
class ChangedFile:
    path: str
    status: str
    added: int
    removed: int
    binary: bool = False
    old_path: str | None = None
    mode: str | None = None


@dataclass(frozen=True)
class FileDiff:
    file: ChangedFile
    header: str
    """Git's lines above the first hunk."""
    hunks: memoryview

    @property
    def modes(self) -> list[str]:
        """The header's lines that tell of an executable, a link or a submodule."""
        return re.findall(r"(?m)^(?:old mode .*|new mode .*|.* mode (?!100644)\d+)$", self.header)

    def parts(self) -> list[str]:
        """The hunks in pieces that end with a line if they can. `↪` marks a line that goes on."""
        text, parts, start = bytes(self.hunks).decode(errors="replace"), [], 0
        while start < len(text):
            end = start + _PART_LENGTH
            if end < len(text):
                end = text.rfind("\n", start, end) + 1 or end
            goes_on = start and text[start - 1] != "\n"
            parts.append(("↪" if goes_on else "") + text[start:end].removesuffix("\n"))
            start = end
        return parts


def rank(file: ChangedFile) -> int:
    """Deletions come first, then renames."""
    return {"deleted": 0, "renamed": 1}.get(file.status, 2)


def parse(patch: bytes) -> list[FileDiff]:
    return sorted(_diffs(patch), key=lambda diff: rank(diff.file))


def _diffs(patch: bytes) -> Iterator[FileDiff]:
    start, last = 0, len(patch) - patch.endswith(b"\n")
    while start < last:
        end = _find(patch, b"\ndiff --git ", start, last)
        hunks = _find(patch, b"\n@@ ", start, end)
        header_end = _find(patch, _BINARY, start, hunks)
        header = patch[start:header_end].decode(errors="replace").removeprefix("diff --git ")
        path, old_path = _paths(header)
        file = ChangedFile(
            path,
            "renamed" if old_path else _status(header),
            added=patch.count(b"\n+", hunks, end),
            removed=patch.count(b"\n-", hunks, end),
            binary=header_end < hunks or "\nBinary files " in header,
            old_path=old_path,
            mode=_MODES.get(mode[1]) if (mode := _MODE.search(header)) else None,
        )
        yield FileDiff(file, header, memoryview(patch)[hunks + 1 : end])
        start = end + 1


def _find(patch: bytes, wanted: bytes, start: int, end: int) -> int:
    found = patch.find(wanted, start, end)
    return end if found < 0 else found


def _status(header: str) -> str:
    if "\ndeleted file mode" in header:
        return "deleted"
    return "added" if "\nnew file mode" in header else "modified"


def _paths(header: str) -> tuple[str, str | None]:
    if renamed := _RENAME.search(header):
        return _unquoted(renamed[2]), _unquoted(renamed[1])
    # Otherwise `a/PATH b/PATH` splits in the middle, even if the path has spaces.
    names = header.partition("\n")[0]
    return _unquoted(names[len(names) // 2 + 1 :])[2:], None


def _unquoted(name: str) -> str:
    if not (name.startswith('"') and name.endswith('"')):
        return name
    escaped = codecs.decode(name[1:-1].encode(), "unicode_escape", "replace")
    return escaped.encode("latin-1", "replace").decode(errors="replace")

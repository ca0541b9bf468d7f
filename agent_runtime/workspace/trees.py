"""Reads, compares and builds git trees, without an index or a working tree."""

import os
import re
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO, Literal, Self

from pydantic import BaseModel

from agent_runtime.core.sentences import say
from agent_runtime.workspace.git import Git, GitError, quoted

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
ABSENT, FILE, EXECUTABLE, LINK, SUBMODULE = "000000", "100644", "100755", "120000", "160000"

Mode = Literal["file", "executable", "symlink", "submodule"]
_MODES: dict[str, Mode] = {
    FILE: "file",
    EXECUTABLE: "executable",
    LINK: "symlink",
    SUBMODULE: "submodule",
}


class Change(BaseModel, frozen=True):
    path: str
    status: Literal["added", "modified", "deleted"]
    added: int = 0
    removed: int = 0
    binary: bool = False
    mode: Mode | None = None
    """What the path is afterwards. Null for a plain new file, and one that keeps its mode."""


class Rename(BaseModel, frozen=True):
    """Both of its paths are also among the change's `files`."""

    old: str
    new: str
    added: int
    removed: int


@dataclass(frozen=True, slots=True)
class Entry:
    """What a tree has at a path. Bytes of the name that are not UTF-8 are surrogates."""

    path: str
    mode: str
    oid: str

    @property
    def has_content(self) -> bool:
        return self.mode not in (ABSENT, SUBMODULE)


@dataclass(frozen=True, slots=True)
class Edit:
    old: Entry
    new: Entry
    lines: tuple[int, int] | None
    """Added and removed; None for a binary file."""

    @property
    def path(self) -> str:
        return self.new.path

    @property
    def change(self) -> Change:
        added, removed = self.lines or (0, 0)
        kept: Literal["added", "modified"] = "added" if self.old.mode == ABSENT else "modified"
        before = FILE if kept == "added" else self.old.mode
        usual = self.new.mode == before and before in (FILE, EXECUTABLE)
        return Change(
            path=printable(self.path),
            status="deleted" if self.new.mode == ABSENT else kept,
            added=added,
            removed=removed,
            binary=self.lines is None,
            mode=None if usual else _MODES.get(self.new.mode),
        )


def printable(path: str) -> str:
    """The name as text that JSON and a database accept."""
    return os.fsencode(path).decode(errors="backslashreplace")


def folders(paths: Iterable[str]) -> set[str]:
    """Every folder that holds one of the paths, the root aside."""
    found: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in found:
            found.add(path)
    return found


async def edits(git: Git, old: str, new: str) -> list[Edit]:
    """A rename is a deletion and an addition, so that both of its ends are judged."""
    if old == new:
        return []
    output = await git.run("diff-tree", "-r", "-z", "--no-renames", "--raw", "--numstat", old, new)
    fields = os.fsdecode(output).split("\0")[:-1]
    count = len(fields) // 3
    found = []
    for i, numbers in enumerate(fields[2 * count :]):
        old_mode, new_mode, old_oid, new_oid, _ = fields[2 * i][1:].split()
        added, removed, path = numbers.split("\t", 2)
        lines = None if added == "-" else (int(added), int(removed))
        found.append(Edit(Entry(path, old_mode, old_oid), Entry(path, new_mode, new_oid), lines))
    return found


async def changed_paths(git: Git, old: str, new: str) -> dict[str, str]:
    """Each path that differs, by its `printable` name."""
    output = await git.run("diff-tree", "-r", "-z", "--no-renames", "--name-only", old, new)
    return {printable(path): path for path in os.fsdecode(output).split("\0")[:-1]}


async def renames(git: Git, old: str, new: str) -> list[Rename]:
    """For people to read. Nothing is judged or merged by them."""
    output = await git.run("diff-tree", "-r", "-z", "-M", "--diff-filter=R", "--numstat", old, new)
    rows = re.findall(r"(\d+|-)\t(\d+|-)\t\0([^\0]+)\0([^\0]+)\0", os.fsdecode(output))
    return [
        Rename(old=printable(a), new=printable(b), added=_lines(plus), removed=_lines(minus))
        for plus, minus, a, b in rows
    ]


def _lines(count: str) -> int:
    return 0 if count == "-" else int(count)


@dataclass(frozen=True)
class Listing:
    """A whole tree as text, which is quicker to search than to parse."""

    text: str

    @classmethod
    async def of(cls, git: Git, tree: str) -> Self:
        return cls(os.fsdecode(b"\0" + await git.run("ls-tree", "-r", "-z", tree)))

    def entries(self, *, mode: str = r"\d+", name: str | None = None) -> list[Entry]:
        """Every entry at any depth, or only those of one mode or one file name."""
        if name and name not in self.text:
            return []
        path = rf"(?:[^\0]*/)?{re.escape(name)}" if name else r"[^\0]+"
        rows = re.findall(rf"\0({mode}) \w+ (\w+)\t({path})(?=\0)", self.text)
        return [Entry(path, mode, oid) for mode, oid, path in rows]


async def entries(git: Git, tree: str, *, mode: str = r"\d+") -> list[Entry]:
    return (await Listing.of(git, tree)).entries(mode=mode)


async def entry(git: Git, tree: str, path: str) -> Entry | None:
    """What is at exactly this path, unless it is a folder. Links are not followed."""
    output = await git.run("ls-tree", "-z", tree, "--", f":(literal){path}")
    found = Listing(os.fsdecode(b"\0" + output)).entries(mode=r"1\d+")
    return found[0] if found else None


async def sizes(git: Git, blobs: list[Entry]) -> list[int]:
    if not blobs:
        return []
    output = await git.text("cat-file", "--batch-check=%(objectsize)", stdin=_oids(blobs))
    if "missing" in output:
        raise GitError(say("git_error.files_lost"))
    return [int(line) for line in output.splitlines()]


async def contents(git: Git, blobs: list[Entry]) -> list[bytes]:
    if not blobs:
        return []
    output = await git.run("cat-file", "--batch=%(objectsize)", stdin=_oids(blobs))
    found, position = [], 0
    for _ in blobs:
        start = output.index(b"\n", position) + 1
        position = start + int(output[position:start]) + 1
        found.append(output[start : position - 1])
    return found


async def graft(git: Git, tree: str, changed: Iterable[Entry]) -> str:
    """The tree with these entries put in, and the absent ones taken out."""
    with Draft(tree) as draft:
        for entry in sorted(changed, key=lambda entry: entry.mode != ABSENT):
            draft.put(entry)
        return await draft.write(git)


class Draft:
    """Builds a tree by writing a script for `git fast-import`.

    Its cost grows with the size of the change. With an index, it would grow with the whole tree.
    Remove paths first: a removal takes whatever is at its path, even a new folder.
    """

    def __init__(self, tree: str) -> None:
        self._tree = tree
        self._script: IO[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._script:
            self._script.close()

    def put(self, entry: Entry) -> None:
        if entry.mode == ABSENT:
            self.remove(entry.path)
        else:
            self._append(f"M {entry.mode} {entry.oid} ".encode() + quoted(entry.path))

    def add(self, path: str, mode: str, data: bytes) -> None:
        self._append(b"M %b inline %b\ndata %d" % (mode.encode(), quoted(path), len(data)))
        self._append(data)

    def remove(self, path: str) -> None:
        self._append(b"D " + quoted(path))

    async def write(self, git: Git) -> str:
        if self._script is None:
            return self._tree
        # `ls` names the root tree; `reset` drops the commit that was only there to hold it.
        self._append(b'ls ""\n\nreset refs/draft\ndone')
        self._script.seek(0)
        answer = await git.text("fast-import", "--quiet", "--done", stdin=self._script)
        return EMPTY_TREE if answer.startswith("missing") else answer.split()[2]

    def _append(self, line: bytes) -> None:
        if self._script is None:
            self._script = tempfile.TemporaryFile()  # noqa: SIM115
            self._append(b"commit refs/draft\ncommitter draft <> 0 +0000\ndata 0")
            self._append(f'M 040000 {self._tree} ""'.encode())
        self._script.writelines((line, b"\n"))


def _oids(blobs: list[Entry]) -> bytes:
    return "".join(f"{blob.oid}\n" for blob in blobs).encode()

"""Copies a conversation's folder to another host. An agent may have left anything in it.

What cannot be delivered arrives as a harmless likeness, so that it is refused for the same reason.
"""

import asyncio
import hashlib
import os
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Annotated, Literal, Protocol

from pydantic import Field

from agent_runtime.core.errors import Invalid
from agent_runtime.core.sentences import say
from agent_runtime.core.storage import remove_tree
from agent_runtime.workspace import files, trees
from agent_runtime.workspace.trees import printable

MOST_ENTRIES = 400
"""Of those that an agent leaves. It is well beyond what a run can deliver."""
_DEEPEST = 12
_CHUNK = 2**20


@dataclass(frozen=True)
class Entry:
    path: str
    kind: Literal["file", "too_large", "link", "hard_link", "irregular"]
    size: Annotated[int, Field(ge=0)] = 0
    sha256: str = ""


class Reader(Protocol):
    async def read(self, entry: Entry, start: int) -> bytes:
        """The next part of the file, small enough to hold up no other message."""


def listed(folder: Path, most_bytes: int | None = None) -> list[Entry]:
    """With `most_bytes` for each file, it also stops at `MOST_ENTRIES`."""
    (folder := folder.resolve()).chmod(stat.S_IRWXU)
    names = islice(_names_in(folder, ""), MOST_ENTRIES if most_bytes else None)
    return [entry for name in names if (entry := _entry(folder, name, most_bytes))]


def read(folder: Path, entry: Entry, start: int) -> bytes:
    with files.opened(folder.resolve(), _checked(entry.path)) as found:
        if found is None:
            return b""
        found.file.seek(start)
        return found.file.read(_CHUNK)


async def fill(folder: Path, entries: Sequence[Entry], reader: Reader) -> None:
    """Makes the folder hold these entries, and no others. Only what differs is read.

    A file that has changed since it was listed is left out.
    """
    folder, paths = folder.resolve(), {_checked(each.path) for each in entries}
    if both := paths & trees.folders(paths):
        raise _outside(min(both))
    for entry in await asyncio.to_thread(_keep_only, folder, entries):
        content = bytearray()
        if entry.kind == "file":
            while len(content) < entry.size and (part := await reader.read(entry, len(content))):
                content += part[: entry.size - len(content)]
        await asyncio.to_thread(_make, folder, entry, content)


def _names_in(root: Path, inside: str) -> Iterator[str]:
    """One from each folder in turn, so that a full one, such as `node_modules`, hides no other."""
    groups = [_names_at(root, inside + path.name) for path in sorted((root / inside).iterdir())]
    return filter(None, chain.from_iterable(zip_longest(*groups)))


def _names_at(root: Path, name: str) -> Iterator[str]:
    try:
        if stat.S_ISDIR((root / name).lstat().st_mode) and name.count("/") < _DEEPEST:
            return _names_in(root, f"{name}/")
    except OSError:
        pass
    return iter([name])


def _entry(root: Path, name: str, most_bytes: int | None) -> Entry | None:
    try:
        status = (root / name).lstat()
        if stat.S_ISLNK(status.st_mode):
            return Entry(name, "link")
        if not stat.S_ISREG(status.st_mode):
            return Entry(name, "irregular")
        if status.st_nlink > 1:
            return Entry(name, "hard_link")
        if most_bytes is not None and status.st_size > most_bytes:
            return Entry(name, "too_large", status.st_size)
        digest = _digest(root, name, status.st_size, status.st_ctime_ns)
        return Entry(name, "file", status.st_size, digest)
    except FileNotFoundError:
        return None
    except OSError:
        return Entry(name, "irregular")


@lru_cache(maxsize=4096)
def _digest(root: Path, name: str, size: int, changed_at: int) -> str:
    with files.opened(root, name) as found:
        return hashlib.sha256(found.file.read(size) if found else b"").hexdigest()


def _keep_only(root: Path, entries: Sequence[Entry]) -> list[Entry]:
    """Removes all else, and returns the entries that are still to be made."""
    files.sweep(root, {each.path for each in entries}, ())
    return [e for e in entries if e != _entry(root, e.path, e.size if e.kind == "file" else 0)]


def _make(root: Path, entry: Entry, content: bytearray) -> None:
    if not files.is_direct((path := root / entry.path).parent):
        raise _outside(entry.path)
    path.parent.mkdir(parents=True, exist_ok=True)
    remove_tree(path)
    if entry.kind == "link":
        path.symlink_to(path.name)
    elif entry.kind == "hard_link":
        (twin := root.with_suffix(".twin")).touch()
        path.hardlink_to(twin)
    elif entry.kind == "irregular":
        os.mkfifo(path)
    elif entry.kind == "too_large":
        path.touch()
        os.truncate(path, entry.size)
    elif hashlib.sha256(content).hexdigest() == entry.sha256:
        path.write_bytes(content)


def _checked(path: str) -> str:
    parts = path.split("/")
    if "\0" in path or {"", ".", ".."}.intersection(parts) or len(parts) > _DEEPEST + 1:
        raise _outside(path)
    return path


def _outside(path: str) -> Invalid:
    return Invalid(say("machine.outside", path=printable(path)[:200]))

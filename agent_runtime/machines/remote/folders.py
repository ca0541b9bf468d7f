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
from itertools import islice
from pathlib import Path
from typing import Literal, Protocol

from agent_runtime.core.errors import Invalid
from agent_runtime.core.storage import remove_tree
from agent_runtime.workspace import files
from agent_runtime.workspace.trees import printable

MOST_ENTRIES = 400
"""Of those that an agent leaves. It is well beyond what a run can deliver."""
_DEEPEST = 12


@dataclass(frozen=True)
class Entry:
    path: str
    kind: Literal["file", "too_large", "link", "irregular"]
    size: int = 0
    sha256: str = ""


class Reader(Protocol):
    async def read(self, entry: Entry) -> bytes: ...


def listed(folder: Path, most_bytes: int | None = None) -> list[Entry]:
    """With `most_bytes` for each file, it also stops at `MOST_ENTRIES`."""
    folder.chmod(stat.S_IRWXU)
    return list(islice(_entries(folder, "", most_bytes), MOST_ENTRIES if most_bytes else None))


def read(folder: Path, entry: Entry) -> bytes:
    found = files.read(folder, _checked(entry.path), entry.size)
    return found[1] if found else b""


async def fill(folder: Path, entries: Sequence[Entry], reader: Reader) -> None:
    """Makes the folder hold these entries, and no others. Only what differs is read."""
    largest = max((each.size for each in entries if each.kind == "file"), default=0)
    present = set(await asyncio.to_thread(list, _entries(folder, "", largest)))
    for entry in present.difference(entries):
        await asyncio.to_thread(remove_tree, folder / entry.path)
    for entry in (each for each in entries if each not in present):
        content = await reader.read(entry) if entry.kind == "file" else b""
        await asyncio.to_thread(_make, folder / _checked(entry.path), entry, content[: entry.size])


def _entries(root: Path, inside: str, most_bytes: int | None) -> Iterator[Entry]:
    for path in sorted((root / inside).iterdir()):
        name, status = inside + path.name, path.lstat()
        try:
            if stat.S_ISDIR(status.st_mode) and name.count("/") < _DEEPEST:
                yield from _entries(root, f"{name}/", most_bytes)
            elif stat.S_ISLNK(status.st_mode):
                yield Entry(name, "link")
            elif not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
                yield Entry(name, "irregular")
            elif most_bytes is not None and status.st_size > most_bytes:
                yield Entry(name, "too_large", status.st_size)
            else:
                digest = _digest(root, name, status.st_size, status.st_ctime_ns)
                yield Entry(name, "file", status.st_size, digest)
        except OSError:
            yield Entry(name, "irregular")


@lru_cache(maxsize=4096)
def _digest(root: Path, name: str, size: int, changed_at: int) -> str:
    return hashlib.sha256(read(root, Entry(name, "file", size))).hexdigest()


def _make(path: Path, entry: Entry, content: bytes) -> None:
    if not files.is_direct(path.parent):
        raise Invalid(f"{printable(entry.path)} is behind a link.")
    path.parent.mkdir(parents=True, exist_ok=True)
    remove_tree(path)
    if entry.kind == "link":
        path.symlink_to(path.name)
    elif entry.kind == "irregular":
        os.mkfifo(path)
    else:
        path.write_bytes(content)
        os.truncate(path, entry.size)


def _checked(path: str) -> str:
    if "\0" in path or {"", ".", ".."}.intersection(path.split("/")):
        raise Invalid(f"{printable(path)[:200]} is no path inside the folder.")
    return path

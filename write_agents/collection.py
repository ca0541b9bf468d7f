"""Reads files from a staging folder, whose contents an agent controls.

Everything is opened relative to an open folder and without following links, so nothing outside
the staging folder can be reached, even if it changes meanwhile.
"""

import hashlib
import os
import stat
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Self

from write_agents.declaration import Declaration, path_fault
from write_agents.faults import Fault
from write_agents.formats import deliverable, fault

MAX_VIOLATIONS = 100
_MAX_DEPTH = 8
_PLACEHOLDERS = (".git", ".codex", ".aws", ".agents", ".claude")


@dataclass(frozen=True)
class File:
    path: str
    size: int
    sha256: str
    content: bytes = field(repr=False)

    @classmethod
    def of(cls, path: str, content: bytes) -> Self:
        return cls(path, len(content), hashlib.sha256(content).hexdigest(), content)


@dataclass(frozen=True)
class Finding:
    path: str
    reason: str
    fault: Fault | None = field(default=None, compare=False)
    """The reason, as a code and fields."""

    @classmethod
    def of(cls, path: str, found: Fault) -> Self:
        return cls(path, str(found), found)


@dataclass(frozen=True)
class Collection:
    """`violations` were not declared and are dropped; `problems` were declared and are unusable."""

    files: tuple[File, ...]
    violations: tuple[Finding, ...]
    problems: tuple[Finding, ...]


class _Unusable(Exception):
    def __init__(self, found: Fault) -> None:
        self.fault = found


def collect(declaration: Declaration, staging: Path, max_bytes: int) -> Collection:
    """`max_bytes` limits each file."""
    files: list[File] = []
    problems: list[Finding] = []
    taken: set[str] = set()
    with _opened(str(staging), None, os.O_DIRECTORY) as root:
        for path in declaration.paths:
            if isinstance(found := _take(root, path, taken, max_bytes), File):
                files.append(found)
            else:
                problems.append(found)
        undeclared = list(islice(_undeclared(root, "", taken, _MAX_DEPTH), MAX_VIOLATIONS + 1))
    listed = undeclared[:MAX_VIOLATIONS]
    violations = [Finding.of(_printable(path), Fault("undeclared")) for path in listed]
    if len(undeclared) > MAX_VIOLATIONS:
        violations.append(Finding.of(".", Fault("more_undeclared")))
    return Collection(tuple(files), tuple(violations), tuple(problems))


def collect_folder(
    staging: Path, extensions: Sequence[str], max_files: int, max_bytes: int
) -> Collection:
    """For a folder that is declared as a whole: takes each file that could have been declared.

    `violations` are those with a name that `declare` refuses. Other refusals are `problems`.
    """
    files: list[File] = []
    violations: list[Finding] = []
    problems: list[Finding] = []
    with _opened(str(staging), None, os.O_DIRECTORY) as root:
        present = list(islice(_undeclared(root, "", set(), _MAX_DEPTH), MAX_VIOLATIONS + 1))
        for path in (unicodedata.normalize("NFC", each) for each in present[:MAX_VIOLATIONS]):
            if bad_name := path_fault(path, extensions, (file.path for file in files)):
                violations.append(Finding.of(_printable(path), bad_name))
            elif len(files) >= max_files:
                problems.append(Finding.of(path, Fault("too_many", most=max_files)))
            elif isinstance(found := _take(root, path, set(), max_bytes), File):
                files.append(found)
            else:
                problems.append(found)
    if len(present) > MAX_VIOLATIONS:
        problems.append(Finding.of(".", Fault("more_files")))
    return Collection(tuple(files), tuple(violations), tuple(problems))


def _take(root: int, path: str, taken: set[str], max_bytes: int) -> File | Finding:
    try:
        content = _read(root, path.split("/"), "", taken, max_bytes)
    except _Unusable as error:
        return Finding.of(path, error.fault)
    except OSError as error:
        return Finding.of(path, Fault("unreadable", cause=str(error.strerror)))
    if found := fault(path, content):
        return Finding.of(path, found)
    return File.of(path, deliverable(path, content))


@contextmanager
def _opened(name: str, folder: int | None, flags: int = 0) -> Iterator[int]:
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | flags, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _spelling(folder: int, wanted: str) -> str:
    """The name as it is on disk: Korean may have been written decomposed (NFD)."""
    with os.scandir(folder) as entries:
        found = [e.name for e in entries if unicodedata.normalize("NFC", e.name) == wanted]
    if not found:
        raise _Unusable(Fault("missing"))
    return wanted if wanted in found else min(found)


def _read(folder: int, names: list[str], prefix: str, taken: set[str], max_bytes: int) -> bytes:
    """Reads a declared file. Adds each path on the way to `taken`, folders with a final slash."""
    name, is_last = _spelling(folder, names[0]), len(names) == 1
    status = os.lstat(name, dir_fd=folder)
    if not is_last and stat.S_ISDIR(status.st_mode):
        taken.add(inside := f"{prefix}{name}/")
        with _opened(name, folder, os.O_DIRECTORY) as inner:
            return _read(inner, names[1:], inside, taken, max_bytes)
    taken.add(prefix + name)
    if not is_last:
        code = "linked_folder" if stat.S_ISLNK(status.st_mode) else "not_a_folder"
        raise _Unusable(Fault(code, folder=prefix + name))
    _check(status, max_bytes)
    with _opened(name, folder) as descriptor:
        _check(status := os.fstat(descriptor), max_bytes)
        with os.fdopen(descriptor, "rb", closefd=False) as file:
            return file.read(status.st_size)


def _check(status: os.stat_result, max_bytes: int) -> None:
    if stat.S_ISLNK(status.st_mode):
        raise _Unusable(Fault("link"))
    if not stat.S_ISREG(status.st_mode):
        raise _Unusable(Fault("irregular"))
    if status.st_nlink > 1:
        raise _Unusable(Fault("hard_link"))
    if status.st_size > max_bytes:
        raise _Unusable(Fault("too_large", size=status.st_size, most=max_bytes))


def _undeclared(folder: int, prefix: str, taken: set[str], depth: int) -> Iterator[str]:
    for name in sorted(os.listdir(folder)):
        if (path := prefix + name) in taken:
            continue
        try:
            status = os.lstat(name, dir_fd=folder)
            if stat.S_ISDIR(status.st_mode) and depth:
                with _opened(name, folder, os.O_DIRECTORY) as inner:
                    yield from _undeclared(inner, f"{path}/", taken, depth - 1)
            elif not (
                name in _PLACEHOLDERS and stat.S_ISREG(status.st_mode) and not status.st_size
            ):
                yield path
        except OSError:
            yield path


def _printable(path: str) -> str:
    """Escapes bytes that are not text, which JSON or a database would refuse."""
    text = unicodedata.normalize("NFC", os.fsencode(path).decode(errors="backslashreplace"))
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)

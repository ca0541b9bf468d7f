"""Finds the test reports that one check wrote. Untrusted code wrote them, and their folders."""

import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from wcmatch import glob

from agent_runtime.core.errors import TooLarge
from agent_runtime.core.sentences import Sentence, say
from agent_runtime.machines.checks import junit
from agent_runtime.machines.checks.junit import Case
from agent_runtime.workspace import files
from agent_runtime.workspace.trees import LINK, printable

_MOST_BYTES, _MOST_FILES, _MOST_CASES = 50_000_000, 10_000, 500_000
_FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.FORCEUNIX | glob.CASE


@dataclass(frozen=True)
class Reported:
    """What all of one check's reports say."""

    cases: Sequence[Case] = ()
    faults: Sequence[Sentence] = ()
    """A sentence for each report that could not be read to its end."""

    @property
    def failures(self) -> list[Case]:
        return [case for case in self.cases if case.outcome == "failed"]


@dataclass(frozen=True, order=True)
class _File:
    """A file's identity. Two listings of it compare equal unless it was written in between."""

    name: str
    place: Path
    inside: str
    written: tuple[int, int, int]
    regular: bool = field(compare=False)


class Watch:
    """Create it before a check, to find the reports that the check writes. Its calls block."""

    def __init__(self, places: Mapping[str, Path], globs: Sequence[str]) -> None:
        self._places = {prefix.strip("/"): place.resolve() for prefix, place in places.items()}
        self._globs = globs
        self._before = set(self._files())

    def written(self) -> Reported | None:
        """None if the check wrote no report."""
        cases: list[Case] = []
        faults: list[Sentence] = []
        room, found = _MOST_BYTES, False
        for number, file in enumerate(sorted(set(self._files()) - self._before)):
            if number >= _MOST_FILES or len(cases) > _MOST_CASES:
                return Reported(cases, [*faults, say("evaluation.report.too_many")])
            parsed, size = _read(file, room)
            room -= size
            # A wide glob also matches the logs and pages that lie beside the reports.
            if parsed and (parsed.cases or not parsed.fault or file.name.endswith(".xml")):
                found = True
                cases += parsed.cases
                if parsed.fault:
                    name = printable(file.name)
                    faults.append(say("evaluation.report.fault", name=name, fault=parsed.fault))
        return Reported(cases, faults) if found else None

    def _files(self) -> Iterator[_File]:
        if not self._globs:
            return
        wanted = re.compile("|".join(glob.translate(self._globs, flags=_FLAGS)[0]))
        reaches = [_Reach(each) for each in self._globs]
        for prefix, place in self._places.items():
            waiting = [""]
            while waiting:
                folder = waiting.pop()
                for entry in _entries(place / folder):
                    inside = folder + entry.name
                    name = f"{prefix}/{inside}" if prefix else inside
                    with suppress(OSError):
                        if not entry.is_dir(follow_symlinks=False):
                            if wanted.fullmatch(name):
                                yield from _seen(name, place, inside, entry)
                        elif name not in self._places and any(r.enters(name) for r in reaches):
                            waiting.append(f"{inside}/")


class _Reach:
    """The folders that a glob could match in, so that dependencies are not walked for nothing."""

    def __init__(self, pattern: str) -> None:
        parts = pattern.split("/")
        self._fixed = list(takewhile(lambda part: not glob.is_magic(part, flags=_FLAGS), parts))
        self._depth = None if "**" in pattern else len(parts) - 1

    def enters(self, folder: str) -> bool:
        parts = folder.split("/")
        on_the_way = all(a == b for a, b in zip(parts, self._fixed, strict=False))
        return on_the_way and (self._depth is None or len(parts) <= self._depth)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            return list(listing)
    except OSError:
        return []


def _seen(name: str, place: Path, inside: str, entry: os.DirEntry[str]) -> Iterator[_File]:
    info = entry.stat(follow_symlinks=False)
    # An overlay marks a deleted file with a device.
    if not stat.S_ISCHR(info.st_mode):
        written = (info.st_ino, info.st_mtime_ns, info.st_size)
        yield _File(name, place, inside, written, stat.S_ISREG(info.st_mode))


def _read(file: _File, room: int) -> tuple[junit.Parsed | None, int]:
    """Returns the parsed report, and the number of bytes read."""
    try:
        content = files.read(file.place, file.inside, room) if file.regular else None
    except TooLarge:
        return junit.Parsed([], say("evaluation.report.too_large", mb=_MOST_BYTES // 10**6)), 0
    except OSError as error:
        why = error.strerror or say("evaluation.report.moved")
        return junit.Parsed([], say("evaluation.report.unreadable", why=why)), 0
    if content is None or content[0] == LINK:
        return junit.Parsed([], say("evaluation.report.not_a_file")), 0
    return junit.parse(content[1]), len(content[1])

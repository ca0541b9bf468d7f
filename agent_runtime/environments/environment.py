"""A built environment on disk. Nothing writes to it once it has its `contents.json`."""

import ctypes
import os
import stat
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from agent_runtime.core.storage import write_atomically
from agent_runtime.environments.setup import Made

# Copying this much takes about 30 ms. A copy can be removed and made again, as builds do with
# their output, while a mounted folder can only be emptied.
_LARGE_FILES, _LARGE_BYTES = 300, 30 * 2**20
_CONTENTS = "contents.json"


class Contents(BaseModel, frozen=True):
    key: str
    base: str | None
    """The commit that it was built on. None if its key covers the whole tree."""
    made: dict[str, bool]
    """The outermost paths that `setup` added, each with whether git would list it as untracked."""
    large: tuple[str, ...]
    """The paths in `made` that are mounted rather than copied."""
    large_home: bool
    edited: dict[str, str]
    """The tracked files that `setup` changed or deleted, each with its earlier object id."""
    size: int
    granted_hosts: tuple[str, ...]
    """The hosts that `setup` needed and that the config does not allow."""


@dataclass(frozen=True)
class Environment:
    folder: Path
    contents: Contents

    @property
    def files(self) -> Path:
        return self.folder / "files"

    @property
    def home(self) -> Path:
        return self.folder / "home"

    @property
    def last_used(self) -> float:
        return self.folder.stat().st_mtime

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(folder, Contents.model_validate_json((folder / _CONTENTS).read_bytes()))

    @classmethod
    def take(
        cls,
        folder: Path,
        checkout: Path,
        key: str,
        base: str | None,
        result: Made,
        edited: Mapping[str, str],
    ) -> Self:
        """Moves the results of a `setup` out of its checkout. `folder` already has the home."""
        made, counted = result.paths, set[int]()
        sizes = {}
        for name in (*made, *edited):
            source, target = checkout / name, folder / "files" / name
            if os.path.realpath(source.parent) == str(source.parent) and os.path.lexists(source):
                target.parent.mkdir(parents=True, exist_ok=True)
                sizes[name] = _measure(source.rename(target), counted)
        home = _measure(folder / "home", counted)
        contents = Contents(
            key=key,
            base=base,
            made=made,
            granted_hosts=tuple(result.granted_hosts),
            large=tuple(name for name in made if sizes[name].large),
            large_home=home.large,
            edited=dict(edited),
            size=sum(each.on_disk for each in (home, *sizes.values())),
        )
        _sync(folder)  # Or a power cut could leave a `contents.json` that lists empty files.
        write_atomically(folder / _CONTENTS, contents.model_dump_json().encode())
        return cls(folder, contents)

    def withdraw(self) -> None:
        """Marks the folder for removal. It will not be loaded again, even after a crash."""
        (self.folder / _CONTENTS).unlink(missing_ok=True)


@dataclass(frozen=True)
class _Size:
    large: bool
    on_disk: int


def _measure(path: Path, counted: set[int]) -> _Size:
    """A file with several hard links counts towards the disk size only once."""
    found = [path.lstat()]
    if is_folder := stat.S_ISDIR(found[0].st_mode):
        for folder, folders, names in os.walk(path):
            found += (os.lstat(f"{folder}/{name}") for name in (*folders, *names))
    new = {each.st_ino: each.st_blocks * 512 for each in found if each.st_ino not in counted}
    counted.update(new)
    large = len(found) > _LARGE_FILES or sum(each.st_size for each in found) > _LARGE_BYTES
    return _Size(is_folder and large, sum(new.values()))


def _sync(folder: Path) -> None:
    """Syncs only this folder's file system. `os.sync` would wait for all the others too."""
    descriptor = os.open(folder, os.O_DIRECTORY)
    try:
        ctypes.CDLL(None).syncfs(descriptor)
    finally:
        os.close(descriptor)

"""Handles files that an agent could have made: no link is followed, and no pipe waited on."""

import contextlib
import io
import os
import stat
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from agent_runtime.core.errors import TooLarge
from agent_runtime.core.sentences import say
from agent_runtime.core.storage import remove_tree
from agent_runtime.workspace.trees import EXECUTABLE, FILE, LINK, folders, printable


def is_direct(path: Path) -> bool:
    """Whether the path has no symlink in it. The checkout's own path is already resolved."""
    return os.path.realpath(path) == str(path)


def is_folder(path: Path) -> bool:
    return is_direct(path) and os.path.isdir(path)  # noqa: PTH112 (this one never raises)


@dataclass(frozen=True)
class Opened:
    mode: str
    size: int
    file: IO[bytes]


@contextlib.contextmanager
def opened(root: Path, name: str) -> Iterator[Opened | None]:
    """The mode and content that git would store. None where git would store nothing."""
    path, mode = root / name, 0
    if is_direct(path.parent):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            mode = path.lstat().st_mode
    if stat.S_ISLNK(mode):
        target = os.readlink(os.fsencode(path))  # noqa: PTH115 (Path would tidy the text)
        yield Opened(LINK, len(target), io.BytesIO(target))
    elif not stat.S_ISREG(mode):
        yield None
    else:
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            # A process that is still running could have swapped a parent folder for a link.
            real = Path(f"/proc/self/fd/{file.fileno()}")
            if real.is_symlink() and real.readlink() != path:
                raise OSError(f"{printable(name)} moved while it was being read")
            size = os.fstat(file.fileno()).st_size
            yield Opened(EXECUTABLE if mode & stat.S_IXUSR else FILE, size, file)


def read(root: Path, name: str, limit: int) -> tuple[str, bytes] | None:
    with opened(root, name) as found:
        if found and found.size > limit:
            raise TooLarge(say("git_error.files_too_large", path=printable(name), size=found.size))
        return (found.mode, found.file.read(found.size)) if found else None


def make_readable(root: Path) -> None:
    """Makes everything readable, and removes the pipes and sockets that git would hang on."""

    def visit(entry: os.DirEntry[str], _: str) -> bool:
        if entry.is_file(follow_symlinks=False):
            if not os.access(entry, os.R_OK):
                Path(entry).chmod(entry.stat().st_mode | stat.S_IRUSR)
        elif not (entry.is_symlink() or entry.is_dir()):
            Path(entry).unlink()
        return True

    _walk(root, visit)


def sweep(root: Path, tracked: Collection[str], spared: Collection[str]) -> None:
    """Deletes all but the tracked files. The `spared` folders stay, but are emptied."""
    kept = folders((*tracked, *spared)).union(spared)

    def visit(entry: os.DirEntry[str], name: str) -> bool:
        if entry.is_dir(follow_symlinks=False):
            if name in kept:
                _make_plain(Path(entry))
                return True
        elif name in tracked and (entry.is_symlink() or entry.is_file()):
            return False
        remove_tree(Path(entry))
        return False

    _make_plain(root)
    _walk(root, visit)


def _walk(root: Path, visit: Callable[[os.DirEntry[str], str], bool]) -> None:
    """Makes each folder accessible, and descends into those for which `visit` returns true."""
    waiting = [(str(root), "")]
    while waiting:
        folder, prefix = waiting.pop()
        if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            Path(folder).chmod(0o755)
        with os.scandir(folder) as listing:
            for entry in list(listing):
                if visit(entry, prefix + entry.name) and entry.is_dir(follow_symlinks=False):
                    waiting.append((entry.path, f"{prefix}{entry.name}/"))


def _make_plain(folder: Path) -> None:
    if stat.S_IMODE(folder.stat().st_mode) != 0o755:
        folder.chmod(0o755)
    with contextlib.suppress(OSError):  # Not every file system has extended attributes.
        for name in os.listxattr(folder):
            if name.startswith("user."):
                os.removexattr(folder, name)

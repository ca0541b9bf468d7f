"""Collects the host files that a sandbox sees, each at its host path."""

import contextlib
import os
import stat
import tempfile
import weakref
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from agent_runtime.core.view import WORKSPACE
from agent_runtime.engines import filesystem

# The sandbox has its own version of these paths.
_TAKEN = ("/proc", "/dev", filesystem.HOME, WORKSPACE)
_SHARED = frozenset(map(Path, ("/tmp", "/var/tmp", "/etc", "/run", "/home", "/srv")))
_LOGINS = ("~/.config", "~/.local/share", "$XDG_CONFIG_HOME", "$XDG_DATA_HOME")
# Replacement text reaches bubblewrap through a pipe, which would block on a certificate bundle.
_LONGEST_TEXT = 4096


def stamp(path: Path | str) -> tuple[int, int] | None:
    """The mtime and size, which change with a file's content or a folder's list of names."""
    try:
        status = os.stat(path)  # noqa: PTH116 (called often, and a Path costs more than the call)
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises where we may not look)


def is_executable(path: Path | str) -> bool:
    return os.access(path, os.X_OK) and os.path.isfile(path)  # noqa: PTH113 (as above)


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def read(path: Path, limit: int = -1) -> str:
    """The file's text. Empty unless it is a readable, regular file: a pipe would block forever."""
    with contextlib.suppress(OSError):
        if stat.S_ISREG(path.stat().st_mode):
            with path.open("rb") as file:
                return file.read(limit).decode("utf-8-sig", errors="replace")
    return ""


class HostFiles:
    """Never exposes a whole home folder, or any part of another hidden path, whatever is asked."""

    def __init__(self, environment: Mapping[str, str], hidden: Sequence[Path]) -> None:
        self._environment = environment
        own = self.locate("~")
        homes = {real(home) for home in (*filesystem.private_home(), *([own] if own else []))}
        self._private = {str(path): path not in homes for path in (*hidden, *homes)}
        self._private |= dict.fromkeys(_TAKEN, True)
        self._too_broad = {up for path in (*homes, *_SHARED) for up in (path, *path.parents)}
        self._too_broad.update(map(real, filter(None, map(self.locate, _LOGINS))))
        self._system = filesystem.system_paths()
        self._marks = {str(path): False for path in hidden} | dict.fromkeys(self._system, True)
        """Whether each path is visible. A file follows its nearest marked ancestor."""
        self._links: dict[Path, Path] = {}
        self._resolved: dict[Path, Path | None] = {Path("/"): Path("/")}
        self._stand_ins: dict[Path, Path] = {}
        self._empty: list[Path] = []
        self._texts: dict[Path, str] = {}
        self._stamps: dict[str, tuple[int, int] | None] = {}

    def locate(self, place: str) -> Path | None:
        """Expands a leading `~` or `$VARIABLE`. None unless the result is an absolute path."""
        first, slash, rest = place.partition("/")
        if first == "~" or first.startswith("$"):
            first = self._environment.get(first[1:] or "HOME") or "unset"
        path = Path(os.path.normpath(first + slash + rest))
        return Path("/", *path.parts[1:]) if path.is_absolute() else None

    def watch(self, path: Path) -> None:
        self._stamps.setdefault(str(path), stamp(path))

    def changed(self) -> bool:
        return any(stamp(path) != before for path, before in self._stamps.items())

    def names(self, folder: Path) -> list[str]:
        self.watch(folder)
        try:
            return sorted(os.listdir(folder))  # noqa: PTH208 (as in `stamp`)
        except OSError:
            return []

    def settings(self, place: str) -> str:
        """Reads and watches a config file. Empty if it does not exist."""
        if (path := self.locate(place)) is None:
            return ""
        self.watch(path)
        return read(path)

    def is_too_broad(self, folder: Path) -> bool:
        """Whether the folder is too broad to expose whole, as a home, /tmp or ~/.config is."""
        return folder in self._too_broad

    def is_system(self, path: Path) -> bool:
        return _nearest(path, self._marks) in self._system

    def is_shown(self, path: Path) -> bool:
        return self._marks.get(_nearest(path, self._marks), False)

    def exempt(self, folder: Path) -> None:
        """Allows parts of the folder to be exposed, even if it is inside a hidden path."""
        self._private.setdefault(str(folder), False)

    def follow(self, path: Path) -> Path | None:
        """Exposes the symlinks leading to `path`. Returns the target, unless missing or private."""
        found = self._resolve(path)
        return found if found and stamp(found) and not self._is_private(found) else None

    def show(self, path: Path) -> None:
        found = self.follow(path)
        if found and not self.is_too_broad(found) and not self.is_system(found):
            self._marks[str(found)] = True

    def show_only(self, folder: Path, names: Collection[str]) -> None:
        """Exposes only the named files of a folder. Symlinks are kept, but not their targets."""
        kept: list[Path] = []
        others: list[Path] = []
        for path in (folder / name for name in self.names(folder)):
            if os.path.islink(path):  # noqa: PTH114 (as in `is_folder`)
                if path.name in names:
                    self.follow(path)
            else:
                (kept if path.name in names else others).append(path)
        # Every mount slows the start of every sandbox, so take the way that needs fewer.
        if len(others) + 1 < len(kept):
            self.show(folder)
        if not self.is_shown(folder):
            for path in kept:
                self.show(path)
        for path in others:
            self._marks.setdefault(str(path), False)

    def replace(self, path: Path, text: str) -> None:
        """If the file is exposed, it reads as `text`. A folder appears empty instead."""
        if is_folder(path := real(path)):
            self._marks[str(path)] = False
        elif len(text) > _LONGEST_TEXT:
            descriptor, name = tempfile.mkstemp(prefix="simdeong-")
            with os.fdopen(descriptor, "w") as file:
                file.write(text)
            weakref.finalize(self, Path(name).unlink, missing_ok=True)
            self.watch(Path(name))
            self.stand_in(path, Path(name))
        elif stamp(path):
            self._texts[path] = text

    def add_empty(self, folder: Path) -> None:
        if not self.is_shown(folder):
            self._empty.append(folder)

    def stand_in(self, path: Path, source: Path) -> None:
        self._stand_ins[path] = source

    def texts(self) -> dict[str, str]:
        return {str(path): text for path, text in self._texts.items() if self.is_shown(path)}

    def arguments(self) -> Iterator[str]:
        yield from filesystem.system_arguments(self._system)
        for name, shown in sorted(self._marks.items()):
            path = Path(name)
            if shown == self.is_shown(path.parent) or name in self._system:
                continue
            if shown:
                yield from ("--ro-bind-try", name, name)
            else:
                # Covering a file that has since been deleted would stop every sandbox starting.
                self.watch(path.parent)
                yield from filesystem.cover_arguments(path, name)
        for path, target in self._links.items():
            if not self.is_shown(path):
                yield from ("--symlink", str(target), str(path))
        for path in self._empty:
            yield from ("--dir", str(path))
        for path, source in self._stand_ins.items():
            if self.is_shown(path):
                yield from ("--ro-bind", str(source), str(path))

    def _resolve(self, path: Path) -> Path | None:
        if path in self._resolved:
            return self._resolved[path]
        self._resolved[path] = None  # A loop of links ends here.
        if (parent := self._resolve(path.parent)) is None:
            return None
        here = parent.parent if path.name == ".." else parent / path.name
        if path.parent in _SHARED and parent != path.parent:
            # Some systems make /home a link. In the sandbox it is a folder, so link what is in it.
            self._links.pop(path.parent, None)
            self._links[path] = here
        found: Path | None = here
        with contextlib.suppress(OSError):
            target = here.readlink()
            if found := None if self._is_private(here) else self._resolve(parent / target):
                self._links[here] = target
        self._resolved[path] = found
        return found

    def _is_private(self, path: Path) -> bool:
        return self._private.get(_nearest(path, self._private), False)


def _nearest(path: Path, marked: Collection[str]) -> str:
    """The path itself or the closest folder above it that is marked; empty if none is."""
    name = str(path)
    while name and name not in marked:
        name = name.rpartition("/")[0]
    return name

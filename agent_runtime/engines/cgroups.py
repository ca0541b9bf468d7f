"""Gives each sandbox a cgroup, below the one that systemd has delegated to the runtime."""

import contextlib
import os
import secrets
from dataclasses import dataclass
from pathlib import Path

_SELF, _MOUNT = Path("/proc/self"), Path("/sys/fs/cgroup")
_CONTROLLERS = ("memory", "pids")
# A cgroup that shares out controllers can hold no process itself, so the runtime moves in here.
_OWN = "simdeong"


def delegated() -> Path | None:
    """The cgroup that this process may manage, if it has one with both controllers."""
    with contextlib.suppress(OSError):
        folder = _cgroup_of(_SELF)
        folder = folder.parent if folder.name == _OWN else folder
        # A Docker container's cgroup is marked as delegated, and mounted read-only.
        usable = _lists_controllers(folder / "cgroup.controllers") and os.access(folder, os.W_OK)
        return folder if usable and _is_delegated(folder) else None
    return None


def managed_by(process: Path) -> Path | None:
    """The cgroup that the runtime with this /proc folder has taken over, if any."""
    with contextlib.suppress(OSError):
        folder = _cgroup_of(process)
        if folder.name == _OWN and _lists_controllers(folder.parent / "cgroup.subtree_control"):
            return folder.parent
    return None


def _cgroup_of(process: Path) -> Path:
    for line in (process / "cgroup").read_text().splitlines():
        if line.startswith("0::/"):
            return _MOUNT / line.removeprefix("0::/")
    raise FileNotFoundError("It is in no cgroup of version 2.")


def _lists_controllers(file: Path) -> bool:
    return set(_CONTROLLERS) <= set(file.read_text().split())


def _is_delegated(folder: Path) -> bool:
    """Being able to write is not enough: root can, and so can a user in a desktop's terminal."""
    with contextlib.suppress(OSError):
        return os.getxattr(folder, "user.delegate") == b"1"
    # Before version 251, systemd left no mark but the change of owner.
    return folder.stat().st_uid != 0 and folder.parent.stat().st_uid == 0


@dataclass(frozen=True)
class Cgroup:
    path: Path

    @property
    def members(self) -> Path:
        """A process joins when its pid is written here."""
        return self.path / "cgroup.procs"

    def memory_kills(self) -> int:
        """`oom_kill` alone would also count kills when the whole machine is out of memory."""
        events = self._counters("memory.events")
        return events.get("oom_kill", 0) if events.get("oom") else 0

    def refused_forks(self) -> int:
        return self._counters("pids.events").get("max", 0)

    def _counters(self, name: str) -> dict[str, int]:
        lines = (self.path / name).read_text().splitlines()
        return {key: int(count) for key, count in map(str.split, lines)}


class Cgroups:
    def __init__(self, root: Path, prefix: str) -> None:
        """Takes over `root`, and removes the cgroups named `prefix` of an earlier runtime."""
        self.root, self._prefix = root, prefix
        own = Cgroup(root / _OWN)
        own.path.mkdir(exist_ok=True)
        # Under `simdeong up`, the supervisor and the bot are here too.
        for pid in Cgroup(root).members.read_text().split():
            with contextlib.suppress(ProcessLookupError):
                own.members.write_text(pid)
        (root / "cgroup.subtree_control").write_text(" ".join(f"+{c}" for c in _CONTROLLERS))
        self._unused: set[Path] = set()
        self.remove(*map(Cgroup, root.glob(f"{prefix}-*")))

    def create(self, pid: int, *, memory_bytes: int, processes: int) -> Cgroup:
        """Makes a cgroup, and moves the process into it."""
        group = Cgroup(self.root / f"{self._prefix}-{secrets.token_hex(4)}")
        group.path.mkdir()
        try:
            (group.path / "memory.max").write_text(str(memory_bytes))
            (group.path / "pids.max").write_text(str(processes))
            if (swap := group.path / "memory.swap.max").exists():
                swap.write_text("0")
            group.members.write_text(str(pid))
        except OSError:
            self.remove(group)
            raise
        return group

    def remove(self, *groups: Cgroup) -> None:
        """One whose last process is still dying is removed by a later call."""
        self._unused.update(group.path for group in groups)
        for path in list(self._unused):
            with contextlib.suppress(OSError):
                path.rmdir()
                self._unused.discard(path)

"""Gives each sandbox a cgroup, below the one that systemd has delegated to the runtime."""

import contextlib
import os
import secrets
from dataclasses import dataclass
from pathlib import Path

_CONTROLLERS = ("memory", "pids")
# A cgroup that shares out controllers can hold no process itself, so the runtime moves in here.
_OWN = "simdeong"


def delegated(
    process: Path = Path("/proc/self"), mount: Path = Path("/sys/fs/cgroup")
) -> Path | None:
    """The cgroup that this process may manage, if it has one with both controllers."""
    with contextlib.suppress(OSError):
        for line in (process / "cgroup").read_text().splitlines():
            if line.startswith("0::/"):
                folder = mount / line.removeprefix("0::/")
                folder = folder.parent if folder.name == _OWN else folder
                offered = (folder / "cgroup.controllers").read_text().split()
                if set(_CONTROLLERS) <= set(offered) and _is_delegated(folder):
                    return folder
    return None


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

"""Measures and kills a sandbox's processes from outside, through the sandbox's own /proc."""

import contextlib
import ctypes
import os
import re
import signal
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from agent_runtime.engines.container_exec import COMMAND_OOM_SCORE, PROGRAMS

_FIELD = re.compile(r"(?m)^(Threads|RssAnon|RssShmem|VmSwap|Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+)")
_PENDING = re.compile(r"(?m)^ShdPnd:\s+(\w+)")
_KILL = 1 << (signal.SIGKILL - 1)
# Pythons built for an old kernel, as conda-forge's are, lack signal.pidfd_send_signal.
_PIDFD_SEND_SIGNAL = 424

_libc = ctypes.CDLL(None)


@dataclass(frozen=True)
class Member:
    folder: Path
    threads: int
    private: int
    """Bytes in memory or swap that no file backs. Address space that is only reserved is free."""
    shared: int
    """Bytes of shared memory that it has mapped."""

    @property
    def is_command(self) -> bool:
        """Not the engine, nor our scripts around a command, which clean up and report after it."""
        with contextlib.suppress(OSError):
            marked = int((self.folder / "oom_score_adj").read_text()) >= COMMAND_OOM_SCORE
            return marked and f"{PROGRAMS}/".encode() not in (self.folder / "cmdline").read_bytes()
        return False

    def exact(self) -> "Member":
        """Counts only its part of the pages that it shares with forks. This is slow to read."""
        with contextlib.suppress(OSError, KeyError):
            sizes = _fields((self.folder / "smaps_rollup").read_text())
            private = sizes["Pss_Anon"] + sizes["SwapPss"]
            return Member(self.folder, self.threads, private * 1024, sizes["Pss_Shmem"] * 1024)
        return self

    def kill(self) -> None:
        with contextlib.suppress(OSError), _opened(self.folder) as process:
            _libc.syscall(_PIDFD_SEND_SIGNAL, process, int(signal.SIGKILL), None, 0)


@contextlib.contextmanager
def root_of(pid: int, namespace: int) -> Iterator[Path]:
    """The root folder of the sandbox with this process 1 and pid namespace, or else an OSError.

    While a sandbox is being set up, and after its pid is reused, that root is the host's.
    """
    with _opened(Path(f"/proc/{pid}/root")) as descriptor:
        root = Path(f"/proc/self/fd/{descriptor}")
        if (root / "proc/1/ns/pid").stat().st_ino != namespace:
            raise ProcessLookupError
        yield root


def members(root: Path) -> list[Member]:
    """Leaves out those that are killed already: on a busy machine, dying can take seconds."""
    found = []
    for folder in (root / "proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, KeyError):
            text = (folder / "status").read_bytes().decode("latin-1")
            if any(int(mask, 16) & _KILL for mask in _PENDING.findall(text)):
                continue
            status = _fields(text)
            private = status.get("RssAnon", 0) + status.get("VmSwap", 0)
            shared = status.get("RssShmem", 0)
            found.append(Member(folder, status["Threads"], private * 1024, shared * 1024))
    return found


def _fields(text: str) -> dict[str, int]:
    return {name: int(value) for name, value in _FIELD.findall(text)}


@contextlib.contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)

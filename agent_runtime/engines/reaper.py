"""Runs a command and leaves none of its descendants behind.

A script: `python reaper.py PARENT_PID COMMAND...`. It ends them all when the command ends, on
SIGTERM, and when the parent dies.
"""

import contextlib
import ctypes
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_SET_PARENT_DEATH_SIGNAL = 1
_SET_CHILD_SUBREAPER = 36


class Entry(NamedTuple):
    started: int
    pid: int
    parent: int
    name: str
    ticks: int
    """The processor time that it has used."""


def living() -> Iterator[Entry]:
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            head, _, tail = (folder / "stat").read_text("latin-1").rpartition(")")
            fields = tail.split()
            state, parent, threads, started = (fields[index] for index in (0, 1, 17, 19))
            if state != "Z" or threads != "1":
                name, ticks = head.partition("(")[2], int(fields[11]) + int(fields[12])
                yield Entry(int(started), int(folder.name), int(parent), name, ticks)


def _wait_for(command: int) -> int:
    while signal.sigwait({signal.SIGTERM, signal.SIGCHLD}) == signal.SIGCHLD:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == command:
                code = os.waitstatus_to_exitcode(ended[1])
                return code if code >= 0 else 128 - code
    return 128 + signal.SIGKILL


def main(parent: int, argv: list[str]) -> int:
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM, signal.SIGCHLD})
    libc = ctypes.CDLL(None)
    libc.prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    libc.prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGTERM, 0, 0, 0)
    if os.getppid() != parent:
        return 1
    defaults = (signal.SIGPIPE, signal.SIGXFSZ)
    command = os.posix_spawnp(
        argv[0], argv, os.environ, setpgroup=0, setsigmask=(), setsigdef=defaults
    )
    code = _wait_for(command)
    # Each kill reparents that process's children to us, so repeat until there are none.
    with contextlib.suppress(ChildProcessError):
        while True:
            for entry in living():
                if entry.parent == os.getpid():
                    os.kill(entry.pid, signal.SIGKILL)
            os.wait()
    return code


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2:]))

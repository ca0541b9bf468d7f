"""Holds one sandbox to its limits, and records which of them it has hit.

A cgroup limits memory if there is one. Otherwise the monitor does, since every rlimit on memory
counts address space, of which engines and sanitizers reserve thousands of times what they use.
"""

import asyncio
import contextlib
import os
import re
import resource
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from agent_runtime.core.config import Limits
from agent_runtime.core.sentences import say
from agent_runtime.engines.cgroups import Cgroup, Cgroups
from agent_runtime.engines.container_exec import COMMAND_OOM_SCORE
from agent_runtime.engines.sandbox_processes import Member, members, root_of

MB = 2**20

# The kernel refuses forks this far above the limit, so that the monitor can see it exceeded.
_SPARE_PROCESSES = 32
# The next measurement is due before the free memory could be used up at this rate.
_BYTES_PER_SECOND, _SHORTEST_PAUSE, _LONGEST_PAUSE = 4096 * MB, 0.05, 0.5
_MOST_KILL_ROUNDS = 5
_NO_SPACE = re.compile(r"(?i)No space left on device|\bENOSPC\b")
_NO_PROCESS = re.compile(
    r"(?i)(?:fork|spawn|thread|BlockingIOError)[^\n]{0,80}(?:temporarily unavailable|EAGAIN)"
    r"|Cannot fork|can't start new thread|(?:unable|failed) to create (?:native|new OS) thread"
)
# Not the loop's own threads: a limit must hold while those are busy.
_MEASURING = ThreadPoolExecutor(1, "sandbox-limits")


def rlimit_binds(user: int) -> bool:
    """RLIMIT_NPROC never binds root. Before Linux 5.14 it counts all of a user's processes."""
    version = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    return user != 0 and version >= (5, 14)


class Monitor:
    def __init__(
        self,
        limits: Limits,
        cgroups: Cgroups | None,
        pid: int,
        namespace: int,
        scratch: Sequence[str],
    ) -> None:
        """`pid` is the sandbox's process 1, in the pid `namespace`. `scratch` lists its tmpfs."""
        self._limits, self._cgroups, self._scratch = limits, cgroups, scratch
        self._pid, self._namespace = pid, namespace
        self._memory = limits.sandbox_memory_mb * MB
        self.cgroup: Cgroup | None = None
        self._hits: dict[str, float] = {}
        self._memory_kills = self._refused_forks = self._kill_rounds = self._used = 0
        self._watching: asyncio.Task[None] | None = None

    async def start(self) -> None:
        """Call this while process 1 is still waiting to run its command."""
        processes = self._limits.sandbox_processes + _SPARE_PROCESSES
        if self._cgroups:
            self.cgroup = await asyncio.to_thread(
                self._cgroups.create, self._pid, memory_bytes=self._memory, processes=processes
            )
        elif rlimit_binds(os.getuid()):
            # Set any earlier, before the user namespace exists, it would count the host's too.
            inherited = resource.getrlimit(resource.RLIMIT_NPROC)[0]
            if inherited == resource.RLIM_INFINITY or processes < inherited:
                resource.prlimit(self._pid, resource.RLIMIT_NPROC, (processes, processes))
        self._watching = asyncio.create_task(self._watch())

    async def close(self) -> None:
        """Call this once the sandbox has ended."""
        if watching := self._watching:
            self._watching = None
            watching.cancel()
            await asyncio.wait([watching])
        if self._cgroups and self.cgroup:
            self._cgroups.remove(self.cgroup)

    async def measure(self) -> None:
        """Brings `hits` up to date, and kills what is over a limit."""
        if self._watching:
            await asyncio.get_running_loop().run_in_executor(_MEASURING, self._measure)

    def hits(self, since: float) -> list[str]:
        """A sentence for each limit that was hit after this `time.monotonic()`."""
        return [text for text, when in self._hits.copy().items() if when > since]

    def suspected(self, output: str) -> list[str]:
        """For a failed command, which may have cleaned up unseen. This is only ever shown."""
        found = []
        if _NO_SPACE.search(output):
            found.append(say("output.limit.maybe_full", mb=self._limits.sandbox_scratch_mb).en)
        if not self.cgroup and _NO_PROCESS.search(output):
            found.append(
                say("output.limit.maybe_processes", most=self._limits.sandbox_processes).en
            )
        return found

    async def _watch(self) -> None:
        while True:
            pause = (self._memory - self._used) / _BYTES_PER_SECOND
            pause = 0 if self._kill_rounds else min(pause, _LONGEST_PAUSE)
            await asyncio.sleep(max(pause, _SHORTEST_PAUSE))
            await self.measure()

    def _measure(self) -> None:
        if self.cgroup:
            with contextlib.suppress(OSError):
                self._read_events(self.cgroup)
        with contextlib.suppress(OSError), root_of(self._pid, self._namespace) as root:
            files, running = self._measure_scratch(root), members(root)
            self._limit_processes(root, running)
            if not self.cgroup:
                self._limit_memory(running, files)

    def _read_events(self, cgroup: Cgroup) -> None:
        if (kills := cgroup.memory_kills()) > self._memory_kills:
            self._memory_kills = kills
            self._record(self._out_of_memory())
        if (refused := cgroup.refused_forks()) > self._refused_forks:
            self._refused_forks = refused
            self._record(self._too_many())

    def _measure_scratch(self, root: Path) -> int:
        used = 0
        for folder in self._scratch:
            space = os.statvfs(f"{root}{folder}")
            used += (space.f_blocks - space.f_bfree) * space.f_frsize
            if not space.f_bfree:
                self._record(self._full(folder))
        return used

    def _limit_processes(self, root: Path, running: Sequence[Member]) -> None:
        """Kills the commands. If that does not help, as with a fork bomb, ends the sandbox."""
        if sum(each.threads for each in running) <= self._limits.sandbox_processes:
            self._kill_rounds = 0
            return
        self._record(self._too_many())
        self._kill_rounds += 1
        if self._kill_rounds > _MOST_KILL_ROUNDS:
            victims = [each for each in running if each.folder == root / "proc/1"]
        else:
            victims = [each for each in running if each.is_command]
        for victim in victims:
            victim.kill()

    def _limit_memory(self, running: list[Member], files: int) -> None:
        """Chooses as the kernel does in a cgroup: the largest, with a bias against commands."""
        self._used = _memory_used(running, files)
        if self._used <= self._memory:
            return
        bias = self._memory * COMMAND_OOM_SCORE // 1000
        running = [each.exact() for each in running]
        running.sort(key=lambda each: each.private + each.shared + bias * each.is_command)
        while running and (used := _memory_used(running, files)) > self._memory:
            self._record(self._out_of_memory())
            running.pop().kill()
        self._used = used if running else 0

    def _record(self, text: str) -> None:
        self._hits[text] = time.monotonic()

    def _out_of_memory(self) -> str:
        return say("output.limit.memory", mb=self._limits.sandbox_memory_mb).en

    def _too_many(self) -> str:
        return say("output.limit.processes", most=self._limits.sandbox_processes).en

    def _full(self, folder: str) -> str:
        return say("output.limit.full", folder=folder, mb=self._limits.sandbox_scratch_mb).en


def _memory_used(running: Sequence[Member], files: int) -> int:
    """Shared memory is mostly files in /dev/shm, so the two are not added."""
    return sum(each.private for each in running) + max(files, sum(each.shared for each in running))

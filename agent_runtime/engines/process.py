"""A running command, together with everything that it starts."""

import asyncio
import contextlib
import os
import signal
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Self

from agent_runtime.engines.excerpt import Excerpt
from agent_runtime.engines.limits import Monitor
from agent_runtime.engines.reaper import Entry, living

_CHUNK = 256 * 1024
_RECENT_SECONDS = 10


class Process:
    """As a context manager, it kills the process on exit."""

    def __init__(
        self,
        child: asyncio.subprocess.Process,
        keeper: int,
        stop: signal.Signals,
        monitor: Monitor | None = None,
        *,
        is_sandbox: bool = False,
    ) -> None:
        """`keeper` is the pid that adopts the command's orphans. Signal `stop` ends them all.

        `monitor` belongs to the sandbox that it runs in, or that it is.
        """
        self.monitor, self._is_sandbox = monitor, is_sandbox
        self.hits_since = time.monotonic()
        """The limits that its sandbox hit before this time are not in `limits_hit`."""
        self._child = child
        self.keeper = keeper
        self._stop = stop
        self._output = Excerpt()
        self.stdout = child.stdout
        self._ended = asyncio.create_task(self._collect(child.stderr or child.stdout))

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def alive(self) -> bool:
        return self._child.returncode is None

    @property
    def exit_code(self) -> int | None:
        return self._child.returncode

    @property
    def output(self) -> str:
        """The head and tail of the output so far, then `limits_hit`. If piped, only stderr."""
        text, hits = str(self._output), self.limits_hit
        if self.monitor and self.exit_code and not hits:
            hits = self.monitor.suspected(text)
        return "\n".join((text, *hits))

    @property
    def limits_hit(self) -> list[str]:
        return self.monitor.hits(self.hits_since) if self.monitor else []

    def write_line(self, line: str) -> None:
        """Half a surrogate pair, which a chat client can send, becomes a question mark."""
        if (stdin := self._child.stdin) and not stdin.is_closing():
            stdin.write(line.encode(errors="replace") + b"\n")

    async def wait(self) -> int:
        """Returns the exit code, once every descendant has ended too."""
        return await asyncio.shield(self._ended)

    async def kill(self) -> None:
        if self.alive:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.keeper, self._stop)
        if self._child.stdin:
            self._child.stdin.close()
        await self.wait()

    async def sweep(self, *programs: str) -> None:
        """Kills all descendants except the chain `programs`, each a child of the one before."""
        while self.alive and (strays := await asyncio.to_thread(self._strays, programs)):
            for stray in strays:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(stray, signal.SIGKILL)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.kill()

    def _strays(self, programs: Sequence[str]) -> list[int]:
        members, kept = descendants(self.keeper), [self.keeper]
        for program in programs:
            # The kernel keeps 15 letters of a name. The oldest is the one we started.
            kept += [e.pid for e in members if (e.parent, e.name) == (kept[-1], program[:15])][:1]
        return [entry.pid for entry in members if entry.pid not in kept]

    async def _collect(self, stream: asyncio.StreamReader | None) -> int:
        while stream and (data := await stream.read(_CHUNK)):
            self._output.add(data)
        code = await self._child.wait()
        if self.monitor:
            await self.monitor.measure()
            if self._is_sandbox:
                await self.monitor.close()
            if self._is_sandbox and self._child.stdin:
                # An engine does not end because of what a command did some turns ago.
                self.hits_since = time.monotonic() - _RECENT_SECONDS
        return code


def descendants(*ancestors: int) -> list[Entry]:
    """The live descendants of these pids. Among siblings, the oldest comes first."""
    children = defaultdict(list)
    for entry in sorted(living()):
        children[entry.parent].append(entry)
    found = [child for pid in ancestors for child in children[pid]]
    for entry in found:
        found += children[entry.pid]
    return found

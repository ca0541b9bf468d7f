"""The container in which an engine's commands run: one for each turn, made for its first command.

It lies inside the engine's sandbox, so file tools and commands see the same files. The engine
starts a command through `container_exec.py`, which finds the container by a file in its home.
"""

import asyncio
import contextlib
import os
import shlex
import time
from collections.abc import Sequence
from pathlib import Path

from agent_runtime.core.hosts import Address
from agent_runtime.core.sentences.recognizing import recognized
from agent_runtime.core.storage import remove_tree, write_atomically
from agent_runtime.engines import filesystem
from agent_runtime.engines.container import Container
from agent_runtime.engines.container_exec import PROGRAMS
from agent_runtime.engines.notices import Notices
from agent_runtime.engines.process import Process
from agent_runtime.engines.protocol import Activity, Launch, TurnHandler
from agent_runtime.engines.proxy import Traffic, refusal
from agent_runtime.engines.sandbox import PYTHON, Sandbox
from agent_runtime.engines.services import ServiceFailed, start_services

ENGINE_HOME = "/srv/home"
ENTER = shlex.join((*PYTHON, f"{PROGRAMS}/container_exec.py", ENGINE_HOME)) + ' "$PWD"'
"""A shell prefix, in the engine's sandbox, that runs the command after it in the container."""


class TurnContainer:
    def __init__(
        self,
        sandbox: Sandbox,
        launch: Launch,
        engine: Process,
        handler: TurnHandler,
        *,
        extra_path: str = "",
        private: Sequence[str] = (),
    ) -> None:
        """`extra_path` is a folder of programs that the engine's prompt says exist. `private` lists
        the engine's folders outside its home, which commands must not see."""
        self._launch, self._engine, self._handler = launch, engine, handler
        self._extra_path, self._private = extra_path, private
        traffic = Traffic(lambda: handler.granted_hosts, self._refused)
        self._container = Container(sandbox, launch.view, traffic)
        self._starting: asyncio.Task[None] | None = None
        self._reported: set[Address] = set()
        self._services_files: set[Path] = set()
        self._notices = Notices(launch.home / "notices", self._measure)
        self._limits_hit: set[str] = set()
        self._reported_until = time.monotonic()

    async def ready(self) -> None:
        self._starting = self._starting or asyncio.create_task(self._start())
        await asyncio.shield(self._starting)
        self._write_entry()

    async def close(self) -> None:
        """Kills every process that the turn started."""
        if (starting := self._starting) is None:
            return
        self._starting = None
        starting.cancel()
        await asyncio.gather(starting, return_exceptions=True)
        (self._launch.home / "entry").unlink(missing_ok=True)
        await asyncio.gather(self._notices.close(), self._container.close())
        self._report_limits()
        if not (self._container.view.services and self._engine.alive):
            return
        # Delete the services' files, so that each turn starts them as clean as the checks do.
        engines_own = self._launch.choice.engine
        loose = {path for path in self._listed("/tmp") if not path.name.startswith(engines_own)}
        for path in loose | self._services_files:
            with contextlib.suppress(OSError):
                await asyncio.to_thread(remove_tree, path)

    async def _start(self) -> None:
        container = self._container
        self._notices.open()
        await container.start(inside=self._engine, covering=(ENGINE_HOME, *self._private))
        if container.view.services:
            await self._start_services()

    def _write_entry(self) -> None:
        """Rewritten before each command, since the variables depend on the granted hosts."""
        if (container := self._container).pid and container.alive:
            variables = container.sandbox.environment(container.view)
            variables["PATH"] += self._extra_path and f":{self._extra_path}"
            pairs = (f"{name}={value}" for name, value in variables.items())
            entry = os.fsencode("\0".join((_inner_pid(container.pid), *pairs)))
            write_atomically(self._launch.home / "entry", entry, durable=False)

    async def _start_services(self) -> None:
        before = self._listed(filesystem.HOME)
        try:
            await start_services(self._container)
        except ServiceFailed as failure:
            # The turn continues, since the agent may be able to fix the service.
            self._handler.observe(Activity.of("notice", failure.message))
            self._notices.add(str(failure))
        self._services_files = self._listed(filesystem.HOME) - before

    def _listed(self, folder: str) -> set[Path]:
        """The entries of a folder in the engine's sandbox, as paths that work on the host."""
        inside = Path(f"/proc/{self._engine.keeper}/root{folder}")
        return set(inside.glob("*")) if self._container.pid else set()

    def _refused(self, address: Address) -> None:
        if address not in self._reported:
            self._reported.add(address)
            self._handler.observe(Activity.of("host", recognized(refusal(address), "output")))
        may_ask = any(tool.name == "request_host" for tool in self._launch.tools)
        hint = " If the task needs it, call request_host." if may_ask else ""
        self._notices.add(refusal(address) + hint)

    async def _measure(self) -> None:
        if monitor := self._engine.monitor:
            await monitor.measure()
            self._report_limits()

    def _report_limits(self) -> None:
        """Tells the agent each time, and people once a turn."""
        since, self._reported_until = self._reported_until, time.monotonic()
        monitor = self._engine.monitor
        for text in monitor.hits(since) if monitor else ():
            self._notices.add(text)
            if text not in self._limits_hit:
                self._limits_hit.add(text)
                self._handler.observe(Activity.of("notice", recognized(text, "output")))


def _inner_pid(pid: int) -> str:
    """The pid of a container's process 1, as the enclosing sandbox sees it."""
    lines = Path(f"/proc/{pid}/status").read_text("latin-1").splitlines()
    return next(line for line in lines if line.startswith("NSpid:")).split()[-2]

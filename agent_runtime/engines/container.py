"""A sandbox that outlives its commands, so that they share a loopback, a /tmp and servers.

An agent's turn, a set of checks and a `setup` each get one, made in the same way.
"""

import asyncio
import contextlib
import os
import shlex
import signal
import socket
import struct
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from agent_runtime.core import hosts
from agent_runtime.core.hosts import Address
from agent_runtime.core.sentences import joined, say
from agent_runtime.core.view import Mount, View
from agent_runtime.engines import apparmor, filesystem
from agent_runtime.engines.container_exec import PROGRAMS
from agent_runtime.engines.process import Process
from agent_runtime.engines.proxy import Proxy, Traffic, refusal
from agent_runtime.engines.sandbox import PYTHON, Finished, Sandbox, SandboxError, bubblewrap

_SCRIPTS = ("container_init.py", "container_exec.py", "reaper.py")
_LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
_CREDENTIALS = struct.Struct("3i")
_MOST_REFUSALS = 20


def programs() -> tuple[Mount, ...]:
    scripts = (Mount(Path(__file__).with_name(name), f"{PROGRAMS}/{name}") for name in _SCRIPTS)
    return (*scripts, Mount(bubblewrap(), f"{PROGRAMS}/bwrap"))


class Container:
    """With the sandbox off, a container is only a list of processes that are killed together."""

    def __init__(self, sandbox: Sandbox, view: View, traffic: Traffic) -> None:
        self.sandbox, self._view = sandbox, view
        self.pid: int | None = None
        """The host's pid for the container's process 1."""
        self._traffic = traffic
        allowed = None if view.network else view.hosts
        self._proxy = Proxy(sandbox.outbound, allowed, replace(traffic, refused=self._refuse))
        self._refused: dict[Address, None] = {}
        self._processes: list[Process] = []
        self._closed = False
        self._reported_until = time.monotonic()

    async def start(self, *, inside: Process | None = None, covering: Sequence[str] = ()) -> Self:
        """`inside` is an engine's sandbox to nest in. It has the view's mounts and `programs()`.

        Commands get neither the engine's network nor the folders in `covering`.
        """
        try:
            if self.sandbox.enabled:
                await self._start(inside, covering)
            else:
                self._use_proxy(self.sandbox.outbound.variables)
        except BaseException:
            await self.close()
            raise
        return self

    @property
    def view(self) -> View:
        """The view for a command that starts now, which depends on the hosts granted so far."""
        view = self._view
        online = view.network or view.hosts or self._traffic.granted() or not self.sandbox.enabled
        return view if online else replace(view, env={**view.offline_env, **view.env})

    @property
    def alive(self) -> bool:
        return not self._closed and (self.pid is None or self._processes[0].alive)

    async def spawn(self, argv: Sequence[str], *, piped: bool = False) -> Process:
        """Starts a command. Its background processes run until the container is closed."""
        if self.pid is None:
            process = await self.sandbox.spawn(self.view, argv, piped=piped)
        else:
            monitor = self._processes[0].monitor
            process = await self.sandbox.enter(self.pid, monitor, self.view, argv, piped=piped)
            # A limit that has ended a service since the last command is why this one may fail.
            process.hits_since = self._reported_until
        self._processes.append(process)
        return process

    async def run(self, command: str, *, timeout: float) -> Finished:
        """Runs a shell command, then kills its descendants. A timeout closes the container."""
        reaper = () if self.pid is None else (*PYTHON, f"{PROGRAMS}/reaper.py", "0")
        self._refused.clear()
        process = await self.spawn((*reaper, "bash", "-c", command))
        try:
            async with asyncio.timeout(timeout):
                exit_code = await process.wait()
        except TimeoutError:
            exit_code = None
            await self.close()
        refused, self._reported_until = tuple(self._refused), time.monotonic()
        output = "\n".join((process.output, *map(refusal, refused)))
        return Finished(exit_code, output, refused, tuple(process.limits_hit))

    async def close(self) -> None:
        """Returns once every process is gone."""
        if self.pid and self.alive:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        self._closed = True
        await asyncio.shield(
            asyncio.gather(self._proxy.close(), *(each.kill() for each in self._processes))
        )

    async def __aenter__(self) -> Self:
        return await self.start()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _start(self, inside: Process | None, covering: Sequence[str]) -> None:
        view = self.view
        proxied = not view.network or self.sandbox.outbound.has_proxy or self._traffic.reached
        forwarded = [] if view.network else _own_ports(view.hosts)
        ports = [*forwarded, 0] if proxied else []
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with ours:
            ours.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
            with theirs:
                link = theirs.fileno()
                init = (*PYTHON, f"{PROGRAMS}/container_init.py", *map(str, (link, *ports)))
                if inside:
                    nested = (*_nested(view.network, covering), *init)
                    where = (inside.keeper, inside.monitor, View((), "/"))
                    starting = self.sandbox.enter(*where, nested, piped=True, passing=link)
                else:
                    whole = replace(view, mounts=(*view.mounts, *programs()), env={})
                    starting = self.sandbox.spawn(whole, init, piped=True, passing=link, init=True)
                self._processes.append(holder := await starting)
            self.pid, listeners = await _receive(ours, len(ports))
        if self.pid is None:
            await holder.kill()
            why = say("engine_error.sandbox.no_container", cause=holder.output.strip())
            if inside and apparmor.restricts() and not holder.limits_hit:
                why = joined(why, apparmor.how_to_install(), by="\n")
            raise SandboxError(why)
        for listener in listeners[:-1]:
            await self._proxy.forward(listener)
        for listener in listeners[-1:]:
            exceptions = [*_LOOPBACK, self.sandbox.outbound.exceptions if view.network else ""]
            watched = view.network and self._traffic.reached
            self._use_proxy(_variables(listener.getsockname()[1], [] if watched else exceptions))
            await self._proxy.serve(listener)

    def _use_proxy(self, variables: dict[str, str]) -> None:
        self._view = replace(self._view, env={**variables, **self._view.env})

    def _refuse(self, address: Address) -> None:
        if address in self._refused or len(self._refused) < _MOST_REFUSALS:
            self._refused[address] = None
            self._traffic.refused(address)


def _nested(network: bool, covering: Sequence[str]) -> list[str]:
    argv = [f"{PROGRAMS}/bwrap", "--unshare-user", "--unshare-pid", "--unshare-ipc", "--as-pid-1"]
    argv += ("--die-with-parent", "--cap-drop", "ALL", "--dev-bind", "/", "/")
    argv += (
        word
        for folder in covering
        for word in ("--perms", "0700", "--dir", folder, *filesystem.EMPTY_FOLDER, folder)
    )
    # Under root, parts of /proc are covered, and the kernel then refuses a fresh one.
    argv += ("--proc", "/proc") if os.getuid() else ()
    return argv if network else [*argv, "--unshare-net"]


def _own_ports(allowed: Sequence[str]) -> list[int]:
    named = map(hosts.split, allowed)
    return sorted({port for name, port in named if port and name in _LOOPBACK})


async def _receive(link: socket.socket, count: int) -> tuple[int | None, list[socket.socket]]:
    """Returns process 1's pid, which the kernel translates to our namespace, and its listeners."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(link, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(link)
    room = socket.CMSG_SPACE(4 * count) + socket.CMSG_SPACE(_CREDENTIALS.size)
    detail, extras, _, _ = link.recvmsg(16, room, socket.MSG_CMSG_CLOEXEC)
    if not detail:
        return None, []
    parts = {kind: data for _, kind, data in extras}
    numbers = memoryview(parts.get(socket.SCM_RIGHTS, b"")).cast("i")
    pid = _CREDENTIALS.unpack(parts[socket.SCM_CREDENTIALS])[0]
    return pid, [socket.socket(fileno=number) for number in numbers]


def _variables(port: int, exceptions: Sequence[str]) -> dict[str, str]:
    url, direct = f"http://127.0.0.1:{port}", ",".join(filter(None, exceptions))
    usual = {"http_proxy": url, "https_proxy": url, "no_proxy": direct}
    # Java and Yarn read none of the usual ones.
    java = [
        f"-D{kind}.proxy{part}"
        for kind in ("http", "https")
        for part in ("Host=127.0.0.1", f"Port={port}")
    ]
    return {
        **usual,
        **{name.upper(): value for name, value in usual.items()},
        **dict.fromkeys(("YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"), url),
        "GRADLE_OPTS": shlex.join(java),
        "MAVEN_OPTS": shlex.join((*java, "-Daether.connector.http.useSystemProperties=true")),
    }

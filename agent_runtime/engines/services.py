"""Starts a worker's services in a container, and waits until each is up."""

import asyncio
import contextlib
from pathlib import Path

from agent_runtime.core.config.projects import Service
from agent_runtime.core.errors import SimdeongError
from agent_runtime.core.sentences import joined, say
from agent_runtime.engines.container import Container
from agent_runtime.engines.excerpt import shorten
from agent_runtime.engines.process import Process, descendants

# A command may return once its server is up, as `pg_ctl start` does. This shell then keeps running,
# because with the sandbox off the server would be killed when the shell ends.
_SHELL = 'bash -c "$1" >&2 </dev/null && echo returned && read -r'
_POLL_SECONDS, _IDLE_SECONDS, _IDLE_CHECKS = 0.1, 0.3, 30


class ServiceFailed(SimdeongError):
    code = "service_failed"


async def start_services(container: Container) -> None:
    """Starts them in order, so that a service can depend on an earlier one."""
    for service in container.view.services:
        before = _listeners(container)
        process = await container.spawn(("bash", "-c", _SHELL, "-", service.command), piped=True)
        try:
            async with asyncio.timeout(service.start_seconds):
                if await _comes_up(container, service, process, before):
                    continue
            what = say(
                "engine_error.service.exited",
                command=service.command,
                status=str(process.exit_code),
            )
        except TimeoutError:
            sign = "never_ready" if service.ready else "not_listening"
            what = say(
                f"engine_error.service.not_up.{sign}",
                command=service.command,
                seconds=service.start_seconds,
            )
        raise ServiceFailed(joined(what, shorten(process.output.strip(), 4000), by="\n"))


async def _comes_up(
    container: Container, service: Service, process: Process, before: set[str]
) -> bool:
    assert process.stdout
    returned = asyncio.create_task(process.stdout.readline())
    try:
        while process.alive:
            if service.ready:
                probe = await container.spawn(("bash", "-c", service.ready))
                if await probe.wait() == 0:
                    return True
            elif returned.done() and returned.result():
                return True
            elif _listeners(container) - before:
                await _idle(container, process, returned)
                if process.alive:
                    return True
            await asyncio.sleep(_POLL_SECONDS)
        return False
    finally:
        returned.cancel()


async def _idle(container: Container, process: Process, returned: asyncio.Task[bytes]) -> None:
    """Waits until the processes go idle: a server may listen before it has finished starting."""
    roots = [process.pid, *filter(None, [container.pid])]
    seen = None
    for _ in range(_IDLE_CHECKS):
        earlier, seen = seen, set(await asyncio.to_thread(descendants, *roots))
        if seen == earlier or not process.alive or (returned.done() and returned.result()):
            return
        await asyncio.sleep(_IDLE_SECONDS)


def _listeners(container: Container) -> set[str]:
    """The inodes of the TCP and Unix sockets that listen."""
    found = set()
    for table, flag, inode in (("tcp", "0A", 9), ("tcp6", "0A", 9), ("unix", "00010000", 6)):
        with contextlib.suppress(OSError):
            rows = Path(f"/proc/{container.pid or 'self'}/net/{table}").read_text("latin-1")
            cells = map(str.split, rows.split("\n"))
            found |= {row[inode] for row in cells if row[inode:] and row[3] == flag}
    return found

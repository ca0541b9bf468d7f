"""Starts a worker's services in a container, and tells when each is up."""

import asyncio
import contextlib
from pathlib import Path

from agent_runtime.core.config.projects import Service
from agent_runtime.core.errors import SimdeongError
from agent_runtime.engines.container import Container
from agent_runtime.engines.excerpt import shorten
from agent_runtime.engines.process import Process, family

# A command may return once its server is up, as `pg_ctl start` does. This shell then stays, since
# without the sandbox its end would be the server's.
_SHELL = 'bash -c "$1" >&2 </dev/null && echo returned && read -r'
_POLL_SECONDS, _REST_SECONDS, _MOST_RESTS = 0.1, 0.3, 30


class ServiceFailed(SimdeongError):
    code = "service_failed"


async def start_services(container: Container) -> None:
    """In order, so that one can need another."""
    for service in container.view.services:
        before = _listeners(container)
        process = await container.spawn(("bash", "-c", _SHELL, "-", service.command), piped=True)
        try:
            async with asyncio.timeout(service.start_seconds):
                if await _comes_up(container, service, process, before):
                    continue
            what = f"exited with {process.exit_code}."
        except TimeoutError:
            sign = "its `ready` command kept failing" if service.ready else "it listens nowhere"
            what = f"was not up after {service.start_seconds:g} seconds: {sign}."
        output = shorten(process.output.strip(), 4000)
        raise ServiceFailed(f"The service `{service.command}` {what}\n{output}".strip())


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
                await _rest(container, process, returned)
                if process.alive:
                    return True
            await asyncio.sleep(_POLL_SECONDS)
        return False
    finally:
        returned.cancel()


async def _rest(container: Container, process: Process, returned: asyncio.Task[bytes]) -> None:
    """A server listens before it has loaded its data, or before the rest of its command has run."""
    roots = [process.pid, *filter(None, [container.pid])]
    seen = None
    for _ in range(_MOST_RESTS):
        earlier, seen = seen, set(await asyncio.to_thread(family, *roots))
        if seen == earlier or not process.alive or (returned.done() and returned.result()):
            return
        await asyncio.sleep(_REST_SECONDS)


def _listeners(container: Container) -> set[str]:
    """The inodes of the TCP and Unix sockets that listen."""
    found = set()
    for table, flag, inode in (("tcp", "0A", 9), ("tcp6", "0A", 9), ("unix", "00010000", 6)):
        with contextlib.suppress(OSError):
            rows = Path(f"/proc/{container.pid or 'self'}/net/{table}").read_text("latin-1")
            cells = map(str.split, rows.split("\n"))
            found |= {row[inode] for row in cells if row[inode:] and row[3] == flag}
    return found

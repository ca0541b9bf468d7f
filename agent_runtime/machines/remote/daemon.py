"""`simdeong machine`: dials the runtime, takes work from Temporal, and dials again if cut off."""

import asyncio
import re
import signal
from contextlib import AsyncExitStack, aclosing, suppress
from functools import partial

import structlog
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, InvalidURI, WebSocketException
from websockets.uri import parse_uri

from agent_runtime.core.errors import ConfigError, SimdeongError
from agent_runtime.core.interrupts import on_signal
from agent_runtime.core.storage import locked
from agent_runtime.machines.members import Status
from agent_runtime.machines.protocol import MachineLost
from agent_runtime.machines.remote import MOST_MESSAGE_BYTES, link, tidying, wire
from agent_runtime.machines.remote.link import MachineEnd, RuntimeEnd
from agent_runtime.machines.remote.served import Depot, Server
from agent_runtime.machines.remote.wire import Wire
from agent_runtime.machines.temporal.client import Access, Temporal
from agent_runtime.machines.temporal.poller import Poller

log = structlog.get_logger()

_REDIAL_SECONDS = 1
_FIRST_ANSWER_SECONDS = 30


class Daemon:
    def __init__(self, depot: Depot, url: str, token: str, status: Status) -> None:
        self._depot, self._token, self._status = depot, token, status
        self._url = _link_url(url)
        self._temporal = AsyncExitStack()
        self._access: Access | None = None
        self._poller: Poller | None = None
        self._stopped = asyncio.Event()
        self._linked = False

    async def run(self) -> None:
        """A signal drains the machine, and a second one stops it at once."""
        host = self._depot.host
        async with AsyncExitStack() as stack:
            stack.enter_context(locked(host.storage, "A machine"))
            host.take_over()
            await host.sandbox.check()
            stack.push_async_callback(host.close)
            await stack.enter_async_context(self._temporal)
            for number in (signal.SIGTERM, signal.SIGINT):
                on_signal(number, self._on_signal)
            work = (self._dial(), self._until_drained(), tidying.keep_tidy(self._depot))
            tasks = list(map(asyncio.create_task, work))
            done, left = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in left:
                task.cancel()
            await asyncio.wait(tasks)
            done.pop().result()

    def _on_signal(self) -> None:
        if self._status.stopping:
            self._stopped.set()
        else:
            log.info("draining", work_in_progress=len(self._depot.in_use))
            self._status = self._status.model_copy(update={"stopping": True})
            if self._poller:
                self._poller.report_now()

    async def _until_drained(self) -> None:
        def drained() -> bool:
            settled = self._poller is None or self._poller.settled
            return self._status.stopping and settled and not self._depot.in_use

        while not (self._stopped.is_set() or drained()):
            with suppress(TimeoutError):
                async with asyncio.timeout(0.2):
                    await self._stopped.wait()

    async def _dial(self) -> None:
        headers = {"Authorization": f"Bearer {self._token}", link.RELEASE_HEADER: link.RELEASE}
        last = None
        while True:
            try:
                async with connect(
                    self._url,
                    additional_headers=headers,
                    max_size=MOST_MESSAGE_BYTES,
                    compression=None,
                    ping_interval=None,
                    close_timeout=1,
                ) as socket:
                    await self._serve(socket)
            except (OSError, WebSocketException, MachineLost, SimdeongError) as error:
                if (cause := _cause(error)) != last or self._linked:
                    log.warning("no link to the runtime", url=self._url, cause=(last := cause))
            self._linked = False
            await asyncio.sleep(_REDIAL_SECONDS)

    async def _serve(self, socket: ClientConnection) -> None:
        line = Wire(socket.send, socket.recv, partial(MachineLost, "the runtime"))
        async with aclosing(Server(self._depot, line)) as server:
            line.offer(wire.ROOT, server, MachineEnd)
            working = asyncio.create_task(self._work(line.proxy(RuntimeEnd)))
            working.add_done_callback(lambda _: line.hang_up())
            try:
                await line.run(self._silence)
            finally:
                working.cancel()
                await asyncio.wait([working])
                error = None if working.cancelled() else working.exception()
            if error:
                raise error

    def _silence(self) -> float:
        return self._access.lost_seconds if self._access else _FIRST_ANSWER_SECONDS

    async def _work(self, runtime: RuntimeEnd) -> None:
        welcome = await runtime.join(self._status)
        if self._poller is None or welcome.temporal != self._access:
            await self._temporal.aclose()
            temporal = Temporal(welcome.temporal, welcome.name)
            self._temporal.callback(asyncio.create_task(temporal.watch()).cancel)
            poller = Poller(temporal, lambda: self._status)
            self._poller = await self._temporal.enter_async_context(poller)
            self._access = welcome.temporal
        self._linked = True
        slots, labels = self._status.slots, self._status.labels
        log.info("machine ready", machine=welcome.name, slots=slots, labels=labels)
        await self._poller.serve(runtime)


def _link_url(runtime: str) -> str:
    url = re.sub(r"(?i)^http", "ws", runtime.rstrip("/")) + link.PATH
    try:
        parse_uri(url).host.encode("idna")
    except (InvalidURI, ValueError):
        raise ConfigError(
            "SIMDEONG_URL must be the runtime's address, such as https://simdeong.example.com or "
            "http://10.0.0.5:8770."
        ) from None
    return url


def _cause(error: Exception) -> str:
    """Raises for a refusal that dialling again cannot mend."""
    if isinstance(error, ConnectionClosed) and error.rcvd and error.rcvd.code == link.REFUSED:
        raise ConfigError(f"The runtime refuses this machine. {error.rcvd.reason}")
    if isinstance(error, ConnectionClosed) and error.rcvd and error.rcvd.reason:
        return error.rcvd.reason
    if isinstance(error, InvalidStatus):
        return (
            f"HTTP {error.response.status_code}. Is SIMDEONG_URL the runtime's address, without "
            "/v1? Does its config have [machines]? Does each proxy on the way pass WebSockets?"
        )
    return str(error) or "It fell silent."

"""Serves the API for as long as the runtime runs."""

import asyncio
import gc
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import structlog
import uvicorn

from agent_runtime.api.app import create_app
from agent_runtime.core.config import Config
from agent_runtime.core.errors import ConfigError, Invalid
from agent_runtime.core.interrupts import on_signal
from agent_runtime.execution.runtime import Runtime
from agent_runtime.execution.service import Service, running
from agent_runtime.features.catalog import FEATURES
from agent_runtime.machines.remote import MOST_MESSAGE_BYTES
from agent_runtime.machines.temporal import require_extra

log = structlog.get_logger()


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # uvicorn would raise the signal again, before the runtime has stopped its runs.


async def serve(runtime: Runtime) -> None:
    """Reloads on SIGHUP. Returns after SIGTERM or SIGINT, once runs have finished or are paused."""
    app = create_app(runtime)
    if runtime.config.machines:
        require_extra()
        from agent_runtime.api import machine_link

        app.include_router(machine_link.router)
    settings = uvicorn.Config(
        app,
        log_config=None,
        log_level="warning",
        access_log=False,
        lifespan="off",
        ws="websockets-sansio" if runtime.config.machines else "none",
        ws_max_size=MOST_MESSAGE_BYTES,
        ws_ping_interval=None,
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=5,
    )
    server = _Server(settings)
    received: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        on_signal(number, partial(received.put_nowait, number))
    async with running(runtime, FEATURES) as app.state.service:
        with _listening(runtime.config) as listener:
            runtime.storage.address.write_text(runtime.config.local_url)
            gc.freeze()  # Objects from start-up live forever, so the collector can skip them.
            log.info("runtime ready", url=runtime.config.local_url)
            obeying = asyncio.create_task(_obey(received, runtime, app.state.service, server))
            try:
                await server.serve([listener])
            finally:
                obeying.cancel()
                runtime.storage.address.unlink(missing_ok=True)


async def _obey(
    received: asyncio.Queue[int], runtime: Runtime, service: Service, server: _Server
) -> None:
    """The API stays up during the drain, so that results are posted and requests are queued."""

    async def reload() -> None:
        try:
            await service.reload()
        except Invalid:
            pass  # It is in the log.
        except Exception:
            log.exception("reload failed")

    async def stop(seconds: float) -> None:
        log.info("stopping", runs_in_progress=len(runtime.jobs), seconds_at_most=seconds)
        try:
            await service.drain(seconds)
        finally:
            server.should_exit = True
            runtime.db.signals.close()

    async with asyncio.TaskGroup() as tasks:
        while True:
            if await received.get() == signal.SIGHUP:
                tasks.create_task(reload())
            else:  # A second signal cuts the wait short.
                seconds = 0 if runtime.stopping else runtime.config.limits.drain_seconds
                tasks.create_task(stop(seconds))


def _listening(config: Config) -> socket.socket:
    family = socket.AF_INET6 if ":" in config.address[0] else socket.AF_INET
    try:
        listener = socket.create_server(config.address, family=family)
    except OSError as error:
        raise ConfigError(
            f"Cannot listen on {config.listen}: {error.strerror}. Change `listen` in simdeong.toml."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener

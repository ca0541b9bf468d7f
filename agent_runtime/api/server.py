"""Serves the API for as long as the runtime runs."""

import asyncio
import gc
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import structlog
import uvicorn

from agent_runtime.api.app import create_app
from agent_runtime.core.config import Config
from agent_runtime.core.errors import ConfigError
from agent_runtime.execution.runtime import Runtime
from agent_runtime.execution.service import running
from agent_runtime.features.catalog import FEATURES

log = structlog.get_logger()


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # uvicorn would raise the signal again, before the runtime has stopped its runs.


async def serve(runtime: Runtime) -> None:
    """Returns after SIGTERM or SIGINT, once runs have ended and engines are gone."""
    settings = uvicorn.Config(
        create_app(runtime),
        log_config=None,
        log_level="warning",
        access_log=False,
        lifespan="off",
        ws="none",
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=5,
    )
    server = _Server(settings)

    def stop() -> None:
        server.should_exit = True
        runtime.db.signals.close()

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    async with running(runtime, FEATURES):
        with _listening(runtime.config) as listener:
            gc.freeze()  # Objects from start-up live forever, so the collector can skip them.
            log.info("runtime ready", url=runtime.config.local_url)
            await server.serve([listener])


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

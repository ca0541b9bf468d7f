"""The connection to Temporal, and whether it answers."""

import asyncio
import math
import re
import time
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Self

import structlog
from structlog.typing import FilteringBoundLogger
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, TLSConfig
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError

from agent_runtime.core.config import Config
from agent_runtime.core.errors import ConfigError

log = structlog.get_logger()

ACTIVITY = "slot"
RPC_TIMEOUT = timedelta(seconds=5)
# Until its first connection, the client raises `RuntimeError`, or `ValueError` for a bad setting.
FAULTS = (RPCError, RuntimeError, ValueError)


@dataclass(frozen=True)
class Access:
    """All that it takes to reach Temporal. The runtime hands it to its machines."""

    address: str
    namespace: str
    lost_seconds: float
    tls: bool = False
    ca: bytes | None = None
    cert: bytes | None = None
    key: bytes | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)

    @classmethod
    def of(cls, config: Config) -> Self:
        given = config.machines
        assert given
        files = [_read(path) for path in (given.tls_ca, given.tls_cert, given.tls_key)]
        api_key = config.secret(given.api_key_env) if given.api_key_env else None
        tls = given.tls or bool(api_key) or any(files)
        ca, cert, key = files
        return cls(given.temporal, given.namespace, given.lost_seconds, tls, ca, cert, key, api_key)

    @property
    def beat_seconds(self) -> float:
        """How often a side shows that it is alive."""
        return min(self.lost_seconds / 5, 2)


class Temporal:
    client: Client
    """Set once it has been `up`."""

    def __init__(self, access: Access, identity: str, logger: FilteringBoundLogger = log) -> None:
        self._log = logger
        self.access, self._identity, self._connected = access, identity, False
        self.fault: str | None = None
        """Why the last try to reach it failed."""
        self.up_since = math.inf
        self.up = asyncio.Event()

    async def probe(self) -> str | None:
        """Returns `fault`, as of now."""
        asked = DescribeNamespaceRequest(namespace=self.access.namespace)
        try:
            async with asyncio.timeout(RPC_TIMEOUT.total_seconds()):
                await self._connect()
                found = await self.client.workflow_service.describe_namespace(asked)
        except (*FAULTS, TimeoutError) as error:
            self.failed(error)
        else:
            if not found.namespace_info.capabilities.standalone_activities:
                self.failed("it needs version 1.31 or later, with `activity.enableStandalone`")
            elif not self.up.is_set():
                self.fault, self.up_since = None, time.monotonic()
                self.up.set()
                self._log.info("Temporal answers", address=self.access.address)
        return self.fault

    async def watch(self) -> None:
        while True:
            pause = self.access.beat_seconds
            await asyncio.sleep(pause / 4 if await self.probe() else pause)

    def failed(self, why: Exception | str) -> None:
        known, self.fault = self.fault, f"{self.access.address}: {_brief(why)}"
        self.up_since = math.inf
        self.up.clear()
        if not known:
            self._log.warning("Temporal cannot be used", cause=self.fault)

    async def _connect(self) -> None:
        """Only once: the client reconnects by itself."""
        if not self._connected:
            access = self.access
            tls = TLSConfig(access.ca, None, access.cert, access.key)
            self.client = await Client.connect(
                access.address,
                namespace=access.namespace,
                api_key=access.api_key,
                tls=access.tls and tls,
                identity=self._identity,
                runtime=_quiet(),
            )
            self._connected = True


@cache
def _quiet() -> Runtime:
    """Its own log would repeat `fault` for every poll, in another format."""
    return Runtime(telemetry=TelemetryConfig(logging=None))


def _brief(why: Exception | str) -> str:
    """Until it has connected, the client dumps nested errors. The innermost says why."""
    text = str(why) or "no answer"
    causes: list[str] = re.findall(r'(?:message|error): "?([^"{}]+)', text)
    return [text, *causes][-1].strip()[:200]


def _read(path: Path | None) -> bytes | None:
    try:
        return path.read_bytes() if path else None
    except OSError as error:
        raise ConfigError(f"machines: {path} cannot be read: {error.strerror}.") from None

"""What a runtime and a machine can ask of each other. The runtime sends; a machine cannot fetch.

The link is private to one release: both ends must have the same `RELEASE`.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from agent_runtime.core.config import EngineConfig, EngineName, Limits, McpServer
from agent_runtime.core.config.retention import Retention
from agent_runtime.machines.members import Dispatch, Status
from agent_runtime.machines.protocol import Folder, Machine
from agent_runtime.machines.remote.folders import Entry, Reader
from agent_runtime.machines.temporal.client import Access
from agent_runtime.workspace.mirror import Branch
from agent_runtime.workspace.transfer import Cargo, Sink, Supplier, Want

PATH = "/v1/machine-link"
RELEASE_HEADER = "X-Simdeong-Release"
REFUSED = 1008
"""The code with which the runtime closes a link that it will never accept."""


def _digest_of_the_source() -> str:
    files = sorted(Path(__file__).parents[2].rglob("*.py"))
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()[:12]


RELEASE = _digest_of_the_source()
"""The package's version number would not tell two commits apart."""


@dataclass(frozen=True)
class Settings:
    """The part of the runtime's config that applies to sandboxes, in every project."""

    limits: Limits
    engines: dict[EngineName, EngineConfig]
    mcp: dict[str, McpServer]
    retention: Retention
    browser: str | None


@dataclass(frozen=True)
class Welcome:
    name: str
    temporal: Access


@dataclass(frozen=True)
class Grant:
    """The secrets that the next piece of work needs."""

    variables: dict[str, str | None] = field(repr=False)
    """None withdraws one that was granted before."""
    codex_login: dict[str, Any] | None = field(default=None, repr=False)


class RuntimeEnd(Dispatch, Protocol):
    async def join(self, status: Status) -> Welcome: ...

    async def renew_login(self, stale: dict[str, Any]) -> dict[str, Any]:
        """For a Codex whose access token has expired."""


class MachineEnd(Protocol):
    async def configure(self, settings: Settings) -> None: ...

    def grant(self, grant: Grant) -> None: ...

    async def follow(self, project: str, branch: Branch, supplier: Supplier) -> None:
        """Brings its copy of the project's history up to date."""

    def begin(self, lease: str) -> None:
        """Offers a `Served` under this id, until that is closed or the link ends."""

    async def evict(self, conversation_id: str) -> None: ...

    async def renew(self, conversation_id: str) -> bool: ...


class Served(Machine, Protocol):
    """A machine, and the means to move what its hashes name."""

    async def stock(self, project: str, key: str, cargo: Cargo, supplier: Supplier) -> None: ...

    async def cargo(self, key: str) -> Cargo:
        """That of the checkout's last snapshot."""

    async def send(self, key: str, want: Want, sink: Sink) -> None: ...

    async def put_blob(self, content: bytes) -> None: ...

    async def fill(
        self, conversation: str, folder: Folder, entries: Sequence[Entry], reader: Reader
    ) -> None: ...

    async def listed(self, conversation: str, folder: Folder, most_bytes: int) -> list[Entry]: ...

    async def read(self, conversation: str, folder: Folder, entry: Entry, start: int) -> bytes: ...

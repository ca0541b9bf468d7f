"""A machine's end of the link: it does what the runtime asks, with what the runtime has sent."""

import asyncio
import os
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

from agent_runtime.core.config import Config
from agent_runtime.core.secrets import Secrets
from agent_runtime.core.storage import Storage
from agent_runtime.engines.sandbox import Sandbox
from agent_runtime.machines.host import Host
from agent_runtime.machines.local import LocalMachine
from agent_runtime.machines.protocol import AgentSpec, Folder, Started
from agent_runtime.machines.remote import folders
from agent_runtime.machines.remote.folders import Entry, Reader
from agent_runtime.machines.remote.link import Grant, RuntimeEnd, Served, Settings
from agent_runtime.machines.remote.wire import Wire
from agent_runtime.workspace import transfer
from agent_runtime.workspace.mirror import Branch, Mirror
from agent_runtime.workspace.transfer import Cargo, Sink, Source, Supplier, Want


class Depot:
    """What a machine keeps from one link to the next."""

    def __init__(self, data_dir: Path, environment: Mapping[str, str], *private: Path) -> None:
        """`private` files are hidden from sandboxes, as the data directory is."""
        self._environment, self._private = environment, private
        self._granted: dict[str, str] = {}
        self.mirrors: dict[str, Mirror] = {}
        self._storage = Storage(data_dir)
        self._storage.create()
        config = Config(data_dir=data_dir).with_environment(environment, *private)
        self.host = Host(config, Secrets(), self.mirror)
        self.in_use: set[ServedMachine] = set()
        self.configured = False

    def mirror(self, project: str) -> Mirror:
        if project not in self.mirrors:
            self.mirrors[project] = Mirror(self._storage.repositories / project)
        return self.mirrors[project]

    async def configure(self, settings: Settings) -> None:
        given = {each.name: getattr(settings, each.name) for each in fields(settings)}
        config = self.host.config.model_copy(update=given)
        # The sandbox is made first, so that it knows nothing that was granted.
        sandbox = Sandbox.of(config.with_environment(self._environment, *self._private))
        secrets = ChainMap(self._granted, dict(self._environment))
        self.host.adopt(config.with_environment(secrets, *self._private), sandbox)
        self.configured = True
        await self.host.engines.close()

    def grant(self, variables: Mapping[str, str | None]) -> None:
        given = {name: value for name, value in variables.items() if value is not None}
        for name in variables.keys() - given.keys():
            self._granted.pop(name, None)
        if not given.items() <= self._granted.items():
            self._granted.update(given)
            self.host.secrets.adopt(given.values(), ())

    async def forget_secrets(self) -> None:
        """Warm engines hold some, so they stop too."""
        self._granted.clear()
        self.host.engines.login = None
        await self.host.engines.close()


class Server:
    """Lasts as long as one link."""

    def __init__(self, depot: Depot, wire: Wire) -> None:
        self._depot, self._wire = depot, wire

    async def configure(self, settings: Settings) -> None:
        await self._depot.configure(settings)

    def grant(self, grant: Grant) -> None:
        self._depot.grant(grant.variables)
        if grant.codex_login:
            self._depot.host.engines.login = _Login(grant.codex_login, self._wire.proxy(RuntimeEnd))

    async def follow(self, project: str, branch: Branch, supplier: Supplier) -> None:
        await self._depot.mirror(project).follow(branch, supplier, self._depot.host.storage.scratch)

    def begin(self, lease: str) -> None:
        machine = ServedMachine(self._depot, partial(self._wire.withdraw, lease))
        self._wire.offer(lease, machine, Served)

    async def evict(self, conversation_id: str) -> None:
        await self._depot.host.engines.evict(conversation_id)

    async def renew(self, conversation_id: str) -> bool:
        return self._depot.host.engines.renew(conversation_id)

    async def aclose(self) -> None:
        """The runtime has written this work off, so none of it may go on."""
        await asyncio.gather(*(m.close() for m in set(self._depot.in_use)), return_exceptions=True)
        await self._depot.forget_secrets()


class ServedMachine(LocalMachine):
    def __init__(self, depot: Depot, withdraw: Callable[[], None]) -> None:
        super().__init__(depot.host)
        self._depot, self._withdraw = depot, withdraw
        self._sources: dict[str, Source] = {}
        self.keys: set[str] = set()
        """The checkouts and conversations that it may be using."""
        depot.in_use.add(self)

    async def stock(self, project: str, key: str, cargo: Cargo, supplier: Supplier) -> None:
        self.keys.add(key)
        await self._depot.mirror(project).stock(key, cargo, supplier, self._host.storage.scratch)

    async def start_agent(self, agent: str, spec: AgentSpec, thread: str | None) -> Started:
        self.keys.update(filter(None, [spec.session]))
        return await super().start_agent(agent, spec, thread)

    async def cargo(self, key: str) -> Cargo:
        own = self._own[key]
        mirror = self._depot.mirror(own.target.project)
        cargo, _ = await transfer.cargo_of(mirror, own.target.base, own.tree)
        await mirror.hold(key, cargo)
        self._sources[key] = Source(mirror, cargo, self._host.storage.scratch)
        return cargo

    async def send(self, key: str, want: Want, sink: Sink) -> None:
        await self._sources[key].send(want, sink)

    async def put_blob(self, content: bytes) -> None:
        storage = self._host.storage
        storage.blob(await asyncio.to_thread(storage.put, content)).touch()

    async def fill(
        self, conversation: str, folder: Folder, entries: Sequence[Entry], reader: Reader
    ) -> None:
        self.keys.add(conversation)
        await folders.fill(self._host.storage.folder(conversation, folder), entries, reader)

    async def listed(self, conversation: str, folder: Folder, most_bytes: int) -> list[Entry]:
        path = self._host.storage.folder(conversation, folder)
        return await asyncio.to_thread(folders.listed, path, most_bytes)

    async def read(self, conversation: str, folder: Folder, entry: Entry, start: int) -> bytes:
        path = self._host.storage.folder(conversation, folder)
        return await asyncio.to_thread(folders.read, path, entry, start)

    async def close(self) -> None:
        self._withdraw()
        try:
            await super().close()
        finally:
            self._depot.in_use.discard(self)
            for key in self.keys:
                with suppress(OSError):  # Its time says when the conversation was last here.
                    os.utime(self._host.storage.conversations / key)


@dataclass
class _Login:
    """The refresh token stays with the runtime."""

    given: dict[str, Any]
    runtime: RuntimeEnd

    def tokens(self) -> dict[str, Any]:
        return self.given

    async def renewed(self, stale: dict[str, Any]) -> dict[str, Any]:
        self.given = await self.runtime.renew_login(stale)
        return self.given

"""A machine on another host. Before each call, it sends what the call's hashes name."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from agent_runtime.core.errors import Forbidden, SimdeongError
from agent_runtime.core.sentences import say
from agent_runtime.engines.claude_settings import TOKEN_VARIABLE
from agent_runtime.engines.protocol import TurnHandler
from agent_runtime.machines.checks.check_results import CheckResult
from agent_runtime.machines.host import Host
from agent_runtime.machines.protocol import (
    AgentSpec,
    Folder,
    Listener,
    MachineLost,
    Message,
    Opened,
    Sight,
    Started,
    Target,
)
from agent_runtime.machines.remote import folders
from agent_runtime.machines.remote.folders import Entry
from agent_runtime.machines.remote.link import Served
from agent_runtime.workspace import downloads, transfer
from agent_runtime.workspace.downloads import Missing


class Link(Protocol):
    host: Host
    warm: set[str]

    async def grant(self, variables: Iterable[str], *, with_login: bool = False) -> None: ...

    async def share_history(self, project: str) -> None: ...


class RemoteMachine:
    def __init__(self, link: Link, served: Served) -> None:
        self._link, self._host, self._served = link, link.host, served
        self._targets: dict[str, Target] = {}
        """By key, each with the tree that both sides last had."""
        self._agents: dict[str, AgentSpec] = {}
        self._lent: dict[Path, list[Entry]] = {}
        """What each of the runtime's folders held when it was last copied, either way."""
        self._closed = False
        self._copying = asyncio.Lock()

    async def open(self, target: Target) -> Opened:
        missing = await self._stock(target)
        # The machine only knows that they did not arrive.
        return replace(await self._served.open(target), warning=downloads.explain(missing))

    async def install(
        self, key: str, listener: Listener | None, as_for: str | None = None, build: bool = True
    ) -> tuple[str, ...]:
        await self._grant_to_setup(key)
        return await self._served.install(key, listener, as_for, build)

    async def snapshot(self, key: str) -> str:
        target = self._targets[key]
        if (tree := await self._served.snapshot(key)) != target.tree:
            repository, cargo = self._host.repository(target.project), await self._served.cargo(key)
            supplier = _Sending(partial(self._served.send, key))
            scratch, known = self._host.storage.scratch, (target.base, target.tree)
            tree = await transfer.accept(repository, cargo, supplier, known, scratch)
            self._targets[key] = replace(target, tree=tree)
        return tree

    def assume_unchanged(self, key: str) -> None:
        self._served.assume_unchanged(key)

    async def open_copy(self, target: Target) -> None:
        await self._stock(target)
        await self._served.open_copy(target)

    async def set_up(self, key: str, listener: Listener) -> tuple[str, ...]:
        await self._grant_to_setup(key)
        return await self._served.set_up(key, listener)

    async def check(self, key: str, command: str, listener: Listener) -> CheckResult:
        return replace(await self._served.check(key, command, listener), command=command)

    async def stop_services(self, key: str) -> None:
        await self._served.stop_services(key)

    async def preview(self, key: str, listener: Listener) -> list[CheckResult]:
        return await self._served.preview(key, listener)

    async def close_copy(self, key: str) -> None:
        with suppress(MachineLost):
            await self._served.close_copy(key)

    async def start_agent(self, agent: str, spec: AgentSpec, thread: str | None) -> Started:
        config, engine = self._host.config, spec.choice.engine
        servers = [config.mcp[name] for name in spec.choice.mcp if name in config.mcp]
        wanted = [
            config.engine(engine).api_key_env or (TOKEN_VARIABLE if engine == "claude" else None),
            *(name for server in servers for name in (*server.pass_env, server.token_env)),
        ]
        await self._link.grant(filter(None, wanted), with_login=engine == "codex")
        self._agents[agent] = spec
        return await self._served.start_agent(agent, spec, thread)

    async def turn(self, agent: str, message: Message, handler: TurnHandler) -> str:
        for image in message.images:
            content = await asyncio.to_thread(self._host.storage.blob(image).read_bytes)
            await self._served.put_blob(content)
        async with self._lending_folders(self._agents[agent].sight):
            return await self._served.turn(agent, message, handler)

    async def steer(self, agent: str, text: str) -> bool:
        with suppress(MachineLost):
            return agent in self._agents and await self._served.steer(agent, text)
        return False

    async def stop_agent(self, agent: str, keep_warm: bool = False) -> None:
        if (spec := self._agents.pop(agent, None)) is None:
            return
        if spec.session and keep_warm:
            self._link.warm.add(spec.session)
        with suppress(MachineLost):
            await self._served.stop_agent(agent, keep_warm)

    async def close(self) -> None:
        if self._closed:
            return
        self._closed, self._agents = True, {}
        with suppress(MachineLost):
            await self._served.close()

    async def _stock(self, target: Target) -> list[Missing]:
        repository = self._host.repository(target.project)
        await self._link.share_history(target.project)
        cargo, missing = await transfer.cargo_of(repository, target.base, target.tree)
        supplier = transfer.Source(repository, cargo, self._host.storage.scratch)
        await self._served.stock(target.project, target.key, cargo, supplier)
        self._targets[target.key] = target
        return missing

    async def _grant_to_setup(self, key: str) -> None:
        if (worker := self._targets[key].worker) and worker.setup_secrets:
            await self._link.grant(worker.setup_secrets)

    @asynccontextmanager
    async def _lending_folders(self, sight: Sight) -> AsyncIterator[None]:
        async with self._copying:
            for name in sight.folders:
                await self._send_folder(sight.conversation, name)
        try:
            yield
        except BaseException:
            with suppress(MachineLost, SimdeongError, OSError):
                await self._fetch_folders(sight)
            raise
        await self._fetch_folders(sight)

    async def _send_folder(self, conversation: str, name: Folder) -> None:
        """Only if the runtime has changed it, since another agent may be writing to the copy."""
        folder = self._host.storage.folder(conversation, name)
        most = None if name == "inbox" else self._host.config.artifacts.max_bytes
        entries = await asyncio.to_thread(folders.listed, folder, most)
        if entries != self._lent.get(folder):
            reader = _Reading(partial(_read_listed, folder, entries))
            await self._served.fill(conversation, name, entries, reader)
            self._lent[folder] = entries

    async def _fetch_folders(self, sight: Sight) -> None:
        conversation, most = sight.conversation, self._host.config.artifacts.max_bytes
        async with self._copying:
            for name in (each for each in sight.folders if each != "inbox"):
                listed = await self._served.listed(conversation, name, most)
                entries = [e for e in listed if e.kind != "file" or e.size <= most]
                reader = _Reading(partial(self._served.read, conversation, name))
                folder = self._host.storage.folder(conversation, name)
                await folders.fill(folder, entries[: folders.MOST_ENTRIES], reader)
                self._lent[folder] = await asyncio.to_thread(folders.listed, folder, most)


@dataclass
class _Sending:
    send: Callable[..., Coroutine[Any, Any, None]]


@dataclass
class _Reading:
    read: Callable[..., Coroutine[Any, Any, bytes]]


async def _read_listed(folder: Path, entries: list[Entry], entry: Entry, start: int) -> bytes:
    if entry not in entries:
        raise Forbidden(say("machine.not_offered"))
    return await asyncio.to_thread(folders.read, folder, entry, start)

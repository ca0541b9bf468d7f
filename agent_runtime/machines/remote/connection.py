"""The runtime's end of one machine's link."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any

import structlog

from agent_runtime.core.config import Config
from agent_runtime.core.errors import Conflict, Forbidden
from agent_runtime.core.schema import new_id
from agent_runtime.core.sentences import say
from agent_runtime.engines.launch import codex_login
from agent_runtime.machines.host import Host
from agent_runtime.machines.members import Dispatch, Orders, Status
from agent_runtime.machines.pool import Pool
from agent_runtime.machines.protocol import Machine, MachineLost
from agent_runtime.machines.remote.link import (
    Grant,
    MachineEnd,
    RuntimeEnd,
    Served,
    Settings,
    Welcome,
)
from agent_runtime.machines.remote.machine import RemoteMachine
from agent_runtime.machines.remote.wire import ROOT, Wire
from agent_runtime.workspace.mirror import Branch, History

log = structlog.get_logger()

_TIDY_SECONDS = 30


class Connection:
    def __init__(
        self,
        pool: Pool,
        host: Host,
        name: str,
        send: Callable[[str], Awaitable[None]],
        receive: Callable[[], Awaitable[str | bytes]],
    ) -> None:
        """`host` is the runtime's own, which has the repositories and the conversations' files."""
        assert pool.queues
        self._pool, self.host, self._name = pool, host, name
        self._temporal = pool.queues.temporal.access
        self._wire = Wire(send, receive, partial(MachineLost, name))
        self._wire.offer(ROOT, self, RuntimeEnd)
        self._far = self._wire.proxy(MachineEnd)
        self._membership = ExitStack()
        self._dispatch: Dispatch | None = None
        self._config: Config | None = None
        self._branches: dict[str, Branch] = {}
        self._sending = asyncio.Lock()
        self._has_login = False
        self.warm: set[str] = set()
        """The conversations that may have a warm engine there."""

    async def run(self) -> None:
        """Returns or raises when the link has ended. The machine's leases end with it."""
        await self._wire.run(lambda: self._temporal.lost_seconds, self._membership.close)

    def hang_up(self) -> None:
        self._wire.hang_up()

    async def join(self, status: Status) -> Welcome:
        self._dispatch = self._membership.enter_context(self._pool.joined(self._name, self, status))
        return Welcome(self._name, self._temporal)

    async def report(self, status: Status) -> Orders:
        return await self._joined().report(status)

    async def take(self, ticket: str) -> bool:
        return await self._joined().take(ticket)

    async def renew_login(self, stale: dict[str, Any]) -> dict[str, Any]:
        if not (self._has_login and (login := codex_login(self.host.config))):
            raise Forbidden(say("machine.no_login"))
        return await login.renewed(stale)

    async def begin(self) -> Machine:
        await self._configure()
        self._far.begin(lease := new_id("lse"))
        return RemoteMachine(self, self._wire.proxy(Served, lease))

    async def evict(self, conversation_id: str) -> None:
        if conversation_id in self.warm:
            self.warm.remove(conversation_id)
            async with self._if_it_can():
                await self._far.evict(conversation_id)

    async def renew(self, conversation_id: str) -> bool:
        async with self._if_it_can():
            if conversation_id in self.warm and await self._far.renew(conversation_id):
                return True
        self.warm.discard(conversation_id)
        return False

    async def stop_engines(self) -> None:
        """A machine stops them when it gets new settings."""
        async with self._if_it_can():
            await self._configure()

    async def grant(self, variables: Iterable[str], *, with_login: bool = False) -> None:
        """Hands over these secrets. One that is not set is missed there, with the usual error."""
        config = await self._configure()
        kept_back = _never_given(config)
        login = codex_login(config) if with_login else None
        self._has_login |= login is not None
        given = {n: None if n in kept_back else config.environment.get(n) for n in variables}
        self._far.grant(Grant(given, login.tokens() if login else None))

    async def share_history(self, project: str) -> None:
        repository = self.host.repository(project)
        if self._branches.get(project) == await Branch.of(repository):
            return
        async with self._sending:
            if self._branches.get(project) != (branch := await Branch.of(repository)):
                supplier = History(repository, branch, self.host.storage.scratch)
                await self._far.follow(project, branch, supplier)
                self._branches[project] = branch

    async def _configure(self) -> Config:
        if (config := self.host.config) is not self._config:
            parts = config.limits, config.engines, config.mcp, config.retention, config.browser
            await self._far.configure(Settings(*parts))
            self._config = config
        return config

    @asynccontextmanager
    async def _if_it_can(self) -> AsyncIterator[None]:
        """A run's result and a reload wait for these calls, and must not fail or hang with them."""
        try:
            with suppress(MachineLost):
                async with asyncio.timeout(_TIDY_SECONDS):
                    yield
        except Exception as error:
            log.warning("warm engines not reached", machine=self._name, cause=repr(error))

    def _joined(self) -> Dispatch:
        if self._dispatch is None:
            raise Conflict("The machine has not joined.")
        return self._dispatch


def _never_given(config: Config) -> set[str]:
    """What pushes or opens the database, even if a worker or an MCP server names it too."""
    names = {"DISCORD_TOKEN", "SIMDEONG_DATABASE_URL"}
    for project in config.projects.values():
        forge = project.gitea or project.forgejo or project.github
        names |= {forge.token_env, project.github.private_key_env or ""}
    return names

"""Offers the tools of MCP servers to either engine, as tools of the runtime's own.

The runtime is the servers' only client. So no call can bypass the gate, and their tokens never
enter the engine's sandbox.
"""

import asyncio
import dataclasses
import hashlib
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Self

from agent_runtime.engines.mcp_client import McpConnection
from agent_runtime.engines.protocol import (
    Engine,
    EngineEvent,
    Launch,
    Permission,
    Prompt,
    Question,
    Reply,
    ToolResult,
    ToolSpec,
    TurnHandler,
)
from agent_runtime.engines.turn import refusal
from agent_runtime.policy.actions import Action, McpCall

Routes = Mapping[str, tuple[McpConnection, ToolSpec]]

_LONGEST_NAME = 49  # Models take 64, and Claude Code adds a prefix.


class WithMcp:
    """An engine, and the servers that live as long as it does."""

    def __init__(self, engine: Engine, servers: Sequence[McpConnection]) -> None:
        self._engine = engine
        self._servers = servers
        self._routes = _routes(servers)

    @classmethod
    async def start(
        cls,
        servers: Sequence[McpConnection],
        launch: Launch,
        start_engine: Callable[[Launch], Awaitable[Engine]],
    ) -> Self:
        try:
            for server in servers:
                await server.ready()
            return cls(await start_engine(_with_tools(launch, _routes(servers))), servers)
        except BaseException:
            await asyncio.gather(*(server.close() for server in servers))
            raise

    @property
    def alive(self) -> bool:
        return self._engine.alive and all(server.alive for server in self._servers)

    @property
    def model(self) -> str | None:
        return self._engine.model

    def adopt(self, launch: Launch) -> None:
        self._engine.adopt(_with_tools(launch, self._routes))

    async def open_thread(self, resume: str | None) -> str:
        return await self._engine.open_thread(resume)

    async def turn(self, prompt: Prompt, handler: TurnHandler) -> Reply:
        return await self._engine.turn(prompt, _RoutingHandler(handler, self._routes))

    async def steer(self, text: str) -> bool:
        return await self._engine.steer(text)

    async def close(self) -> None:
        await asyncio.gather(self._engine.close(), *(server.close() for server in self._servers))


@dataclasses.dataclass(frozen=True)
class _RoutingHandler:
    handler: TurnHandler
    routes: Routes

    @property
    def granted_hosts(self) -> Sequence[str]:
        return self.handler.granted_hosts

    def observe(self, event: EngineEvent) -> None:
        self.handler.observe(event)

    async def permit(self, action: Action) -> Permission:
        return await self.handler.permit(action)

    async def ask(self, questions: Sequence[Question]) -> Sequence[str]:
        return await self.handler.ask(questions)

    async def call_tool(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        if name not in self.routes:
            return await self.handler.call_tool(name, arguments)
        server, tool = self.routes[name]
        permission = await self.handler.permit(McpCall(server.name, tool.name, arguments))
        if not permission.granted:
            return ToolResult(refusal(permission), ok=False)
        return await server.call(tool.name, arguments)


def _routes(servers: Sequence[McpConnection]) -> Routes:
    pairs = ((server, tool) for server in servers for tool in server.tools)
    return {_name(f"{server.name}__{tool.name}"): (server, tool) for server, tool in pairs}


def _with_tools(launch: Launch, routes: Routes) -> Launch:
    tools = (dataclasses.replace(tool, name=name) for name, (_, tool) in routes.items())
    return dataclasses.replace(launch, tools=(*launch.tools, *tools))


def _name(full: str) -> str:
    """A tool name that models accept. If it had to be changed, a hash keeps it unique."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", full)
    if plain == full and len(full) <= _LONGEST_NAME:
        return full
    return f"{plain[: _LONGEST_NAME - 7]}_{hashlib.sha256(full.encode()).hexdigest()[:6]}"

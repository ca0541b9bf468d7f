"""A connection to one of the config's MCP servers. Importing this needs the `mcp` extra."""

import asyncio
import contextlib
import dataclasses
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any

import anyio
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import TextContent, jsonrpc_message_adapter

from agent_runtime.core.config import Config
from agent_runtime.core.sentences import say
from agent_runtime.core.view import Mount, View
from agent_runtime.engines.channel import Cut, Json, messages
from agent_runtime.engines.excerpt import shorten
from agent_runtime.engines.filesystem import HOME
from agent_runtime.engines.mcp_schemas import acceptable
from agent_runtime.engines.process import Process
from agent_runtime.engines.protocol import EngineError, ToolResult, ToolSpec
from agent_runtime.engines.sandbox import Sandbox

_START_SECONDS = 60
_CALL_SECONDS = 300


class McpConnection:
    def __init__(self, name: str, config: Config, sandbox: Sandbox, view: View) -> None:
        self.name = name
        self.tools: list[ToolSpec] = []
        self._config = config
        self._sandbox = sandbox
        self._view = view
        self._process: Process | None = None
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        # The library must be entered and left in one task.
        self._holding = asyncio.create_task(self._hold())

    @property
    def alive(self) -> bool:
        return not self._holding.done() and (self._process is None or self._process.alive)

    async def ready(self) -> None:
        either: list[asyncio.Future[Any]] = [self._client, self._holding]
        await asyncio.wait(either, timeout=_START_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if self._client.done():
            return
        failed = self._holding.done() and _cause(self._holding.exception())
        detail = self._process and shorten(self._process.output.strip(), 1000)
        cause = detail or failed or say("engine_error.no_answer")
        raise EngineError(
            say("engine_error.mcp_not_started", name=self.name, cause=cause), code="mcp_error"
        )

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> ToolResult:
        try:
            result = await self._client.result().call_tool(tool, dict(arguments))
        except Exception as error:
            return ToolResult(f"The MCP server {self.name} failed: {_cause(error)}", ok=False)
        parts = [
            part.text if isinstance(part, TextContent) else shorten(part.model_dump_json(), 4000)
            for part in result.content
        ]
        text = "\n".join(parts) or json.dumps(result.structured_content, ensure_ascii=False)
        return ToolResult(shorten(text), ok=not result.is_error)

    async def close(self) -> None:
        self._holding.cancel()
        await asyncio.gather(self._holding, return_exceptions=True)
        if self._process:
            await self._process.kill()

    async def _hold(self) -> None:
        url = self._config.mcp[self.name].url
        transport = self._over_http(url) if url else self._over_pipes()
        async with Client(
            transport, read_timeout_seconds=_CALL_SECONDS, middleware=[_mend_schemas]
        ) as client:
            cursor = None
            while True:
                page = await client.list_tools(cursor=cursor)
                self.tools += (
                    ToolSpec(tool.name, tool.description or "", tool.input_schema)
                    for tool in page.tools
                )
                if not (cursor := page.next_cursor):
                    break
            self._client.set_result(client)
            await asyncio.Event().wait()

    @contextlib.asynccontextmanager
    async def _over_http(self, url: str) -> AsyncIterator[Any]:
        variable = self._config.mcp[self.name].token_env
        headers = {"Authorization": f"Bearer {self._config.secret(variable)}"} if variable else {}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=_CALL_SECONDS) as http,
            streamable_http_client(url, http_client=http) as streams,
        ):
            yield streams

    @contextlib.asynccontextmanager
    async def _over_pipes(self) -> AsyncIterator[Any]:
        command = self._config.mcp[self.name].command
        process = self._process = await self._sandbox.spawn(self._own_view(), command, piped=True)
        from_server, incoming = anyio.create_memory_object_stream[SessionMessage](16)
        outgoing, to_server = anyio.create_memory_object_stream[SessionMessage](16)

        async def read() -> None:
            assert process.stdout
            with from_server:
                async for message in messages(process.stdout):
                    with contextlib.suppress(ValueError, anyio.BrokenResourceError):
                        if not isinstance(message, Cut):
                            parsed = jsonrpc_message_adapter.validate_python(message)
                            await from_server.send(SessionMessage(parsed))

        async def write() -> None:
            with to_server:
                async for sent in to_server:
                    line = sent.message.model_dump_json(by_alias=True, exclude_unset=True)
                    process.write_line(line)

        pumps = asyncio.gather(read(), write())
        try:
            with incoming, outgoing:
                yield incoming, outgoing
        finally:
            await process.kill()
            await pumps

    def _own_view(self) -> View:
        """The agent's files, read-only. The server starts in `/`, so that it runs none of them."""
        server = self._config.mcp[self.name]
        # Programs load code and settings from their home, so the agent's home is left out.
        shown = (mount for mount in self._view.mounts if mount.target != HOME)
        mounts = (
            *(dataclasses.replace(mount, writable=False) for mount in shown),
            *(Mount(path, str(path)) for path in server.mounts),
        )
        variables = filter(None, (*server.pass_env, server.token_env))
        secrets = {variable: self._config.secret(variable) for variable in variables}
        return View(mounts, cwd="/", env=secrets, network=True)


async def _mend_schemas(message: Any, call_next: Callable[[Any], Awaitable[Json]]) -> Json:
    """Runs before the library's own check, which refuses a whole list for one tool's schema."""
    result = await call_next(message)
    if message.method != "tools/list":
        return result
    tools = await asyncio.to_thread(lambda: [acceptable(tool) for tool in result["tools"]])
    return {**result, "tools": tools}


def _cause(error: BaseException | None) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__

"""Checks each API request before its route: the token, the rate limit, then the body."""

import asyncio

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from agent_runtime.api import problems
from agent_runtime.api.redacting import redacting
from agent_runtime.api.throttle import Throttle
from agent_runtime.core.errors import Invalid, SimdeongError
from agent_runtime.core.sentences import say
from agent_runtime.execution.runtime import Runtime
from agent_runtime.http import bodies
from agent_runtime.http.access import authenticate
from agent_runtime.policy.roles import BOT

_GUARDED = ("/v1/", "/openapi.json")


class RequestMiddleware:
    """Plain ASGI for speed, because it runs for each request that the bot makes."""

    def __init__(self, app: ASGIApp, runtime: Runtime) -> None:
        self._app, self._runtime = app, runtime
        self._throttle = Throttle(lambda: runtime.config.limits)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith(_GUARDED):
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        if scope["path"] != "/openapi.json":
            send = redacting(send, self._runtime.redactor)
        try:
            await self._admit(request, send)
        except SimdeongError as error:
            await problems.refusal(request, error)(scope, receive, send)
        except ClientDisconnect:
            return None

    async def _admit(self, request: Request, send: Send) -> None:
        scope, caller = request.scope, (await authenticate(request)).id
        if caller != BOT:
            self._throttle.count(caller)
        # An upload's `name` is cleaned instead, so that an odd name never loses a file.
        if b"%00" in scope["query_string"] and scope["path"] not in bodies.FILE_ROUTES:
            raise Invalid(say("refusal.nul_in_query"))
        if request.method == "GET":
            scope["query_string"] = _without_blanks(scope["query_string"])
        receive = await bodies.read_checked(request, self._runtime.secrets)
        if caller != BOT and _waits(request):
            with self._throttle.waiting(caller):
                await self._while_connected(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    async def _while_connected(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Cancels the route when the caller disconnects, which frees one of their open waits."""

        async def watch(timeout: asyncio.Timeout) -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            timeout.reschedule(0)

        async def never() -> dict[str, object]:
            return await asyncio.Future()

        timeout = asyncio.timeout(None)
        try:
            async with timeout:
                watcher = asyncio.create_task(watch(timeout))
                try:
                    await self._app(scope, never, send)
                finally:
                    watcher.cancel()
        except TimeoutError:
            if not timeout.expired():
                raise


def _without_blanks(query: bytes) -> bytes:
    """Drops empty parameters such as `?state=`, which forms and templates send for "no filter"."""
    return b"&".join(pair for pair in query.split(b"&") if pair.partition(b"=")[2])


def _waits(request: Request) -> bool:
    return request.method == "GET" and (
        request.scope["path"] == "/v1/events" or "wait" in request.query_params
    )

"""Who is calling, and the records that they may see, as dependencies of routes."""

import re
from typing import Annotated
from urllib.parse import unquote

from fastapi import Depends, Header, Query, Request
from fastapi.requests import HTTPConnection

from agent_runtime.conversations import store as conversations
from agent_runtime.conversations.store import Conversation
from agent_runtime.core.errors import Forbidden, Invalid, Unauthenticated
from agent_runtime.core.pages import Window
from agent_runtime.execution.runtime import Runtime
from agent_runtime.policy import roles
from agent_runtime.policy.roles import BOT, Actor
from agent_runtime.runs import store as runs
from agent_runtime.runs import visibility
from agent_runtime.runs.run import Run
from agent_runtime.tokens import store as tokens


async def _runtime(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    return runtime


TheRuntime = Annotated[Runtime, Depends(_runtime)]


def bearer(request: HTTPConnection) -> str:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not secret.strip():
        raise Unauthenticated("Send a token: `Authorization: Bearer TOKEN`.")
    return secret.strip()


async def authenticate(request: Request) -> Actor:
    """Looks the token up once a request: in the middleware, or for the first route that asks."""
    if "user" not in request.scope:
        request.scope["user"] = await _identify(request, request.app.state.runtime)
    caller: Actor = request.scope["user"]
    return caller


async def _identify(request: Request, runtime: Runtime) -> Actor:
    token = await runtime.db.read(tokens.authenticate, bearer(request))
    if token.machine:
        raise Forbidden("A machine's token only takes work. Use it with `simdeong machine`.")
    headers = request.headers
    if not token.bot:
        if any(name.startswith("x-discord-") for name in headers):
            raise Forbidden("Only the bot's own token may speak for a Discord user.")
        return Actor(id=f"token:{token.name}", name=token.name, roles=token.roles)
    if (user := headers.get("x-discord-user")) is None:
        return Actor(id=BOT, name=token.name)
    if not re.fullmatch("[0-9]{1,20}", user):
        raise Invalid("X-Discord-User: expected a Discord id.")
    name = " ".join(unquote(headers.get("x-discord-name", "")).split())[:100] or user
    return roles.discord_actor(
        runtime.config, user, name, headers.get("x-discord-roles", "").split(",")
    )


Caller = Annotated[Actor, Depends(authenticate)]


async def only_the_bot(caller: Caller) -> None:
    if caller.id != BOT:
        raise Forbidden("This route is for the Discord bot's own token.")


async def _projects(runtime: TheRuntime, caller: Caller, project: str | None = None) -> list[str]:
    visible = roles.visible_projects(runtime.config, caller)
    return [name for name in visible if project in (None, name)]


async def _window(
    cursor: Annotated[str | None, Query(pattern=r"^[0-9]{1,18}$")] = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
) -> Window:
    return Window(int(cursor) if cursor else None, limit)


async def _run(runtime: TheRuntime, request: Request, caller: Caller, run_id: str) -> Run:
    config, run = runtime.config, await runtime.db.read(runs.get, run_id)
    only_reads = request.method in ("GET", "HEAD")
    guest = only_reads and run.project in visibility.guest_projects(config, caller)
    if guest and await runtime.db.read(visibility.decides_run, config, caller, run.id):
        return run
    roles.require_visible(runtime.config, caller, run.project, "run")
    return run


async def _conversation(runtime: TheRuntime, caller: Caller, conversation_id: str) -> Conversation:
    conversation = await runtime.db.read(conversations.get, conversation_id)
    roles.require_visible(runtime.config, caller, conversation.project, "conversation")
    return conversation


Projects = Annotated[list[str], Depends(_projects)]
"""The caller's projects, narrowed by `?project=`."""
Paging = Annotated[Window, Depends(_window)]
VisibleRun = Annotated[Run, Depends(_run)]
VisibleConversation = Annotated[Conversation, Depends(_conversation)]
IdempotencyKey = Annotated[str | None, Header(min_length=1, max_length=255)]
Wait = Annotated[float, Query(ge=0, allow_inf_nan=False, description="Seconds; 300 at most count.")]
LONGEST_WAIT = 300

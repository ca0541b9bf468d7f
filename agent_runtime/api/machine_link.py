"""The one route that a machine's token opens."""

import asyncio
from contextlib import suppress

import structlog
from fastapi import APIRouter, WebSocket, WebSocketDisconnect

from agent_runtime.core.errors import Conflict, Unauthenticated, Unavailable
from agent_runtime.execution.runtime import Runtime
from agent_runtime.http.access import bearer
from agent_runtime.machines.remote import link
from agent_runtime.machines.remote.connection import Connection
from agent_runtime.tokens import store as tokens

log = structlog.get_logger()
router = APIRouter()

_RECHECK_SECONDS = 2
_REMEDY = "Make one with `simdeong token create NAME --machine`."
_TRY_AGAIN = 1013


@router.websocket(link.PATH)
async def machine_link(socket: WebSocket) -> None:
    runtime: Runtime = socket.app.state.runtime
    await socket.accept()
    code, reason = 1000, ""
    try:
        await _serve(runtime, socket, await _machine_name(runtime, socket))
    except Unauthenticated as refusal:
        code, reason = link.REFUSED, str(refusal)
    except Conflict as mismatch:
        code, reason = _TRY_AGAIN, str(mismatch)
    except Unavailable:
        code, reason = _TRY_AGAIN, "The runtime's database does not answer."
    with suppress(WebSocketDisconnect, RuntimeError):  # It may have gone already.
        await socket.close(code, reason)


async def _machine_name(runtime: Runtime, socket: WebSocket) -> str:
    try:
        token = await runtime.db.read(tokens.authenticate, bearer(socket))
    except Unauthenticated as refusal:
        # The usual remedy would make a token that a machine cannot use.
        raise Unauthenticated(f"{str(refusal).partition('.')[0]}. {_REMEDY}") from None
    if not token.machine:
        raise Unauthenticated(f"This token is not a machine's. {_REMEDY}")
    if socket.headers.get(link.RELEASE_HEADER) != link.RELEASE:
        raise Conflict("This machine is of another release than the runtime. Upgrade the older.")
    return token.name


async def _serve(runtime: Runtime, socket: WebSocket, name: str) -> None:
    """Until the link breaks. Raises once the token is revoked or has expired."""
    connection = Connection(
        runtime.machines, runtime.host, name, socket.send_text, socket.receive_text
    )
    running = asyncio.create_task(connection.run())
    try:
        while not (await asyncio.wait([running], timeout=_RECHECK_SECONDS))[0]:
            with suppress(Unavailable):
                await _machine_name(runtime, socket)
    finally:
        connection.hang_up()
        try:
            await running
        except WebSocketDisconnect:
            pass
        except Exception as error:
            log.warning("machine's link broken", machine=name, cause=repr(error))

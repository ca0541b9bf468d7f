import json
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Header, Request
from fastapi.responses import StreamingResponse
from sqlalchemy import Connection

from agent_runtime.core import events
from agent_runtime.core.errors import Unauthenticated, Unavailable
from agent_runtime.core.events import Event
from agent_runtime.http.access import Projects, TheRuntime, bearer
from agent_runtime.tokens import store as tokens

router = APIRouter(tags=["events"])

_KEEP_ALIVE_SECONDS = 15
_BATCH = 200


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


@router.get("/events", response_class=EventStream)
async def stream_events(
    runtime: TheRuntime,
    request: Request,
    projects: Projects,
    run_id: str | None = None,
    conversation_id: str | None = None,
    last_event_id: Annotated[str | None, Header(pattern=r"^[0-9]{0,18}$")] = None,
) -> EventStream:
    """Server-sent events, from now on, or from just after `Last-Event-ID` (0 for all).

    The answer's own `Last-Event-ID` header says where the stream starts.
    """
    db, secret = runtime.db, bearer(request)
    latest = await db.read(events.latest)
    # An id from beyond the log's end, as after a restore, would hide the events up to it.
    start = min(int(last_event_id), latest) if last_event_id else latest
    only = {"run_id": run_id, "conversation_id": conversation_id}

    def look(conn: Connection, cursor: int) -> tuple[list[Event], int]:
        tokens.authenticate(conn, secret)
        return events.after(conn, cursor, projects, only, _BATCH)

    # Each reader pages through the log at its own pace, so a slow one holds nothing up.
    async def stream(cursor: int) -> AsyncIterator[str]:
        yield ": connected\n\n"
        last_sent = time.monotonic()
        with db.signals.listen(events.TOPIC) as listener, suppress(Unauthenticated, Unavailable):
            while not db.signals.closed:
                found, cursor = await db.read(look, cursor)
                if found or time.monotonic() - last_sent >= _KEEP_ALIVE_SECONDS:
                    shown = await runtime.redactor.redacted(found)
                    yield "".join(map(_frame, shown)) or ": still here\n\n"
                    last_sent = time.monotonic()
                if len(found) < _BATCH:
                    await listener.notified(last_sent + _KEEP_ALIVE_SECONDS - time.monotonic())

    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no", "Last-Event-ID": str(start)}
    return EventStream(stream(start), headers=headers)


def _frame(event: Event) -> str:
    # In ASCII, because some clients also split lines at U+2028 and its like.
    data = json.dumps(event.model_dump(mode="json"), separators=(",", ":"))
    return f"id: {event.id}\nevent: {event.type}\ndata: {data}\n\n"

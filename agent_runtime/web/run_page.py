"""A run's page, and what it fetches."""

import asyncio

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from sqlalchemy import Connection

from agent_runtime.changes import store as changes
from agent_runtime.core.errors import SimdeongError
from agent_runtime.runs import approvals, plans, votes
from agent_runtime.runs.run import Run
from agent_runtime.web import diffs, live, rendering, timeline
from agent_runtime.web.visits import Visit, number, signed
from approval_store import Approval

router = APIRouter(include_in_schema=False)


@signed(router, "run")
async def run_page(visit: Visit) -> Response:
    runtime, run = visit.runtime, await visit.run()
    entries, offset, skipped = await asyncio.to_thread(live.tail, runtime, run.id)
    try:
        diff = await asyncio.to_thread(diffs.parse, await runtime.patch(run))
    except SimdeongError:
        diff = None  # Its snapshot is gone, and the rest of the run is still worth reading.
    card, revision = await runtime.db.read(_last_card, run)
    return await visit.show(
        "run",
        run=run,
        state=await runtime.db.read(live.state_of, run),
        card=card and await runtime.db.read(votes.with_missing, runtime.config, card),
        revision=revision,
        plans=await runtime.db.read(plans.shown_with, run),
        report=run.result or run.report,
        diff=diff,
        entries=entries,
        offset=offset,
        skipped=skipped,
        moments=await runtime.db.read(timeline.of_run, run.id),
    )


def _last_card(conn: Connection, run: Run) -> tuple[Approval | None, changes.Revision | None]:
    """A resumed landing has no card of its own, and goes on with an earlier run's."""
    asked = approvals.of_run(conn, run.id)
    if not asked and run.memo.approval:
        asked = [approvals.get(conn, run.memo.approval)]
    cards = [(each, changes.revision_for(conn, each)) for each in asked if each.kind == "land"]
    return max(cards, key=lambda card: card[1].revision, default=(None, None))


@signed(router, "run", "/live")
async def run_live(visit: Visit) -> Response:
    request, run = visit.request, await visit.run()
    offset = number(request.headers.get("last-event-id") or request.query_params.get("offset"))
    state = request.query_params.get("state", "")
    stream = live.follow(
        visit.runtime, run.id, state, offset or 0, visit.expires, rendering.translator_for(request)
    )
    headers = {**rendering.PRIVATE, "X-Accel-Buffering": "no"}
    return StreamingResponse(stream, headers=headers, media_type="text/event-stream")


@signed(router, "run", "/patch")
async def run_patch(visit: Visit) -> Response:
    run = await visit.run()
    return _file(f"{run.id}.patch", await visit.runtime.patch(run))


@signed(router, "run", "/transcript")
async def run_transcript(visit: Visit) -> Response:
    run = await visit.run()
    lines, _ = await asyncio.to_thread(visit.runtime.transcript, run.id)
    return _file(f"{run.id}.ndjson", lines)


def _file(name: str, content: bytes) -> Response:
    headers = {**rendering.PRIVATE, "Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, headers=headers, media_type="text/plain")

"""A run's page, and what it fetches."""

import asyncio
import json
from contextlib import suppress
from functools import partial

from fastapi import APIRouter, Response
from sqlalchemy import Connection

from agent_runtime.changes import store as changes
from agent_runtime.core.errors import SimdeongError
from agent_runtime.runs import approvals, plans, votes
from agent_runtime.runs.run import Run
from agent_runtime.web import change_pages, entries, live, previews, rendering, timeline
from agent_runtime.web.visits import Visit, signed
from approval_store import Approval

router = APIRouter(include_in_schema=False)


@signed(router, "run")
async def run_page(visit: Visit) -> Response:
    runtime, run, seen = visit.runtime, await visit.run(), visit.seen or live.Seen()
    card, revision = await runtime.db.read(_last_card, run)
    values = {
        "run": run,
        "card": card and await runtime.db.read(votes.with_missing, runtime.config, card),
        "revision": revision,
        "plans": await runtime.db.read(plans.shown_with, run),
        "report": run.result or run.report,
        "moments": await runtime.db.read(timeline.of_run, run.id),
    }
    added, offset, skipped = await asyncio.to_thread(entries.tail, runtime, run.id, seen.offset)
    # All that the section of changes is drawn from. The step and the ending decide its masking.
    ending, findings = run.result and run.result.code, run.report.findings
    source = live.version(run.diff, run.step, ending, findings, revision)
    unseen = {"entries": added, "skipped": skipped, "has_entries": seen.offset > 0}
    unseen |= {"diff": None, "has_diff": source == seen.diff}
    unseen["preview_of"] = partial(previews.on_run_page, runtime, run)
    if source != seen.diff:
        # If its snapshot is gone, the rest of the run is still worth reading.
        with suppress(SimdeongError):
            unseen |= await change_pages.section(visit, run)
    return await visit.show_changes("run", live.Seen(diff=source, offset=offset), values, unseen)


def _last_card(conn: Connection, run: Run) -> tuple[Approval | None, changes.Revision | None]:
    """A resumed landing has no card of its own, and goes on with an earlier run's."""
    asked = approvals.of_run(conn, run.id)
    if not asked and run.memo.approval:
        asked = [approvals.get(conn, run.memo.approval)]
    cards = [(each, changes.revision_for(conn, each)) for each in asked if each.kind == "land"]
    return max(cards, key=lambda card: card[1].revision, default=(None, None))


@signed(router, "run", "/live")
async def run_live(visit: Visit) -> Response:
    """A page from an earlier release listens here, and adds `entries` to its transcript as HTML."""
    words = rendering.translator_for(visit.request)("stale.upgraded")
    reload = f'<li class="gap">{words}<meta http-equiv="refresh" content="0"></li>'
    event = f"event: entries\ndata: {json.dumps(reload)}\n\n"
    return Response(event, headers=rendering.PRIVATE, media_type="text/event-stream")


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

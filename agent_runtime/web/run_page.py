"""A run's page, and what it fetches."""

import asyncio
import json
from functools import partial
from typing import Any

from fastapi import APIRouter, Response
from sqlalchemy import Connection

from agent_runtime.changes import store as changes
from agent_runtime.core.config import Config
from agent_runtime.core.errors import SimdeongError
from agent_runtime.runs import approvals, plans, relatives
from agent_runtime.runs.run import Run
from agent_runtime.web import asking, change_pages, entries, live, previews, rendering, timeline
from agent_runtime.web.visits import Visit, signed
from approval_store import Approval

router = APIRouter(include_in_schema=False)


@signed(router, "run")
async def run_page(visit: Visit) -> Response:
    runtime, run, seen = visit.runtime, await visit.run(), visit.seen or live.Seen()
    values = await runtime.db.read(_story, runtime.config, run)
    job = runtime.jobs.get(run.id) if run.held else None
    values["usage"] = job.usage if job else values["report"].usage
    added, offset, skipped = await asyncio.to_thread(entries.tail, runtime, run.id, seen.offset)
    files = _files_version(run, values["revision"])
    unseen = {"entries": added, "skipped": skipped, "has_entries": seen.offset > 0, "diff": None}
    unseen["has_files"] = files == seen.files
    if files != seen.files:
        unseen["preview_of"] = partial(previews.on_run_page, runtime, run)
        try:
            unseen |= await change_pages.section(visit, run)
        except SimdeongError:
            files = ""  # The rest is still worth reading, and the next poll tries again.
    return await visit.show_changes("run", live.Seen(files=files, offset=offset), values, unseen)


def _files_version(run: Run, revision: changes.Revision | None) -> str:
    """Of all that the diff and the run's files are drawn from. They cost the most to draw."""
    report = run.report
    masking = run.step, run.result and run.result.code
    made = report.evidence, report.artifacts, report.shown_files, report.refused_files
    return live.version(run.diff, masking, report.findings, made, revision and revision.approval_id)


def _story(conn: Connection, config: Config, run: Run) -> dict[str, Any]:
    card, revision = _last_card(conn, run)
    return {
        "run": run,
        "report": run.result or run.report,
        "machine": run.machine if config.machines else None,
        "asked": asking.of_run(conn, config, run),
        "relatives": relatives.of(conn, run),
        "card": card and card.model_copy(update={"details": {}}),  # `revision` has them.
        "revision": revision,
        "plans": [each for each in plans.shown_with(conn, run) if each.state != "pending"],
        "moments": timeline.of_run(conn, run.id),
    }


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
    # Without the "?", an address that ends in "#diff" would only be scrolled to.
    reload = f'<li class="gap">{words}<meta http-equiv="refresh" content="0; url=?"></li>'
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

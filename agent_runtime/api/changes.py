"""Routes for a change that has not landed: its revisions, its card, its waivers and its queue."""

from typing import Annotated

from fastapi import APIRouter, Body, Depends, Response
from pydantic import Field
from sqlalchemy import Connection

from agent_runtime.changes import messages, queue
from agent_runtime.changes import store as changes
from agent_runtime.changes.store import ChangeRecord, Revision
from agent_runtime.core.errors import Invalid, NotFound
from agent_runtime.core.pages import Page
from agent_runtime.core.sentences import say
from agent_runtime.execution import changed_files, hearing
from agent_runtime.execution.admission import tell_thread
from agent_runtime.execution.requests import (
    MAX_PROMPT,
    DiscordOrigin,
    Input,
    RequestContext,
    RunRequest,
)
from agent_runtime.http.access import Caller, Projects, TheRuntime, VisibleRun
from agent_runtime.http.responses import responds_with
from agent_runtime.runs import approvals, visibility, votes
from agent_runtime.runs import store as runs
from agent_runtime.runs.approval_details import LandDetails, details_of
from agent_runtime.runs.run import Run
from agent_runtime.web import downloads
from agent_runtime.workflows.landing import decisions, line_comments, override, waivers
from agent_runtime.workflows.landing.line_comments import MOST_COMMENTS, LineComment
from agent_runtime.workflows.landing.waivers import Waived
from agent_runtime.workflows.planning import starting
from approval_store import Approval

router = APIRouter(tags=["changes"])


class ChangeHistory(ChangeRecord):
    revisions: list[Revision]
    """Oldest first."""


class Wording(Input):
    title: messages.Title | None = None
    description: messages.Description | None = None


class WaiverRequest(Input):
    reason: str | None = Field(None, max_length=1000)


async def _approval(runtime: TheRuntime, caller: Caller, approval_id: str) -> Approval:
    approval = await runtime.db.read(approvals.get, approval_id)
    visibility.require_card(runtime.config, caller, approval)
    return approval


VisibleApproval = Annotated[Approval, Depends(_approval)]


@router.get("/runs/{run_id}/change")
async def get_run_change(runtime: TheRuntime, run: VisibleRun) -> ChangeHistory:
    """The change that this run made a revision of, with all its revisions."""

    def history(conn: Connection) -> ChangeHistory:
        if (change := changes.of_run(conn, run.id)) is None:
            raise NotFound(say("refusal.no_card"))
        return ChangeHistory(**dict(change), revisions=changes.revisions_of(conn, change.id))

    return await runtime.db.read(history)


@router.get("/approvals/{approval_id}/since-last", **responds_with("text/x-diff"))
async def get_diff_since_last(runtime: TheRuntime, approval: VisibleApproval) -> Response:
    """What a card's files changed since the revision before it. Empty for the first."""
    details, patch = details_of(approval), b""
    if isinstance(details, LandDetails) and details.since_last and approval.run_id:
        run = await runtime.db.read(runs.get, approval.run_id)
        patch = await runtime.patch(run, since=details.since_last.tree)
    return Response(patch, media_type="text/x-diff")


@router.get("/approvals/{approval_id}/files/{path:path}", **responds_with("*/*"))
async def get_card_file(
    runtime: TheRuntime, approval: VisibleApproval, path: str, side: changed_files.Side = "after"
) -> Response:
    """A file that a `land` card changes: at its base, in its tree, or in the revision before."""
    if approval.kind != "land":
        raise NotFound(say("refusal.no_card"))
    revision = await runtime.db.read(changes.revision_for, approval)
    content = await changed_files.of_card(runtime, approval.project, revision, path, side)
    return downloads.from_memory(path, content)


@router.post("/approvals/{approval_id}/edit")
async def edit_change(
    runtime: TheRuntime, caller: Caller, approval: VisibleApproval, wording: Wording
) -> Approval:
    """Voids the card, and returns a new one with these words and no votes."""
    made = await decisions.edit(runtime, caller, approval, wording.title, wording.description)
    return await runtime.db.read(votes.with_missing, runtime.config, made)


@router.post("/approvals/{approval_id}/request-changes", status_code=201)
async def request_changes(
    runtime: TheRuntime,
    caller: Caller,
    approval: VisibleApproval,
    text: Annotated[str, Body(embed=True, max_length=MAX_PROMPT)] = "",
    comments: Annotated[tuple[LineComment, ...], Body(max_length=MOST_COMMENTS)] = (),
    context: RequestContext | None = None,
    discord: DiscordOrigin | None = None,
) -> Run:
    """Voids the card, and starts the worker's next turn. For a `plan`, that turn revises it.

    It needs `text`, or `comments` on the lines of a `land` card's files, or both.
    """
    if comments:
        card = runtime.config, caller, approval.id
        await runtime.db.read(decisions.card_to_send_back, *card)
        text = await line_comments.as_request(runtime, approval, text, comments)
    if not text.strip():
        raise Invalid(say("refusal.empty_change_request"), code="empty_prompt")
    ask = starting.revise if approval.kind == "plan" else decisions.request_changes

    def start(conn: Connection) -> Run:
        run = ask(conn, runtime, caller, approval.id, text)
        tell_thread(conn, run)
        return hearing.renew(
            conn, runtime, caller, run, RunRequest(context=context, discord=discord)
        )

    return await runtime.db.transact(start)


@router.post("/runs/{run_id}/reopen", status_code=201)
async def reopen_run(runtime: TheRuntime, caller: Caller, run: VisibleRun) -> Run:
    """Puts a denied change on a new card, which names the denial."""
    return await runtime.db.transact(override.reopen, runtime, caller, run)


@router.post("/suspects/{suspect_id}/waive")
async def waive_suspect(
    runtime: TheRuntime, caller: Caller, suspect_id: str, asked: WaiverRequest | None = None
) -> Waived:
    """An approver says that one of a result's `suspects` is no secret."""
    reason = runtime.masked(asked and asked.reason) or None
    return await runtime.db.transact(waivers.waive, runtime, caller, suspect_id, reason)


@router.get("/landing-queue")
async def list_landing_queue(runtime: TheRuntime, projects: Projects) -> Page[Run]:
    """The runs whose approved changes wait to merge, in order. Cancel one to withdraw it."""

    def listed(conn: Connection) -> Page[Run]:
        entries = [entry for project in projects for entry in queue.entries(conn, project)]
        return Page(items=[runs.get(conn, entry.run_id) for entry in entries], next_cursor=None)

    return await runtime.db.read(listed)

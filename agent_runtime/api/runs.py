import asyncio
from contextlib import suppress
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Body, Query, Response
from sqlalchemy import Connection

from agent_runtime.callbacks import receipts
from agent_runtime.callbacks.receipts import Receipt
from agent_runtime.changes import messages
from agent_runtime.conversations import store as conversations
from agent_runtime.core.config import EngineName
from agent_runtime.core.errors import NotFound, Unavailable
from agent_runtime.core.pages import Page
from agent_runtime.execution import named_branches, routing
from agent_runtime.execution.admission import tell_thread
from agent_runtime.execution.requests import MAX_PROMPT, Input, RunRequest, require_kind
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.investigations import replies
from agent_runtime.http.access import (
    LONGEST_WAIT,
    Caller,
    IdempotencyKey,
    Paging,
    Projects,
    TheRuntime,
    VisibleRun,
    Wait,
)
from agent_runtime.http.responses import responds_with
from agent_runtime.policy import roles
from agent_runtime.policy.roles import Actor
from agent_runtime.runs import idempotency, listing, store
from agent_runtime.runs.listing import OutcomeFilter, RunFilter
from agent_runtime.runs.run import Kind, NamedBranch, Run, State
from agent_runtime.workflows import actions, handoff, usage_limits

router = APIRouter(tags=["runs"])


_KEPT = {"description": "A reply in an investigation, kept as its draft evidence. No run starts."}


@router.post("/runs", status_code=201, response_model=Run, responses={202: _KEPT})
async def create_run(
    runtime: TheRuntime, caller: Caller, request: RunRequest, idempotency_key: IdempotencyKey = None
) -> Run | Response:
    """Queues a run. With an `Idempotency-Key`, a repeat returns the same run."""
    if (routed := await replies.route(runtime, caller, request, idempotency_key)) is None:
        return Response(status_code=202)
    request = routed
    if request.title is not None:
        await messages.checked(runtime.secrets, request.title)
    if named := request.named_branch:
        await _require_branch(runtime, caller, request, named, idempotency_key)
    # A Discord message is one request, even if it is edited or its files are uploaded again.
    body = "" if request.discord else request.model_dump_json(exclude_defaults=True)

    def create(conn: Connection) -> Run:
        def start() -> str:
            run = handoff.submit_with_choice(conn, runtime, caller, request)
            tell_thread(conn, run)
            return run.id

        run = store.get(conn, idempotency.once(conn, caller.id, idempotency_key, body, start))
        # A repeat may come from someone who has left the project since.
        roles.require_visible(runtime.config, caller, run.project, "run")
        return run

    return await runtime.db.transact(create)


async def _require_branch(
    runtime: Runtime, actor: Actor, request: RunRequest, named: NamedBranch, key: str | None
) -> None:
    """A wrong name is refused before the request can take a waiting card down."""
    project, _ = await runtime.db.read(routing.locate, runtime, actor, request)
    is_repeat = key and await runtime.db.read(idempotency.made_for, actor.id, key)
    if is_repeat:
        return
    with suppress(Unavailable):  # The run asks again, and can be resumed.
        if request.kind == "review":  # It also reads a pull request that has ended.
            await named_branches.resolve(runtime, project, named.branch, named.pull_request)
        elif request.kind in (None, "code", "chat"):
            await named_branches.to_work_on(runtime, project, named)


@router.get("/runs")
async def list_runs(
    runtime: TheRuntime,
    projects: Projects,
    window: Paging,
    conversation_id: str | None = None,
    parent_id: str | None = None,
    state: State | None = None,
    kind: Kind | None = None,
    worker: Annotated[str | None, Query(description="Any worker of a joint change.")] = None,
    outcome: Annotated[
        OutcomeFilter | None, Query(description="`landed` is `succeeded` with a commit.")
    ] = None,
    requester: Annotated[str | None, Query(description="A person's `id`.")] = None,
) -> Page[Run]:
    """Newest first. A conversation includes its children; hand-offs show only if asked for."""
    require_kind(kind, runtime.kinds)

    def listed(conn: Connection) -> Page[Run]:
        family = None if conversation_id is None else conversations.family(conn, conversation_id)
        wanted = RunFilter(
            conversation_ids=family,
            parent_id=parent_id,
            state=state,
            kind=kind,
            outcome=outcome,
            requester=requester,
            worker=worker,
        )
        return listing.listed(conn, window, projects, wanted)

    return await runtime.db.read(listed)


@router.get("/runs/{run_id}")
async def get_run(runtime: TheRuntime, run: VisibleRun, wait: Wait = 0) -> Run:
    """With `wait`, blocks until the run is neither queued nor running."""

    def at_rest(conn: Connection) -> Run | None:
        nonlocal run
        run = store.get(conn, run.id)
        return None if run.state in ("queued", "running") else run

    if wait:
        await runtime.db.until(store.topic(run.id), at_rest, min(wait, LONGEST_WAIT))
    return run


@router.post("/runs/{run_id}/cancel")
async def cancel_run(runtime: TheRuntime, caller: Caller, run: VisibleRun) -> Run:
    """A run that has already finished stays as it is."""
    return await actions.cancel(runtime, caller, run)


@router.post("/runs/{run_id}/steer")
async def steer_run(
    runtime: TheRuntime,
    caller: Caller,
    run: VisibleRun,
    text: Annotated[str, Body(embed=True, min_length=1, max_length=MAX_PROMPT)],
) -> Run:
    """Sends a message to the turn in progress."""
    await actions.steer(runtime, caller, run, text)
    return run


class Resume(Input):
    at_reset: bool = False
    """Waits in the queue until the result's `usage_limit.resets_at`."""
    engine: EngineName | None = None
    """Goes on with this engine, which the conversation then keeps."""


@router.post("/runs/{run_id}/resume", status_code=201)
async def resume_run(
    runtime: TheRuntime, caller: Caller, run: VisibleRun, how: Resume | None = None
) -> Run:
    """Starts a run that goes on from the files of one that ended early.

    A repeat returns the same run. Until that run starts, a repeat also sets its time and engine.
    """
    resume = partial(usage_limits.resume, **dict(how or Resume()))
    return await runtime.db.transact(resume, runtime, caller, run)


@router.post("/offers/{offer_id}/accept", status_code=201)
async def accept_offer(runtime: TheRuntime, caller: Caller, offer_id: str) -> Run:
    """Starts a task that a run offered, such as a proposal for its owner."""
    return await runtime.db.transact(actions.accept, runtime, caller, offer_id)


@router.get("/runs/{run_id}/diff", **responds_with("text/x-diff"))
async def get_diff(runtime: TheRuntime, run: VisibleRun) -> Response:
    """The diff that landed or would land. For a run that ended earlier, all that it changed."""
    return Response(await runtime.patch(run), media_type="text/x-diff")


@router.get("/runs/{run_id}/transcript", **responds_with("application/x-ndjson"))
async def get_transcript(runtime: TheRuntime, run: VisibleRun) -> Response:
    """What the agent said and did, one JSON object a line."""
    lines, _ = await asyncio.to_thread(runtime.transcript, run.id)
    return Response(lines, media_type="application/x-ndjson")


@router.get("/runs/{run_id}/receipt")
async def get_receipt(runtime: TheRuntime, run: VisibleRun) -> Receipt:
    """Whether the result has reached the conversation that `callback` named."""
    if (receipt := await runtime.db.read(receipts.of_run, run.id)) is None:
        raise NotFound("This run has no callback, so it has no receipt.")
    return receipt

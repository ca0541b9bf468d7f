"""Routes for going on from a run that has ended, and for asking whether one may."""

from typing import Literal

from fastapi import APIRouter, Response
from sqlalchemy import Connection

from agent_runtime.features.investigations import store as investigations
from agent_runtime.http.access import Caller, TheRuntime, VisibleRun
from agent_runtime.http.responses import responds_with
from agent_runtime.policy import roles
from agent_runtime.runs import approvals, offers, questions
from agent_runtime.runs import store as runs
from agent_runtime.runs.run import Run
from agent_runtime.workflows import card_actions, joining, next_steps, unblocking
from agent_runtime.workflows.landing import decisions, waivers
from agent_runtime.workflows.next_steps import NextSteps

router = APIRouter(tags=["runs"])


@router.get("/runs/{run_id}/next-steps")
async def get_next_steps(runtime: TheRuntime, run: VisibleRun) -> NextSteps:
    """What can still be done about the run, and what people have done."""
    return await runtime.db.read(next_steps.of, runtime, run)


@router.post("/runs/{run_id}/land-in-scope", status_code=201)
async def land_in_scope(runtime: TheRuntime, caller: Caller, run: VisibleRun) -> Run:
    """Checks the part of a blocked change that is in scope, and puts it on a card."""
    return await runtime.db.transact(unblocking.land_in_scope, runtime, caller, run)


@router.post("/runs/{run_id}/request-paths", status_code=201)
async def request_paths(runtime: TheRuntime, caller: Caller, run: VisibleRun) -> Run:
    """Asks approvers for the paths that blocked a change. With them, the whole change goes on."""
    return await unblocking.request_paths(runtime, caller, run)


@router.post("/runs/{run_id}/repair", status_code=201)
async def repair_run(runtime: TheRuntime, caller: Caller, run: VisibleRun) -> Run:
    """Has the worker put right what blocked its change, such as a conflict or a secret."""
    return await runtime.db.transact(unblocking.repair, runtime, caller, run)


@router.post("/runs/{run_id}/reassign", status_code=201)
async def reassign_run(runtime: TheRuntime, caller: Caller, run: VisibleRun) -> Run:
    """For a run without a worker in the config: starts one that asks who should take over."""
    return await runtime.db.transact(unblocking.reassign, runtime, caller, run)


@router.post("/offers/{offer_id}/join", status_code=201)
async def join_offer(runtime: TheRuntime, caller: Caller, offer_id: str) -> Run:
    """Has the offer's worker add its part to the change that the offer came from.

    One card then replaces that change's. For an offer of a plan that waits, this starts the plan.
    """
    return await runtime.db.transact(joining.join, runtime, caller, offer_id)


@router.get("/offers/{offer_id}/diff", **responds_with("text/x-diff"))
async def get_offer_diff(runtime: TheRuntime, caller: Caller, offer_id: str) -> Response:
    """The edits that an offer hands on. Empty for one that is only words."""
    offer = await runtime.db.read(offers.get, offer_id)
    project = (await runtime.db.read(runs.get, offer.run_id)).project
    roles.require_visible(runtime.config, caller, project, "offer")
    patch = b""
    if edits := offer.diff:
        repository = runtime.repositories[project]
        patch = await runtime.patches.get(repository, edits.base, edits.tree, guarded=False)
    return Response(patch, media_type="text/x-diff")


@router.get("/permissions/{action}/{subject_id}", status_code=204)
async def check_permission(
    runtime: TheRuntime,
    caller: Caller,
    action: Literal["deny", "edit", "request-changes", "waive", "answer", "investigate"],
    subject_id: str,
) -> None:
    """Refuses as the action would, and does nothing. Call it before asking a person for text.

    The subject is the approval, the suspected secret, the question or the investigation.
    `investigate` stands for every change to an investigation.
    """
    config = runtime.config

    def check(conn: Connection) -> None:
        match action:
            case "deny" | "request-changes":
                card_actions.require(conn, config, caller, approvals.get(conn, subject_id), action)
            case "edit":
                decisions.card_to_edit(conn, config, caller, subject_id)
            case "waive":
                waivers.require_waivable(conn, config, caller, subject_id)
            case "answer":
                roles.require_runner(config, caller, questions.get(conn, subject_id).project)
            case "investigate":
                found = investigations.get(conn, id=subject_id)
                roles.require_runner(config, caller, found.project)

    await runtime.db.read(check)

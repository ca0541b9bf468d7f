"""Routes for snapshots and landed changes: rollback, revert and override."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from sqlalchemy import Connection

from agent_runtime.conversations import snapshots
from agent_runtime.conversations import store as conversations
from agent_runtime.conversations.snapshots import Snapshot
from agent_runtime.core.pages import Page
from agent_runtime.core.random_words import start_of
from agent_runtime.core.sentences import Sentence
from agent_runtime.http.access import (
    Caller,
    IdempotencyKey,
    Paging,
    Projects,
    TheRuntime,
    VisibleConversation,
    VisibleRun,
)
from agent_runtime.http.responses import responds_with
from agent_runtime.policy import roles
from agent_runtime.runs import idempotency
from agent_runtime.runs import store as runs
from agent_runtime.runs.run import Run
from agent_runtime.workflows.landing import override, undo

router = APIRouter(tags=["snapshots"])


class Listed(Snapshot):
    worker: str | None
    workers: tuple[str, ...] = ()
    """Empty unless its run made a joint change."""
    prompt: str
    """The start of the request that its run worked on."""
    prompt_sentence: Sentence | None = None
    """That request in each language, if the runtime wrote it."""


def _listed(snapshot: Snapshot, run: Run) -> Listed:
    prompt, sentence = start_of(run.prompt, 200), run.prompt_sentence
    workers = tuple(each.worker for each in run.parts)
    return Listed(
        **dict(snapshot),
        worker=run.worker,
        workers=workers,
        prompt=prompt,
        prompt_sentence=sentence,
    )


async def _snapshot(runtime: TheRuntime, caller: Caller, snapshot_id: str) -> Snapshot:
    snapshot = await runtime.db.read(snapshots.get, snapshot_id)
    conversation = await runtime.db.read(conversations.get, snapshot.conversation_id)
    roles.require_visible(runtime.config, caller, conversation.project, "snapshot")
    return snapshot


VisibleSnapshot = Annotated[Snapshot, Depends(_snapshot)]


@router.get("/conversations/{conversation_id}/snapshots")
async def list_snapshots(
    runtime: TheRuntime,
    conversation: VisibleConversation,
    window: Paging,
    changed: Annotated[bool, Query(description="Leaves out repeats of the same files.")] = False,
) -> Page[Listed]:
    """Newest first, with those of the conversation's children."""

    def listed(conn: Connection) -> Page[Listed]:
        here = conversations.family(conn, conversation.id)
        found = snapshots.newest(conn, here, window, only_changed=changed)
        made_by = {run.id: run for run in runs.with_ids(conn, {s.run_id for s in found.items})}
        items = [_listed(each, made_by[each.run_id]) for each in found.items]
        return Page(items=items, next_cursor=found.next_cursor)

    return await runtime.db.read(listed)


@router.get("/snapshots/{snapshot_id}/diff", **responds_with("text/x-diff"))
async def get_snapshot_diff(runtime: TheRuntime, snapshot: VisibleSnapshot) -> Response:
    """The snapshot's diff against its base."""
    run = await runtime.db.read(runs.get, snapshot.run_id)
    repository = runtime.repositories[run.project]
    await repository.tree_of(snapshot.tree)  # 404 if it is no longer kept.
    # A snapshot has not passed the guard, even if its run's last tree has.
    patch = await runtime.patches.get(repository, snapshot.base, snapshot.tree, guarded=False)
    return Response(patch, media_type="text/x-diff")


@router.post("/snapshots/{snapshot_id}/restore", status_code=201)
async def restore_snapshot(
    runtime: TheRuntime,
    caller: Caller,
    snapshot: VisibleSnapshot,
    idempotency_key: IdempotencyKey = None,
) -> Run:
    """Queues a run that returns the conversation's files to it, and offers them to land."""

    def create(conn: Connection) -> Run:
        def start() -> str:
            return undo.request_rollback(conn, runtime, caller, snapshot).id

        return runs.get(
            conn, idempotency.once(conn, caller.id, idempotency_key, snapshot.id, start)
        )

    return await runtime.db.transact(create)


@router.get("/changes")
async def list_changes(
    runtime: TheRuntime, projects: Projects, window: Paging, conversation_id: str | None = None
) -> Page[Run]:
    """The runs that landed a commit, newest first. A conversation includes its children."""

    def listed(conn: Connection) -> Page[Run]:
        family = None if conversation_id is None else conversations.family(conn, conversation_id)
        return runs.landed(conn, window, conversation_id=family, project=projects)

    return await runtime.db.read(listed)


@router.get("/changes/{change}")
async def get_change(runtime: TheRuntime, projects: Projects, change: str) -> Run:
    """The run that landed a change, by run id or 7+ characters of the commit. 409 if ambiguous."""
    return await runtime.db.read(undo.find_change, projects, change)


@router.post("/runs/{run_id}/revert", status_code=201)
async def revert_run(runtime: TheRuntime, caller: Caller, run: VisibleRun) -> Run:
    """Queues a run that offers to undo this one's commit. 409 says why if that cannot be done."""
    return await undo.request_revert(runtime, caller, run)


@router.post("/runs/{run_id}/override", status_code=201)
async def override_run(runtime: TheRuntime, caller: Caller, run: VisibleRun) -> Run:
    """Asks to land a change that failed its evaluation, with an approval of its own."""
    return await runtime.db.transact(override.request, runtime, caller, run)

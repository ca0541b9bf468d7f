import asyncio
import hashlib
from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import Field, StringConstraints, ValidationError
from sqlalchemy import Connection

from agent_runtime.core.errors import Invalid, NotFound, explain
from agent_runtime.core.pages import Page, each, page
from agent_runtime.execution.requests import DiscordOrigin, Input, Label
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.investigations import (
    actions,
    archive,
    evidence,
    overview,
    report,
    store,
)
from agent_runtime.features.investigations.documents import MAX_NOTE, Mark, Piece, State
from agent_runtime.features.investigations.evidence import Pasted
from agent_runtime.features.investigations.overview import Overview
from agent_runtime.features.investigations.store import Investigation
from agent_runtime.http.access import (
    LONGEST_WAIT,
    Caller,
    IdempotencyKey,
    Paging,
    Projects,
    TheRuntime,
    Wait,
)
from agent_runtime.http.bodies import read_file
from agent_runtime.http.responses import responds_with
from agent_runtime.policy import roles
from agent_runtime.policy.roles import Actor
from agent_runtime.runs import idempotency
from agent_runtime.runs import store as runs
from agent_runtime.workflows.actions import cancel

router = APIRouter(prefix="/investigations", tags=["investigations"])

_ZIP = {"content": {"application/zip": {"schema": {"type": "string", "format": "binary"}}}}

Note = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_NOTE)]


class Evidence(Input):
    evidence: tuple[Pasted, ...] = Field((), max_length=100)
    attachments: tuple[Label, ...] = Field((), max_length=100, description="Ids of uploads.")


class Intake(Evidence):
    project: Label | None = None
    symptom: Note = Field(min_length=1)
    discord: DiscordOrigin | None = None


class Marks(Input):
    marks: dict[Label, Mark] = Field(min_length=1, max_length=15)
    note: Note = ""


class Reason(Input):
    reason: Note = ""


async def _visible(runtime: TheRuntime, caller: Caller, investigation_id: str) -> Investigation:
    found = await runtime.db.read(store.get, id=investigation_id)
    roles.require_visible(runtime.config, caller, found.project, "investigation")
    return found


Visible = Annotated[Investigation, Depends(_visible)]


async def _writable(runtime: TheRuntime, caller: Caller, found: Visible) -> Investigation:
    roles.require_runner(runtime.config, caller, found.project)
    return found


Writable = Annotated[Investigation, Depends(_writable)]


async def _once(
    runtime: Runtime, caller: Actor, key: str | None, body: str, work: Callable[[Connection], str]
) -> Overview:
    """Runs `work` once for each idempotency key. `work` returns the investigation's id."""

    def done(conn: Connection) -> Overview:
        who = f"investigation {caller.id}"
        return overview.load(conn, idempotency.once(conn, who, key, body, lambda: work(conn)))

    return await runtime.db.transact(done)


@router.post("", status_code=201)
async def begin(
    runtime: TheRuntime, caller: Caller, intake: Intake, idempotency_key: IdempotencyKey = None
) -> Overview:
    """With evidence, the agent starts at once. Without any, it waits in `intake`."""
    project = actions.project_for(runtime, caller, intake.project, intake.discord)
    pieces = await evidence.gather(runtime, caller, intake.evidence, intake.attachments)
    symptom = await runtime.secrets.scrub(intake.symptom)

    def work(conn: Connection) -> str:
        return actions.begin(conn, runtime, caller, project, intake.discord, symptom, pieces).id

    return await _once(runtime, caller, idempotency_key, intake.model_dump_json(), work)


@router.post("/import", status_code=201, openapi_extra={"requestBody": _ZIP})
async def import_archive(
    runtime: TheRuntime,
    caller: Caller,
    request: Request,
    project: Label | None = None,
    discord: Annotated[str | None, Query(description="Only the bot sends this.")] = None,
    idempotency_key: IdempotencyKey = None,
) -> Overview:
    """The body is an export. A damaged or oversized one is refused, and changes nothing."""
    try:
        origin = DiscordOrigin.model_validate_json(discord) if discord else None
    except ValidationError as error:
        raise Invalid(f"discord: {explain(error.errors())}") from None
    name = actions.project_for(runtime, caller, project, origin)
    data = await read_file(request, archive.MAX_BYTES, "The archive")
    gate = runtime.config.projects[name].gate
    unpacked = await asyncio.to_thread(archive.unpack, data, gate)
    for content in unpacked.contents.values():
        await asyncio.to_thread(runtime.storage.put, content)

    def work(conn: Connection) -> str:
        return actions.import_archive(conn, runtime, caller, name, origin, unpacked).id

    body = f"{name} {hashlib.sha256(data).hexdigest()}"
    return await _once(runtime, caller, idempotency_key, body, work)


@router.get("")
async def list_investigations(
    runtime: TheRuntime,
    projects: Projects,
    window: Paging,
    state: State | None = None,
    conversation_id: str | None = None,
) -> Page[Investigation]:
    """Newest first."""
    equal = {"state": state, "conversation_id": conversation_id, "project": projects}
    return await runtime.db.read(page, store.investigations, window, each(Investigation), **equal)


@router.get("/{investigation_id}")
async def get_investigation(runtime: TheRuntime, found: Visible, wait: Wait = 0) -> Overview:
    """With `wait`, blocks while the agent is working."""

    def at_rest(conn: Connection) -> Overview | None:
        seen = overview.load(conn, found.id)
        return None if seen.agent_at_work else seen

    rested = await runtime.db.until(store.topic(found.id), at_rest, min(wait, LONGEST_WAIT))
    return rested or await runtime.db.read(overview.load, found.id)


@router.post("/{investigation_id}/evidence")
async def submit_evidence(
    runtime: TheRuntime,
    caller: Caller,
    found: Writable,
    sent: Evidence,
    idempotency_key: IdempotencyKey = None,
) -> Overview:
    """Submits this evidence and the draft as one bundle. `{}` submits the draft alone."""
    pieces = await evidence.gather(runtime, caller, sent.evidence, sent.attachments)

    def work(conn: Connection) -> str:
        actions.submit(conn, runtime, caller, found, pieces)
        return found.id

    return await _once(runtime, caller, idempotency_key, found.id + sent.model_dump_json(), work)


@router.get("/{investigation_id}/evidence/{item_id}", **responds_with("application/octet-stream"))
async def get_evidence(runtime: TheRuntime, found: Visible, item_id: str) -> Response:
    case = await runtime.db.read(store.load, found.id)
    if (item := next((item for item in case.items if item.id == item_id), None)) is None:
        raise NotFound("This investigation has no such evidence.")
    content = await asyncio.to_thread(runtime.storage.blob(item.sha256).read_bytes)
    if item.is_text:
        content = (await asyncio.to_thread(runtime.secrets.mask, content.decode())).encode()
    headers = {"X-Content-Type-Options": "nosniff"}
    return Response(content, media_type=item.media_type, headers=headers)


@router.delete("/{investigation_id}/draft/{batch}", status_code=204)
async def discard_from_draft(runtime: TheRuntime, found: Writable, batch: str) -> None:
    await runtime.db.transact(actions.discard, found, batch)


@router.post("/{investigation_id}/checks")
async def mark_checks(
    runtime: TheRuntime, caller: Caller, found: Writable, sent: Marks
) -> Overview:
    await runtime.secrets.learn(sent.note)
    await runtime.db.transact(actions.mark, runtime, caller, found, sent.marks, sent.note)
    return await runtime.db.read(overview.load, found.id)


def _add_action(path: str, action: actions.SimpleAction, description: str) -> None:
    @router.post(f"/{{investigation_id}}/{path}", name=path, description=description)
    async def apply(
        runtime: TheRuntime,
        caller: Caller,
        found: Writable,
        sent: Reason | None = None,
        idempotency_key: IdempotencyKey = None,
    ) -> Overview:
        await runtime.secrets.learn(reason := sent.reason if sent else "")

        def work(conn: Connection) -> str:
            actions.apply(conn, runtime, caller, found, action, reason)
            return found.id

        after = await _once(runtime, caller, idempotency_key, f"{found.id} {action} {reason}", work)
        if after.run_id and after.state in ("escalated", "abandoned"):
            await cancel(runtime, caller, await runtime.db.read(runs.get, after.run_id))
        return after


_add_action("retry", "retried", "Retries a turn that failed.")
_add_action("take-over", "taken_over", "Makes the caller the owner.")
_add_action("escalate", "escalated", "Hands it to people, and stops a turn in progress.")
_add_action("abandon", "abandoned", "Closes it unsolved, and stops a turn in progress.")
_add_action("reopen", "reopened", "Resumes where it stopped. A resolved one gets new hypotheses.")


@router.get("/{investigation_id}/report", **responds_with("text/markdown"))
async def get_report(runtime: TheRuntime, found: Visible) -> Response:
    case = await runtime.db.read(store.load, found.id)
    return Response(report.render(case), media_type="text/markdown")


@router.get("/{investigation_id}/export", **responds_with("application/zip"))
async def export(runtime: TheRuntime, found: Visible) -> Response:
    case, drafted = await runtime.db.read(
        lambda conn: (store.load(conn, found.id), store.draft(conn, found.id))
    )
    draft = [Piece(**piece.model_dump(exclude={"batch"})) for piece in drafted]
    data = await asyncio.to_thread(archive.pack, runtime.storage, found.id, case, draft)
    headers = {"Content-Disposition": f'attachment; filename="{found.id}.zip"'}
    return Response(data, media_type="application/zip", headers=headers)

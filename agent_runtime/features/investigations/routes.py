import asyncio
import hashlib
from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import ValidationError
from sqlalchemy import Connection

from agent_runtime.conversations import store as conversations
from agent_runtime.core.errors import Conflict, Invalid
from agent_runtime.core.faults import describe
from agent_runtime.core.pages import Page, each, page
from agent_runtime.core.sentences import Language, say
from agent_runtime.execution.requests import DiscordOrigin, Label
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.investigations import (
    actions,
    archive,
    drafts,
    evidence,
    fixes,
    overview,
    quoted,
    report,
    store,
    turn_runs,
)
from agent_runtime.features.investigations.bodies import (
    Applied,
    Evidence,
    EvidenceCorrection,
    FixRequest,
    Intake,
    Marks,
    Reason,
    Stated,
)
from agent_runtime.features.investigations.case import CLOSED
from agent_runtime.features.investigations.documents import State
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
from agent_runtime.runs.run import Run
from agent_runtime.workflows.actions import cancel

router = APIRouter(prefix="/investigations", tags=["investigations"])

_ZIP = {"content": {"application/zip": {"schema": {"type": "string", "format": "binary"}}}}

ReportLanguage = Annotated[
    Language | None, Query(description="Of the report. The default is its thread's, or English.")
]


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
        made = idempotency.once(conn, who, key, body, lambda: work(conn))
        return overview.load(conn, runtime.config, made)

    return await runtime.db.transact(done)


def _fingerprint(sent: Evidence) -> str:
    """Stored fingerprints must still match, so a newer field counts only if it is given."""
    unset = {
        index: Stated.model_fields.keys() - each.model_fields_set
        for index, each in enumerate(sent.evidence)
    }
    without = {} if "context" in sent.model_fields_set else {"context": True}
    return sent.model_dump_json(exclude={"evidence": unset, **without})


@router.post("", status_code=201)
async def begin(
    runtime: TheRuntime, caller: Caller, intake: Intake, idempotency_key: IdempotencyKey = None
) -> Overview:
    """With evidence, the agent starts at once. Without any, it waits in `intake`."""
    project = actions.project_for(runtime, caller, intake.project, intake.discord)
    pieces = await evidence.gather(
        runtime, caller, intake.evidence, intake.attachments, intake.discord
    )
    pieces += await quoted.gather(runtime, caller, intake.context, intake.discord)
    symptom = await runtime.secrets.scrub(intake.symptom)

    def work(conn: Connection) -> str:
        return actions.begin(conn, runtime, caller, project, intake.discord, symptom, pieces).id

    return await _once(runtime, caller, idempotency_key, _fingerprint(intake), work)


@router.post("/import", status_code=201, openapi_extra={"requestBody": _ZIP})
async def import_archive(
    runtime: TheRuntime,
    caller: Caller,
    request: Request,
    project: Label | None = None,
    discord: Annotated[str | None, Query(description="Only the bot sends this.")] = None,
    idempotency_key: IdempotencyKey = None,
) -> Overview:
    """The body is an export. A foreign, damaged or oversized one changes nothing."""
    try:
        origin = DiscordOrigin.model_validate_json(discord) if discord else None
    except ValidationError as error:
        faults = [{**fault, "loc": ("discord", *fault["loc"])} for fault in error.errors()]
        raise Invalid(describe(faults)) from None
    name = actions.project_for(runtime, caller, project, origin)
    data = await read_file(request, archive.MAX_BYTES, say("archive.name"))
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
        seen = overview.load(conn, runtime.config, found.id)
        return None if seen.agent_at_work else seen

    rested = await runtime.db.until(store.topic(found.id), at_rest, min(wait, LONGEST_WAIT))
    return rested or await runtime.db.read(overview.load, runtime.config, found.id)


@router.post("/{investigation_id}/evidence")
async def submit_evidence(
    runtime: TheRuntime,
    caller: Caller,
    found: Writable,
    sent: Evidence,
    idempotency_key: IdempotencyKey = None,
) -> Overview:
    """Submits this evidence and the draft as one bundle. `{}` submits the draft alone.

    A closed investigation answers 409, but keeps the evidence in its draft until it is reopened.
    """
    pieces = await evidence.gather(runtime, caller, sent.evidence, sent.attachments)

    def work(conn: Connection) -> str:
        if pieces and store.get(conn, id=found.id).state in CLOSED:
            drafts.add_once(conn, found, pieces)
        else:
            actions.submit(conn, runtime, caller, found, pieces)
        return found.id

    after = await _once(runtime, caller, idempotency_key, found.id + _fingerprint(sent), work)
    # A repeat of a request that was submitted in time finds its evidence outside the draft.
    if after.state in CLOSED and {p.sha256 for p in pieces} & {p.sha256 for p in after.draft}:
        raise Conflict(
            say("investigation.closed.kept", state=say(f"investigation.state.{after.state}")),
            code="investigation_closed",
            reopen=f"/v1/investigations/{found.id}/reopen",
        )
    return after


@router.patch("/{investigation_id}/evidence/{item_id}")
async def correct_evidence(
    runtime: TheRuntime, caller: Caller, found: Writable, item_id: str, sent: EvidenceCorrection
) -> Overview:
    """For an item, or a piece of the draft. A field that is left out stays, and null clears it."""
    changes = await evidence.masked_fields(runtime, sent)
    await runtime.db.transact(actions.correct, runtime, caller, found, item_id, changes)
    return await runtime.db.read(overview.load, runtime.config, found.id)


@router.get("/{investigation_id}/evidence/{item_id}", **responds_with("application/octet-stream"))
async def get_evidence(runtime: TheRuntime, found: Visible, item_id: str) -> Response:
    item = actions.item_of(await runtime.db.read(store.load, found.id), item_id)
    content = await asyncio.to_thread(runtime.storage.blob(item.sha256).read_bytes)
    if item.is_text:
        content = (await runtime.redactor.redacted(content.decode())).encode()
    headers = {"X-Content-Type-Options": "nosniff"}
    return Response(content, media_type=item.media_type, headers=headers)


@router.delete("/{investigation_id}/draft/{batch}", status_code=204)
async def discard_from_draft(runtime: TheRuntime, found: Writable, batch: str) -> None:
    await runtime.db.transact(drafts.discard, found, batch)


@router.post("/{investigation_id}/checks")
async def mark_checks(
    runtime: TheRuntime, caller: Caller, found: Writable, sent: Marks
) -> Overview:
    await runtime.secrets.learn(sent.note)
    await runtime.db.transact(actions.mark, runtime, caller, found, sent.marks, sent.note)
    return await runtime.db.read(overview.load, runtime.config, found.id)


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
_add_action(
    "reopen", "reopened", "Submits the draft, and goes on. A resolved one gets new hypotheses."
)


@router.post("/{investigation_id}/fix", status_code=201)
async def start_fix(
    runtime: TheRuntime, caller: Caller, found: Writable, sent: FixRequest | None = None
) -> Run:
    """Starts a code run for the confirmed verdict's `code_fix`. A repeat returns the same run."""
    worker = sent.worker if sent else None
    return await runtime.db.transact(fixes.start, runtime, caller, found, worker)


@router.post("/{investigation_id}/applied")
async def record_applied(
    runtime: TheRuntime,
    caller: Caller,
    found: Writable,
    sent: Applied,
    idempotency_key: IdempotencyKey = None,
) -> Overview:
    """Records that people applied the latest confirmed fix, or its rollback."""
    await runtime.secrets.learn(sent.note)

    def work(conn: Connection) -> str:
        fixes.record_applied(conn, runtime, caller, found, sent)
        return found.id

    return await _once(runtime, caller, idempotency_key, found.id + sent.model_dump_json(), work)


@router.get("/{investigation_id}/report", **responds_with("text/markdown"))
async def get_report(
    runtime: TheRuntime, found: Visible, language: ReportLanguage = None
) -> Response:
    case = await runtime.db.read(store.load, found.id)
    case = await asyncio.to_thread(case.redacted, runtime.redactor)
    text = report.render(case, language or await _language(runtime, found))
    return Response(text, media_type="text/markdown")


@router.get("/{investigation_id}/export", **responds_with("application/zip"))
async def export(runtime: TheRuntime, found: Visible, language: ReportLanguage = None) -> Response:
    case, drafted = await runtime.db.read(
        lambda conn: (store.load(conn, found.id), store.draft(conn, found.id))
    )
    draft, language = (
        [each.piece() for each in drafted],
        language or await _language(runtime, found),
    )
    data = await asyncio.to_thread(
        archive.pack, runtime.storage, runtime.redactor, found.id, case, draft, language
    )
    headers = {"Content-Disposition": f'attachment; filename="{found.id}.zip"'}
    return Response(data, media_type="application/zip", headers=headers)


async def _language(runtime: Runtime, found: Investigation) -> Language:
    return turn_runs.language_in(await runtime.db.read(conversations.get, found.conversation_id))

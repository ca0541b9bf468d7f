"""What people do to an investigation. The caller has checked that they may run in its project."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from sqlalchemy import Connection

from agent_runtime.conversations import store as conversations
from agent_runtime.core.errors import Conflict, Forbidden, Invalid, NotFound
from agent_runtime.core.schema import new_id, now
from agent_runtime.core.sentences import say
from agent_runtime.deliveries import cursors
from agent_runtime.execution import routing
from agent_runtime.execution.requests import DiscordOrigin
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.investigations import drafts, evidence, rules, store, turn_runs
from agent_runtime.features.investigations.archive import Unpacked
from agent_runtime.features.investigations.case import THINKING, Case
from agent_runtime.features.investigations.documents import (
    EvidenceBundle,
    Item,
    Mark,
    Particulars,
    Piece,
    Provenance,
    numbered,
)
from agent_runtime.features.investigations.store import Investigation
from agent_runtime.features.investigations.turn_runs import start_turn
from agent_runtime.policy import roles
from agent_runtime.policy.roles import Actor

SimpleAction = Literal["retried", "taken_over", "escalated", "abandoned", "reopened"]


def begin(
    conn: Connection,
    runtime: Runtime,
    actor: Actor,
    project: str,
    origin: DiscordOrigin | None,
    masked_symptom: str,
    pieces: Sequence[Piece],
) -> Investigation:
    """Opens an investigation. In Discord, first evidence stays a draft, since more may follow."""
    case = Case().then("opened", evidence.author(actor), now(), note=masked_symptom)
    investigation = _create(conn, runtime, actor, project, origin, new_id("inv"), case)
    if pieces and origin:
        drafts.add(conn, investigation, pieces)
    elif pieces:
        submit(conn, runtime, actor, investigation, pieces)
    return investigation


def import_archive(
    conn: Connection,
    runtime: Runtime,
    actor: Actor,
    project: str,
    origin: DiscordOrigin | None,
    unpacked: Unpacked,
) -> Investigation:
    """If the archive's id already exists here, the import gets a new id beside the original."""
    own_id = new_id("inv") if store.find(conn, id=unpacked.id) else unpacked.id
    case = unpacked.case.then("imported", evidence.author(actor), now(), note=unpacked.id)
    investigation = _create(conn, runtime, actor, project, origin, own_id, case)
    store.add_to_draft(conn, own_id, new_id("drf"), unpacked.draft)
    if case.state in THINKING:
        start_turn(conn, runtime, actor, investigation)
    return investigation


def submit(
    conn: Connection,
    runtime: Runtime,
    actor: Actor,
    investigation: Investigation,
    pieces: Sequence[Piece],
) -> None:
    """Submits the draft and these pieces as one bundle. A turn in progress will start over."""
    case = store.load(conn, investigation.id)
    case.require("submitted")
    is_empty = not pieces and not store.draft(conn, investigation.id)
    if is_empty and case.state == "intake":
        symptom = evidence.plain_piece(runtime, actor, "", case.symptom)
        pieces = [symptom.model_copy(update={"kind": "note"})]
    elif is_empty and case.latest("marked", "submitted").action != "marked":
        if case.state in THINKING and case.failure is not None:
            apply(conn, runtime, actor, investigation, "retried")
        if case.state in THINKING:
            return  # The agent already has all the evidence.
        raise Invalid(say("investigation.nothing_to_submit"), code="nothing_to_submit")
    _add_bundle(conn, actor, investigation, case, pieces)
    if case.state not in THINKING or case.failure is not None:
        start_turn(conn, runtime, actor, investigation)


def _add_bundle(
    conn: Connection, actor: Actor, investigation: Investigation, case: Case, more: Sequence[Piece]
) -> None:
    pieces = [*drafts.take(conn, investigation), *more]
    rules.require_room(case, pieces)
    items = tuple(
        Item(id=numbered("ev", number), **dict(piece))
        for number, piece in enumerate(pieces, len(case.items) + 1)
    )
    bundle_id = numbered("evb", len(case.every(EvidenceBundle)) + 1)
    bundle = EvidenceBundle(id=bundle_id, by=evidence.author(actor), at=now(), items=items)
    store.append(conn, investigation, case.then("submitted", bundle.by, bundle.at, [bundle]))


def mark(
    conn: Connection,
    runtime: Runtime,
    actor: Actor,
    investigation: Investigation,
    marks: Mapping[str, Mark],
    note: str,
) -> None:
    case = store.load(conn, investigation.id)
    case.require("marked")
    asked = [check.id for check in case.request.checks] if case.request else []
    if unknown := [check for check in marks if check not in asked]:
        raise Invalid(
            say("investigation.unknown_check", check=repr(unknown[0]), checks=asked),
            code="unknown_check",
        )
    rules.require_room(case)
    note = runtime.secrets.mask(note)
    after = case.then("marked", evidence.author(actor), now(), note=note, marks=marks)
    store.append(conn, investigation, after)


def apply(
    conn: Connection,
    runtime: Runtime,
    actor: Actor,
    investigation: Investigation,
    action: SimpleAction,
    reason: str = "",
) -> None:
    case = store.load(conn, investigation.id)
    after = case.then(action, evidence.author(actor), now(), note=runtime.secrets.mask(reason))
    if action == "retried" and case.failure is None:
        raise Conflict(say("investigation.at_work"), code="investigation_moved_on")
    if action == "taken_over" and case.owner.id == actor.id:
        return
    if not (closes := action in ("escalated", "abandoned")):
        rules.require_room(case)
    store.append(conn, investigation, after)
    if closes:
        turn_runs.keep_report(conn, runtime, actor, investigation, after)
    elif action == "reopened" and store.draft(conn, investigation.id):
        _add_bundle(conn, actor, investigation, after, ())
        start_turn(conn, runtime, actor, investigation)
    elif action in ("retried", "reopened") and after.state in THINKING:
        start_turn(conn, runtime, actor, investigation)


def correct(
    conn: Connection,
    runtime: Runtime,
    actor: Actor,
    investigation: Investigation,
    item_id: str,
    changes: Mapping[str, Any],
) -> None:
    """A draft is changed in place. Submitted evidence stays, and the audit trail corrects it."""
    if drafts.correct(conn, investigation, item_id, changes):
        return
    case = store.load(conn, investigation.id)
    before = Provenance.model_validate(
        item_of(case, item_id).model_dump(include={*Provenance.model_fields})
    )
    if (corrected := before.model_copy(update=changes)) == before:
        return
    rules.require_room(case)
    particulars = Particulars(corrections={item_id: corrected})
    after = case.then("corrected", evidence.author(actor), now(), particulars=particulars)
    store.append(conn, investigation, after)
    turn_runs.keep_report(conn, runtime, actor, investigation, after)


def item_of(case: Case, item_id: str) -> Item:
    if (item := next((item for item in case.items if item.id == item_id), None)) is None:
        raise NotFound(say("investigation.unknown_evidence"), code="unknown_evidence")
    return item


def project_for(
    runtime: Runtime, actor: Actor, named: str | None, origin: DiscordOrigin | None
) -> str:
    if origin and not actor.id.startswith("discord:"):
        raise Forbidden(say("refusal.not_the_bot"))
    project = routing.project_of_channel(runtime.config, origin.channel_id) if origin else named
    if project is None:
        raise Invalid(say("refusal.project_unnamed"))
    roles.require_runner(runtime.config, actor, project)
    return project


def _create(
    conn: Connection,
    runtime: Runtime,
    actor: Actor,
    project: str,
    origin: DiscordOrigin | None,
    investigation_id: str,
    case: Case,
) -> Investigation:
    title, place = routing.title_of(runtime, case.symptom), None
    if origin:
        if conversations.in_thread(conn, origin.thread_id):
            raise Conflict(say("investigation.thread_taken"), code="thread_taken")
        place = routing.place_of(runtime, origin, title)
        # Earlier messages come with the request, so the bot's catch-up must skip them.
        cursors.advance(conn, origin.thread_id, origin.message_id or origin.thread_id)
    conversation = conversations.create(
        conn, actor.person, project=project, mode="investigate", title=title, place=place
    )
    investigation = Investigation(
        id=investigation_id,
        project=project,
        conversation_id=conversation.id,
        title=title,
        state=case.state,
        updated_at=now(),
    )
    store.add(conn, investigation)
    store.append(conn, investigation, case, len(case.audit))
    return investigation

"""What people do to an investigation. The caller has checked that they may run in its project."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from sqlalchemy import Connection

from agent_runtime.artifacts import published
from agent_runtime.conversations import store as conversations
from agent_runtime.core.errors import Conflict, Forbidden, Invalid, NotFound, TooLarge
from agent_runtime.core.schema import new_id, now
from agent_runtime.core.storage import Storage
from agent_runtime.deliveries import cursors
from agent_runtime.execution import routing
from agent_runtime.execution.admission import enqueue
from agent_runtime.execution.requests import DiscordOrigin, Plan
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.investigations import cards, evidence, report, rules, store
from agent_runtime.features.investigations.archive import Unpacked
from agent_runtime.features.investigations.case import THINKING, Case
from agent_runtime.features.investigations.documents import (
    EvidenceBundle,
    Item,
    Mark,
    Piece,
    numbered,
)
from agent_runtime.features.investigations.store import Investigation
from agent_runtime.policy import roles
from agent_runtime.policy.roles import Actor
from agent_runtime.runs import lifecycle
from agent_runtime.runs.results import Artifact, Report
from agent_runtime.runs.run import Options, Run
from write_agents import File

SimpleAction = Literal["retried", "taken_over", "escalated", "abandoned", "reopened"]


class TurnOptions(Options):
    investigation_id: str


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
        add_to_draft(conn, investigation, pieces)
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


def add_to_draft(conn: Connection, investigation: Investigation, pieces: Sequence[Piece]) -> str:
    """Adds to the draft, which everyone shares. Returns the batch id that `discard` takes."""
    case = store.load(conn, investigation.id)
    case.require("submitted")
    _require_room(case, [*store.draft(conn, investigation.id), *pieces])
    store.add_to_draft(conn, investigation.id, batch := new_id("drf"), pieces)
    cards.show_batch(conn, investigation, batch, "kept")
    return batch


def discard(conn: Connection, investigation: Investigation, batch: str) -> None:
    if not store.drop_draft(conn, investigation.id, batch=batch):
        raise NotFound("That is not in the draft. Submitted evidence stays.", code="not_in_draft")
    cards.show_batch(conn, investigation, batch, "discarded")


def submit(
    conn: Connection,
    runtime: Runtime,
    actor: Actor,
    investigation: Investigation,
    pieces: Sequence[Piece],
) -> None:
    """Submits the draft and these pieces as one bundle. A turn in progress will start over."""
    case, draft = store.load(conn, investigation.id), store.draft(conn, investigation.id)
    case.require("submitted")
    pieces = [*draft, *pieces]
    if not pieces and case.state == "intake":
        pieces = [evidence.plain_piece(runtime, actor, "symptom", case.symptom)]
    if not pieces and case.latest("marked", "submitted").action != "marked":
        if case.state in THINKING and case.failure is not None:
            apply(conn, runtime, actor, investigation, "retried")
        if case.state in THINKING:
            return  # The agent already has all the evidence.
        raise Invalid("Send evidence or mark a check first.", code="nothing_to_submit")
    _require_room(case, pieces)
    items = tuple(
        Item(id=numbered("ev", number), **piece.model_dump(exclude={"batch"}))
        for number, piece in enumerate(pieces, len(case.items) + 1)
    )
    bundle_id = numbered("evb", len(case.every(EvidenceBundle)) + 1)
    bundle = EvidenceBundle(id=bundle_id, by=evidence.author(actor), at=now(), items=items)
    store.drop_draft(conn, investigation.id)
    for batch in dict.fromkeys(piece.batch for piece in draft):
        cards.show_batch(conn, investigation, batch, "sent")
    store.append(conn, investigation, case.then("submitted", bundle.by, bundle.at, [bundle]))
    if case.state not in THINKING or case.failure is not None:
        start_turn(conn, runtime, actor, investigation)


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
            f"marks: {unknown[0]!r} is not on the checklist, which has {', '.join(asked)}.",
            code="unknown_check",
        )
    _require_room(case, ())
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
        raise Conflict("The agent is already at work.", code="investigation_moved_on")
    if action == "taken_over" and case.owner.id == actor.id:
        return
    if action not in ("escalated", "abandoned"):
        _require_room(case, ())
    store.append(conn, investigation, after)
    if action in ("escalated", "abandoned"):
        _close_without_a_verdict(conn, runtime, actor, investigation, after)
    elif action in ("retried", "reopened") and after.state in THINKING:
        start_turn(conn, runtime, actor, investigation)


def start_turn(
    conn: Connection,
    runtime: Runtime,
    actor: Actor,
    investigation: Investigation,
    *,
    by_runtime: bool = False,
) -> None:
    run = _add_run(conn, runtime, actor, investigation, by_runtime=by_runtime)
    store.update(conn, investigation.id, run_id=run.id)


def deliver_report(storage: Storage, investigation_id: str, case: Case) -> list[Artifact]:
    """However an investigation ends, its report is the artifact of its last run."""
    file = File.of("report.md", report.render(case).encode())
    return published.deliver(storage, investigation_id, [file])


def _close_without_a_verdict(
    conn: Connection, runtime: Runtime, actor: Actor, investigation: Investigation, case: Case
) -> None:
    """No agent turn ends the investigation, so a run is created just to hold the report."""
    made = Report(artifacts=tuple(deliver_report(runtime.storage, investigation.id, case)))
    run = _add_run(conn, runtime, actor, investigation, by_runtime=True, report=made)
    lifecycle.finish(conn, run, "succeeded", f"{case.state.capitalize()} by {actor.name}.")


def _add_run(
    conn: Connection, runtime: Runtime, actor: Actor, investigation: Investigation, **fields: Any
) -> Run:
    conversation = conversations.get(conn, investigation.conversation_id)
    options = TurnOptions(investigation_id=investigation.id)
    plan = Plan("investigate", "investigate", options=options)
    return enqueue(conn, runtime, actor, conversation, plan, investigation.title, **fields)


def project_for(
    runtime: Runtime, actor: Actor, named: str | None, origin: DiscordOrigin | None
) -> str:
    if origin and not actor.id.startswith("discord:"):
        raise Forbidden("discord: only the bot's token may speak for Discord.")
    project = routing.project_of_channel(runtime.config, origin.channel_id) if origin else named
    if project is None:
        raise Invalid("project: name one.")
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
            raise Conflict("An investigation needs a thread of its own.", code="thread_taken")
        place = routing.place_of(runtime, origin, title)
        # Earlier messages in the thread are not evidence, so the bot's catch-up must skip them.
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


def _require_room(case: Case, more: Sequence[Piece]) -> None:
    """Enforces the limits within which an export can be imported again."""
    if not rules.has_room_for((*case.items, *more)):
        raise TooLarge(f"{rules.ROOM} Send only the part that matters.")
    if len(case.audit) >= rules.MAX_ENTRIES:
        raise TooLarge(f"This investigation has had {rules.MAX_ENTRIES:,} moves. Start a new one.")

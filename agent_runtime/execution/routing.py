"""Which project and conversation a request belongs to. Only its structured fields decide."""

from collections.abc import Collection
from dataclasses import asdict

from sqlalchemy import Connection

from agent_runtime.conversations import notes
from agent_runtime.conversations import store as conversations
from agent_runtime.conversations.store import Conversation, Mode, Place
from agent_runtime.core.config import Config, Project
from agent_runtime.core.errors import Forbidden, Invalid, NotFound
from agent_runtime.core.random_words import start_of
from agent_runtime.core.sentences import say
from agent_runtime.execution.requests import DiscordOrigin, RunRequest, require_kind
from agent_runtime.execution.runtime import Runtime
from agent_runtime.machines.spares import SpareKey
from agent_runtime.policy import roles
from agent_runtime.policy.roles import Actor

_TITLE_LENGTH = 100


def project_of_channel(config: Config, channel_id: str) -> str:
    for name, project in config.projects.items():
        if channel_id in project.channels:
            return name
    raise NotFound(say("refusal.unknown_channel", channel=channel_id), code="unknown_channel")


def locate(
    conn: Connection, runtime: Runtime, actor: Actor, request: RunRequest
) -> tuple[str, Conversation | None]:
    """Returns the request's project and existing conversation. The actor must be allowed to run."""
    require_kind(request.kind, [name for name, kind in runtime.kinds.items() if kind.requestable])
    config, project, known = runtime.config, request.project, None
    if origin := request.discord:
        if not actor.id.startswith("discord:"):
            raise Forbidden(say("refusal.not_the_bot"))
        known = conversations.in_thread(conn, origin.thread_id)
        if known is None and origin.existing_only:
            raise NotFound(say("refusal.unknown_thread"), code="unknown_thread")
        project = known.project if known else project_of_channel(config, origin.channel_id)
    elif request.conversation_id is not None:
        known = conversations.get(conn, request.conversation_id)
        roles.require_visible(config, actor, known.project, "conversation")
        if project not in (None, known.project):
            raise Invalid(say("refusal.other_project", actual=known.project, asked=str(project)))
        project = known.project
    if project is None:
        raise Invalid(say("refusal.project_required"))
    workers = roles.require_runner(config, actor, project).workers
    for name in (request.worker, *(each.worker for each in request.parts)):
        if name is not None and name not in workers:
            names = list(workers) or say("refusal.none")
            raise Invalid(
                say("refusal.unknown_worker", project=project, worker=name, names=names),
                code="unknown_worker",
            )
    require_sound_parts(request)
    return project, known


def require_sound_parts(request: RunRequest) -> None:
    if request.parts and request.worker:
        raise Invalid(say("joint.beside_worker"), code="invalid_parts")
    for place, part in enumerate(request.parts):
        if not part.prompt.strip():
            raise Invalid(say("joint.empty", worker=part.worker), code="invalid_parts")
        if any(each.worker == part.worker for each in request.parts[:place]):
            raise Invalid(say("joint.twice", worker=part.worker), code="invalid_parts")


def conversation_for(
    conn: Connection,
    runtime: Runtime,
    actor: Actor,
    request: RunRequest,
    project: str,
    known: Conversation | None,
) -> Conversation:
    """Returns the conversation for the run: the `known` one, a child of it, or a new one.

    A session and a checkout serve one worker and one kind of work. So a request for another worker
    or kind goes to a child conversation, which is shown in the same thread.
    """
    workers = runtime.config.projects[project].workers
    known = known and _without_removed_worker(conn, known, workers)
    mode, worker = _mode_and_worker(runtime.config.projects[project], request, known)
    if known is None:
        around = request.discord.title if request.discord else ""
        first_part = request.parts[0].prompt if request.parts else ""
        title = title_of(runtime, request.topic or request.prompt or first_part or around)
        place = request.discord and place_of(runtime, request.discord, title)
        key = SpareKey(project, mode, worker)
        fields = {"id": runtime.host.spares.id_for(key), "title": title, "place": place}
        return conversations.create(conn, actor.person, **fields, **asdict(key))
    same_worker = worker == known.worker or known.worker is None
    if mode == "chat" and known.mode in ("lead", "chat", "code"):
        return known
    if (mode, known.mode) == ("chat", "review") and not request.named_branch:
        return known
    named = {worker, *(each.worker for each in request.parts)}
    if mode == known.mode and not named.isdisjoint((known.worker, *known.parts)):
        return known
    if mode == "code" and known.mode in ("chat", "code") and same_worker:
        conversations.update(conn, known.id, mode=mode, worker=worker)
        return known.model_copy(update={"mode": mode, "worker": worker})
    return _without_removed_worker(conn, child_of(conn, actor, known, mode, worker), workers)


def _without_removed_worker(
    conn: Connection, known: Conversation, workers: Collection[str]
) -> Conversation:
    """The conversation and its files go to its next part's worker, or the next that is named."""
    if known.worker is None or known.worker in workers or known.part_of:
        return known
    heir = next((name for name in known.parts if name in workers), None)
    conversations.update(conn, known.id, worker=heir)
    return known.model_copy(update={"worker": heir})


def child_of(
    conn: Connection, actor: Actor, known: Conversation, mode: Mode, worker: str | None
) -> Conversation:
    parent_id = known.parent_id or known.id
    own = {"parent_id": parent_id, "mode": mode, "worker": worker}
    shared = {"project": known.project, "title": known.title, "place": known.place}
    if found := conversations.child(conn, parent_id, mode, worker):
        return found
    made = conversations.create(conn, actor.person, **own, **shared)
    notes.leave_pins(conn, made.id, conversations.get(conn, parent_id).pins)
    return made


def place_of(runtime: Runtime, origin: DiscordOrigin, title: str) -> Place:
    fields = origin.model_dump(include={"channel_id", "thread_id", "guild_id", "locale"})
    return Place(title=title_of(runtime, origin.title) or title, **fields)


def title_of(runtime: Runtime, text: str) -> str:
    return start_of(" ".join(runtime.secrets.mask(start_of(text, 4000)).split()), _TITLE_LENGTH)


def _mode_and_worker(
    project: Project, request: RunRequest, known: Conversation | None
) -> tuple[Mode, str | None]:
    if request.parts and request.kind in (None, "code"):
        return "code", request.parts[0].worker
    if request.kind is None and request.worker is None and known:
        return known.mode, known.worker
    if request.kind not in (None, "code"):
        return request.kind, request.worker if request.kind == "chat" else None
    only = next(iter(project.workers)) if len(project.workers) == 1 else None
    worker = request.worker or (known and known.worker) or project.default_worker or only
    if worker is None and request.kind is None:
        return "lead" if project.workers else "chat", None
    return "code", worker

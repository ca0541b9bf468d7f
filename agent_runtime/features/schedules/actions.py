"""Making, pausing, resuming and deleting a schedule."""

from contextlib import suppress
from datetime import datetime
from typing import Annotated

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
)
from sqlalchemy import Connection

from agent_runtime.conversations import store as conversations
from agent_runtime.conversations.store import Place
from agent_runtime.core.config import Config
from agent_runtime.core.errors import Conflict, Forbidden, Invalid, TooMany
from agent_runtime.core.schema import new_id, now
from agent_runtime.core.sentences import say
from agent_runtime.deliveries.discord import project_channel
from agent_runtime.execution import routing
from agent_runtime.execution.requests import RunRequest
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.schedules import store, timing
from agent_runtime.features.schedules.store import Schedule
from agent_runtime.policy import roles
from agent_runtime.policy.roles import Actor
from agent_runtime.workflows.handoff import submit_with_choice

MOST_SCHEDULES = 200
_INSTANT = TypeAdapter(datetime)


def _instant_or_words(given: object) -> datetime | str:
    with suppress(ValidationError):
        # Pydantic reads a number as seconds since 1970, which is not what `9` means.
        if (at := _INSTANT.validate_python(given)).year not in (1969, 1970):
            return at
    return str(given).encode(errors="replace").decode()


Time = Annotated[
    datetime | str, BeforeValidator(_instant_or_words), WithJsonSchema({"type": "string"})
]


class ScheduleRequest(RunRequest):
    """A run's request, and when to submit it."""

    cron: str | None = Field(None, max_length=150, description="Five fields. It repeats.")
    at: Time | None = Field(
        None,
        description="Once: ISO 8601, or words such as `tomorrow 9am`, `1h30m` and `오후 6시`. "
        "Without an offset, it is in `timezone`.",
    )
    timezone: str = Field("UTC", max_length=64)

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "project": "payments",
                    "kind": "chat",
                    "prompt": "Sum up yesterday's commits.",
                    "cron": "0 9 * * 1-5",
                    "timezone": "Asia/Seoul",
                }
            ]
        }
    )


def create(conn: Connection, runtime: Runtime, actor: Actor, asked: ScheduleRequest) -> Schedule:
    if asked.context is not None:
        raise Invalid(say("refusal.schedule_with_context"))
    next_at = timing.first(asked.cron, asked.at, asked.timezone, now())
    request = _template(conn, runtime, actor, asked)
    assert request.project
    _dry_run(conn, runtime, actor, request)
    if store.count_open(conn, request.project) >= MOST_SCHEDULES:
        raise TooMany(say("schedule.too_many", most=MOST_SCHEDULES))
    place = _place(conn, runtime.config, request)
    if place is None and actor.id.startswith("discord:"):
        raise Invalid(say("schedule.no_place"))
    shown = runtime.secrets.mask(request.prompt)
    masked = request.model_copy(update={"parts": runtime.masked(request.parts)})
    schedule = Schedule(
        id=new_id("sch"),
        project=request.project,
        request=masked.model_dump(mode="json", exclude_defaults=True) | {"prompt": shown},
        unmasked_prompt=None if shown == request.prompt else request.prompt,
        unmasked_parts=None if masked.parts == request.parts else request.parts,
        cron=asked.cron and " ".join(asked.cron.split()),
        timezone=asked.timezone,
        next_at=next_at,
        place=place,
        created_by=actor.person,
        created_at=now(),
    )
    store.add(conn, schedule)
    return schedule


def pause(conn: Connection, config: Config, actor: Actor, schedule_id: str) -> Schedule:
    schedule = _stoppable(conn, config, actor, schedule_id)
    if schedule.state == "active":
        schedule = store.update(conn, schedule, state="paused", waits_for=None)
        store.announce(conn, store.SchedulePaused(schedule, by=actor.name))
    return schedule


def resume(conn: Connection, config: Config, actor: Actor, schedule_id: str) -> Schedule:
    """A repeating schedule drops what it missed while paused. One that runs once catches up."""
    schedule = visible(conn, config, actor, schedule_id)
    if not _owns(config, actor, schedule):
        raise Forbidden(say("schedule.not_the_creator"), code="not_the_creator")
    if schedule.next_at is None:
        raise Conflict(say("schedule.done"), code="schedule_done")
    if schedule.state == "paused":
        next_at: datetime | None = schedule.next_at
        if schedule.cron and schedule.next_at <= now():
            next_at = timing.following(schedule.cron, schedule.timezone, now())
        state = "active" if next_at else "done"
        schedule = store.update(conn, schedule, state=state, next_at=next_at)
        store.announce(conn, store.ScheduleResumed(schedule, by=actor.name))
    return schedule


def delete(conn: Connection, config: Config, actor: Actor, schedule_id: str) -> None:
    store.remove(conn, _stoppable(conn, config, actor, schedule_id))


def visible(conn: Connection, config: Config, actor: Actor, schedule_id: str) -> Schedule:
    schedule = store.get(conn, schedule_id)
    roles.require_visible(config, actor, schedule.project, "schedule")
    return schedule


def _stoppable(conn: Connection, config: Config, actor: Actor, schedule_id: str) -> Schedule:
    schedule = visible(conn, config, actor, schedule_id)
    approvers = roles.approver_roles(config, config.projects[schedule.project])
    if not (_owns(config, actor, schedule) or set(approvers) & set(actor.roles)):
        raise Forbidden(say("schedule.not_yours"), code="not_yours")
    return schedule


def _owns(config: Config, actor: Actor, schedule: Schedule) -> bool:
    return actor.id == schedule.created_by.id or roles.can(config, actor, "admin", None)


def _template(
    conn: Connection, runtime: Runtime, actor: Actor, asked: ScheduleRequest
) -> RunRequest:
    """The request to store. A thread becomes a conversation now, so no firing counts as a reply."""
    project, known = routing.locate(conn, runtime, actor, asked)
    if asked.discord and known is None:
        known = routing.conversation_for(conn, runtime, actor, asked, project, None)
    fields = asked.model_dump(include=RunRequest.model_fields.keys() - {"discord"})
    return RunRequest(**fields | {"project": project, "conversation_id": known and known.id})


def _dry_run(conn: Connection, runtime: Runtime, actor: Actor, request: RunRequest) -> None:
    """Submits the request and rolls back, so that it passes every check that a firing must."""
    with conn.begin_nested() as savepoint:
        run = submit_with_choice(conn, runtime, actor, request)
        savepoint.rollback()
    if run.state == "awaiting_input":
        workers = list(runtime.config.projects[run.project].workers)
        raise Invalid(say("schedule.which_worker", workers=workers))


def _place(conn: Connection, config: Config, request: RunRequest) -> Place | None:
    """The thread that it runs in or reports to, or else the project's first channel."""
    reports_to = request.callback.conversation_id if request.callback else None
    for conversation_id in filter(None, (request.conversation_id, reports_to)):
        if place := conversations.get(conn, conversation_id).place:
            return place
    return project_channel(config, request.project or "")

"""A firing submits its run and advances its schedule in one transaction, so it happens once."""

import asyncio
from collections.abc import Collection
from datetime import datetime

from sqlalchemy import Connection

from agent_runtime.core.errors import Forbidden, SimdeongError, TooMany
from agent_runtime.core.schema import now
from agent_runtime.core.sentences import Sentence, say
from agent_runtime.deliveries import discord
from agent_runtime.deliveries.payloads import RollCallPayload
from agent_runtime.execution import routing
from agent_runtime.execution.requests import RunRequest
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.schedules import store, timing
from agent_runtime.features.schedules.store import Schedule
from agent_runtime.policy import roles
from agent_runtime.policy.roles import Actor
from agent_runtime.runs import store as runs
from agent_runtime.runs.run import Run
from agent_runtime.tokens import store as tokens
from agent_runtime.workflows.handoff import submit_with_choice

# The wall clock can jump, as it does when a machine wakes from sleep.
_LONGEST_SLEEP = 60


async def serve(runtime: Runtime) -> None:
    db = runtime.db
    with db.signals.listen(store.TOPIC) as listener:
        while True:
            times = await db.read(store.soonest)
            if due := [schedule_id for schedule_id, at in times.items() if at <= now()]:
                await asyncio.gather(*(db.transact(fire_if_due, runtime, each) for each in due))
            elif times:
                seconds = (min(times.values()) - now()).total_seconds()
                await listener.notified(min(seconds, _LONGEST_SLEEP))
            else:
                await listener.notified()


def fire_if_due(conn: Connection, runtime: Runtime, schedule_id: str) -> None:
    schedule = store.find(conn, schedule_id)
    if not (schedule and schedule.state == "active" and schedule.waits_for is None):
        return
    if schedule.next_at is None or schedule.next_at > now():
        return
    if schedule.created_by.id.startswith("token:"):
        _fire(conn, runtime, schedule, tokens.holder(conn, schedule.created_by))
        return
    # Only Discord knows which roles a person has now. The firing goes on in `fire_with_roles`.
    store.update(conn, schedule, waits_for=store.BOT)
    user_id = schedule.created_by.id.removeprefix("discord:")
    question = RollCallPayload(schedule_id=schedule.id, user_id=user_id)
    discord.show(conn, schedule.place, schedule.project, "roll_call", schedule.id, question)


def fire_with_roles(
    conn: Connection, runtime: Runtime, schedule_id: str, discord_roles: Collection[str] | None
) -> None:
    """Fires a schedule that waits for its creator's roles. None means that they left the server."""
    schedule = store.find(conn, schedule_id)
    if schedule is None or schedule.waits_for != store.BOT:
        return
    user, name = schedule.created_by.id.removeprefix("discord:"), schedule.created_by.name
    actor = None
    if discord_roles is not None:
        actor = roles.discord_actor(runtime.config, user, name, discord_roles)
    _fire(conn, runtime, schedule, actor)


def _fire(conn: Connection, runtime: Runtime, schedule: Schedule, actor: Actor | None) -> None:
    request = RunRequest.model_validate(schedule.request)
    prompt, parts = schedule.unmasked_prompt or request.prompt, schedule.unmasked_parts
    request = request.model_copy(update={"prompt": prompt, "parts": parts or request.parts})
    try:
        with conn.begin_nested():
            if actor is None:
                raise _creator_gone(schedule)
            roles.require_runner(runtime.config, actor, schedule.project)
            if ahead := _blocking_run(conn, runtime, schedule, actor, request):
                schedule = store.update(conn, schedule, waits_for=ahead.id)
                store.announce(conn, store.ScheduleDelayed(schedule))
                return
            run = submit_with_choice(conn, runtime, actor, request, schedule.id)
    except SimdeongError as error:
        _refuse(conn, schedule, runtime.masked(error.message), isinstance(error, TooMany))
    else:
        schedule = _advance(
            conn, schedule, last_run_id=run.id, last_error=None, last_error_sentence=None
        )
        store.announce(conn, store.ScheduleFired(schedule, run_id=run.id))


def _blocking_run(
    conn: Connection, runtime: Runtime, schedule: Schedule, actor: Actor, request: RunRequest
) -> Run | None:
    """An unfinished run of the last firing, or a run that this firing would queue behind.

    Waiting here, and not in the queue, also keeps a firing from superseding a person's land card.
    """
    project, known = routing.locate(conn, runtime, actor, request)
    ahead: list[Run] = []
    if last := schedule.last_run_id:
        ahead += [*runs.find(conn, id=last), *runs.find(conn, parent_id=last)]
    if known:
        conversation = routing.conversation_for(conn, runtime, actor, request, project, known)
        ahead += runs.unfinished(conn, conversation.id)
    return next((run for run in ahead if run.state != "finished"), None)


def _refuse(conn: Connection, schedule: Schedule, cause: Sentence | str, temporary: bool) -> None:
    """A limit skips one firing. Any other cause would recur, so it pauses the schedule."""
    error = {
        "last_error": str(cause),
        "last_error_sentence": cause if isinstance(cause, Sentence) else None,
    }
    if temporary and schedule.cron:
        schedule = _advance(conn, schedule, **error)
    else:
        schedule = store.update(conn, schedule, state="paused", waits_for=None, **error)
    store.announce(conn, store.ScheduleRefused(schedule, cause=str(cause)))


def _advance(conn: Connection, schedule: Schedule, **changes: object) -> Schedule:
    """Moves `next_at` to the first time after now, so that missed firings collapse into one."""
    next_at: datetime | None = None
    if schedule.cron and schedule.next_at:
        # The clock may have been set back since this firing came due.
        next_at = timing.following(schedule.cron, schedule.timezone, max(now(), schedule.next_at))
    state = "active" if next_at else "done"
    return store.update(conn, schedule, state=state, next_at=next_at, waits_for=None, **changes)


def _creator_gone(schedule: Schedule) -> Forbidden:
    creator = schedule.created_by
    if creator.id.startswith("token:"):
        return Forbidden(say("schedule.token_gone", name=creator.name))
    return Forbidden(say("schedule.creator_left", name=creator.name))

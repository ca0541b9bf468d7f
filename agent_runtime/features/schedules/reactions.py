"""Unblocks schedules when a run ends, and posts their notices to Discord."""

from sqlalchemy import Connection

from agent_runtime.core.projects import ProjectRenamed
from agent_runtime.core.random_words import start_of
from agent_runtime.deliveries import discord
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.schedules import store
from agent_runtime.features.schedules.store import ScheduleCreated, ScheduleDelayed, ScheduleRefused
from agent_runtime.runs.events import RunFinished


def release_waiting_schedules(conn: Connection, runtime: Runtime, event: RunFinished) -> None:
    store.release(conn, event.run.id)


def post_schedule(
    conn: Connection, runtime: Runtime, event: ScheduleCreated | ScheduleDelayed | ScheduleRefused
) -> None:
    schedule, logged = event.schedule, event.logged
    # A schedule made through the API posts in the project's channel only when it is refused.
    if isinstance(event, ScheduleRefused) or (schedule.place and schedule.place.thread_id):
        payload = {**logged.data, "event": event.type.partition(".")[2]}
        payload["schedule"] = schedule.model_dump(mode="json", exclude={"request"})
        prompts = (
            each["prompt"] for each in (schedule.request, *schedule.request.get("parts", ()))
        )
        payload["prompt"] = start_of(next(filter(None, prompts), ""), 300)
        discord.show(conn, schedule.place, schedule.project, "schedule", logged.id, payload)


def move_schedules(conn: Connection, runtime: Runtime, event: ProjectRenamed) -> None:
    store.readdress(conn, event.old, event.new)

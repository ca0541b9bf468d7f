import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends, Query
from pydantic import Field
from sqlalchemy import Connection

from agent_runtime.core.pages import Page, each, page
from agent_runtime.execution.requests import Input, Snowflake
from agent_runtime.features.schedules import actions, firing, store, typed_time
from agent_runtime.features.schedules.actions import ScheduleRequest
from agent_runtime.features.schedules.store import Schedule, State
from agent_runtime.http.access import (
    Caller,
    IdempotencyKey,
    Paging,
    Projects,
    TheRuntime,
    only_the_bot,
)
from agent_runtime.runs import idempotency

router = APIRouter(tags=["schedules"])


class RollCall(Input):
    discord_roles: list[Snowflake] | None = Field(
        max_length=300, description="`null` if the creator has left the server."
    )


@router.post("/schedules", status_code=201)
async def create_schedule(
    runtime: TheRuntime,
    caller: Caller,
    request: ScheduleRequest,
    idempotency_key: IdempotencyKey = None,
) -> Schedule:
    """Takes what `POST /v1/runs` takes, with `cron` or `at`, and checks it now."""
    body = request.model_dump_json(exclude_defaults=True)
    if isinstance(request.at, str):
        await asyncio.to_thread(typed_time.parser)  # So that no transaction waits for its import.

    def create(conn: Connection) -> Schedule:
        def make() -> str:
            return actions.create(conn, runtime, caller, request).id

        return store.get(conn, idempotency.once(conn, caller.id, idempotency_key, body, make))

    return await runtime.db.transact(create)


@router.get("/schedules")
async def list_schedules(
    runtime: TheRuntime,
    projects: Projects,
    window: Paging,
    state: Annotated[list[State] | None, Query(description="Repeatable.")] = None,
) -> Page[Schedule]:
    equal = {"state": state and sorted(set(state)), "project": projects}
    return await runtime.db.read(page, store.schedules, window, each(Schedule), **equal)


@router.get("/schedules/{schedule_id}")
async def get_schedule(runtime: TheRuntime, caller: Caller, schedule_id: str) -> Schedule:
    return await runtime.db.read(actions.visible, runtime.config, caller, schedule_id)


@router.post("/schedules/{schedule_id}/pause")
async def pause_schedule(runtime: TheRuntime, caller: Caller, schedule_id: str) -> Schedule:
    return await runtime.db.transact(actions.pause, runtime.config, caller, schedule_id)


@router.post("/schedules/{schedule_id}/resume")
async def resume_schedule(runtime: TheRuntime, caller: Caller, schedule_id: str) -> Schedule:
    return await runtime.db.transact(actions.resume, runtime.config, caller, schedule_id)


@router.delete("/schedules/{schedule_id}", status_code=204)
async def delete_schedule(runtime: TheRuntime, caller: Caller, schedule_id: str) -> None:
    """A run that it has already started goes on."""
    await runtime.db.transact(actions.delete, runtime.config, caller, schedule_id)


@router.post(
    "/schedules/{schedule_id}/roll-call", status_code=204, dependencies=[Depends(only_the_bot)]
)
async def answer_roll_call(runtime: TheRuntime, schedule_id: str, answer: RollCall) -> None:
    """The roles that a due schedule's creator has in Discord now. The firing runs under them."""
    await runtime.db.transact(firing.fire_with_roles, runtime, schedule_id, answer.discord_roles)

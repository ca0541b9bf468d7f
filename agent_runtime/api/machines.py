"""Routes for watching the pool, and for draining its machines."""

from typing import Annotated

from fastapi import APIRouter, Depends

from agent_runtime.core.errors import Conflict, Forbidden, NotFound
from agent_runtime.core.sentences import first_few, say
from agent_runtime.execution.runtime import Runtime
from agent_runtime.http.access import Caller, TheRuntime
from agent_runtime.machines.overview import MachineView, PoolView, overview
from agent_runtime.policy import roles
from agent_runtime.policy.roles import Actor

router = APIRouter(tags=["machines"])


def _may_see(runtime: Runtime, caller: Actor) -> bool:
    config = runtime.config
    sees_work = caller.id == roles.BOT or roles.visible_projects(config, caller)
    return bool(sees_work) or roles.can(config, caller, "admin", None)


async def _visible_pool(runtime: TheRuntime, caller: Caller) -> PoolView | None:
    if not _may_see(runtime, caller):
        return None
    return await overview(runtime.machines, runtime.db, runtime.config)


VisiblePool = Annotated[PoolView | None, Depends(_visible_pool)]
"""None without `[machines]`, and for a caller who has no part in any work."""


@router.get("/machines")
async def list_machines(runtime: TheRuntime, caller: Caller) -> PoolView:
    """The pool, which all projects share. 409 `no_pool` without `[machines]`."""
    if not _may_see(runtime, caller):
        raise Forbidden(say("machine.hidden"))
    return await _pool(runtime)


@router.post("/machines/{name}/drain")
async def drain_machine(runtime: TheRuntime, caller: Caller, name: str) -> MachineView:
    """For admins. It finishes its work and takes no more, until it is undrained."""
    return await _set_drained(runtime, caller, name, drained=True)


@router.post("/machines/{name}/undrain")
async def undrain_machine(runtime: TheRuntime, caller: Caller, name: str) -> MachineView:
    """For admins. It takes work again."""
    return await _set_drained(runtime, caller, name, drained=False)


async def _pool(runtime: Runtime) -> PoolView:
    if (pool := await overview(runtime.machines, runtime.db, runtime.config)) is None:
        raise Conflict(say("machine.no_pool"), code="no_pool")
    return pool


async def _set_drained(runtime: Runtime, caller: Actor, name: str, *, drained: bool) -> MachineView:
    by = None
    if caller.id != roles.BOT:  # `simdeong pool` uses the bot's token, from the data directory.
        roles.require_admin(runtime.config, caller)
        by = caller.person
    names = [each.name for each in (await _pool(runtime)).machines]
    if name not in names:
        known = first_few(names, 20) if names else say("refusal.none")
        raise NotFound(say("machine.unknown", name=name[:64], known=known), code="unknown_machine")
    await runtime.machines.set_drained(runtime.db, name, drained, by)
    # One whose token is gone was listed only for its drain.
    gone = MachineView(name=name, state="offline", drained=drained)
    return next((each for each in (await _pool(runtime)).machines if each.name == name), gone)

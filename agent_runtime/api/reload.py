from fastapi import APIRouter, Request

from agent_runtime.execution.reloading import Reloaded
from agent_runtime.execution.service import Service
from agent_runtime.http.access import Caller, TheRuntime
from agent_runtime.policy import roles

router = APIRouter(tags=["operations"])


@router.post("/reload")
async def reload_config(request: Request, runtime: TheRuntime, caller: Caller) -> Reloaded:
    """For admins. Reads the config file and `.env` again. A faulty config changes nothing: 422."""
    if caller.id != roles.BOT:  # `simdeong reload` uses the bot's token, from the data directory.
        roles.require_admin(runtime.config, caller)
    service: Service = request.app.state.service
    return await service.reload()

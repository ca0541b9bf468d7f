from typing import Annotated

from fastapi import APIRouter, Query, Request

from agent_runtime.attachments import intake, store
from agent_runtime.attachments.store import UploadedFile
from agent_runtime.core.errors import Forbidden
from agent_runtime.core.sentences import say
from agent_runtime.http.access import Caller, TheRuntime
from agent_runtime.http.bodies import read_file
from agent_runtime.policy import roles

router = APIRouter(tags=["runs"])

_BYTES = {
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
}


@router.post("/attachments", status_code=201, openapi_extra={"requestBody": _BYTES})
async def upload(
    runtime: TheRuntime,
    caller: Caller,
    request: Request,
    name: Annotated[str, Query(max_length=1000)],
) -> UploadedFile:
    """The body is the file itself. Name the id in a run's `attachments`.

    A recording is transcribed. In a run without a `prompt`, its transcript is the prompt.
    """
    if not roles.can(runtime.config, caller, "run", None):
        raise Forbidden(say("refusal.no_role"), code="not_a_member")
    data = await read_file(request, intake.MAX_BYTES, name)
    attachment = await intake.receive(runtime.config, runtime.storage, runtime.secrets, name, data)
    await runtime.db.transact(store.add, attachment.stored(), caller.id)
    return attachment

from fastapi import APIRouter

from agent_runtime.core.pages import Page
from agent_runtime.http.access import Caller, Paging, TheRuntime
from agent_runtime.policy import roles
from agent_runtime.tokens import store
from agent_runtime.tokens.store import Token

router = APIRouter(tags=["tokens"])


@router.get("/tokens")
async def list_tokens(runtime: TheRuntime, caller: Caller, window: Paging) -> Page[Token]:
    """For admins. Tokens are made only on the server, with `simdeong token create`."""
    roles.require_admin(runtime.config, caller)
    return await runtime.db.read(store.listed, window)


@router.delete("/tokens/{token_id}", status_code=204)
async def revoke_token(runtime: TheRuntime, caller: Caller, token_id: str) -> None:
    """For admins. A name revokes every token of that name."""
    roles.require_admin(runtime.config, caller)
    await runtime.db.transact(store.revoke, token_id, caller.person)

"""A plain reply in an investigation's conversation is draft evidence. It starts no agent."""

from sqlalchemy import Connection

from agent_runtime.conversations.store import Conversation
from agent_runtime.core.config import Config
from agent_runtime.core.errors import Invalid, NotFound
from agent_runtime.deliveries import cursors
from agent_runtime.execution import routing
from agent_runtime.execution.requests import Plan, RunRequest
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.investigations import actions, evidence, store
from agent_runtime.features.investigations.case import CLOSED
from agent_runtime.features.investigations.store import Investigation
from agent_runtime.policy.roles import Actor
from agent_runtime.runs import idempotency


async def to_draft(runtime: Runtime, actor: Actor, request: RunRequest, key: str | None) -> bool:
    """Adds the request to the draft if it is a reply in an investigation. Returns whether it is."""
    origin = request.discord
    if request.kind or request.worker or not (origin or request.conversation_id):
        return False

    def look(conn: Connection) -> Investigation | None:
        _, known = routing.locate(conn, runtime, actor, request)
        if known is None or known.mode != "investigate":
            return None
        return store.find(conn, conversation_id=known.id)

    if (investigation := await runtime.db.read(look)) is None:
        return False
    text = request.prompt
    pasted = [evidence.Pasted(name="message", text=text)] if text.strip() else []
    pieces = await evidence.gather(runtime, actor, pasted, request.attachments)
    if not pieces:
        raise Invalid("prompt: paste the evidence, or attach a file.", code="empty_prompt")
    if origin and investigation.state in CLOSED:
        # People keep chatting in a closed thread. The bot ignores a 404, so it stays quiet.
        raise NotFound("This investigation is closed. Reopen it.", code="investigation_closed")

    def add(conn: Connection) -> None:
        if origin and origin.message_id:
            cursors.advance(conn, origin.thread_id, origin.message_id)
        body = "" if origin else request.model_dump_json(exclude_defaults=True)
        caller = f"draft {actor.id}"
        idempotency.once(
            conn, caller, key, body, lambda: actions.add_to_draft(conn, investigation, pieces)
        )

    await runtime.db.transact(add)
    return True


def refuse_run(conn: Connection, config: Config, _: Conversation, request: RunRequest) -> Plan:
    raise Invalid("This conversation is an investigation. Send it evidence, or name a `kind`.")

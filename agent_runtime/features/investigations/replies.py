"""A plain reply in an investigation's conversation is draft evidence. It starts no agent."""

from functools import partial

from sqlalchemy import Connection

from agent_runtime.conversations.store import Conversation
from agent_runtime.core.config import Config
from agent_runtime.core.errors import Invalid
from agent_runtime.core.sentences import say
from agent_runtime.deliveries import cursors
from agent_runtime.execution import routing
from agent_runtime.execution.requests import Plan, RunRequest
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.investigations import drafts, evidence, fixes, quoted, store
from agent_runtime.features.investigations.bodies import Pasted
from agent_runtime.features.investigations.store import Investigation
from agent_runtime.policy.roles import Actor
from agent_runtime.runs import idempotency
from agent_runtime.runs.run import Run


async def route(
    runtime: Runtime, actor: Actor, request: RunRequest, key: str | None
) -> RunRequest | None:
    """Returns the request to submit, or None if it was kept as evidence.

    While a code fix is under way, a reply in Discord is for that run, as in any other thread.
    """
    origin = request.discord
    if request.kind or request.worker or not (origin or request.conversation_id):
        return request

    def look(conn: Connection) -> tuple[Investigation | None, Run | None]:
        _, known = routing.locate(conn, runtime, actor, request)
        if known is None or known.mode != "investigate":
            return None, None
        found = store.find(conn, conversation_id=known.id)
        return found, fixes.under_way(conn, found) if found and origin else None

    investigation, fix = await runtime.db.read(look)
    if investigation is None:
        return request
    if fix and fix.worker in runtime.config.projects[fix.project].workers:
        return request.model_copy(update={"worker": fix.worker})
    pasted = [Pasted(text=request.prompt)] if request.prompt.strip() else []
    pieces = await evidence.gather(runtime, actor, pasted, request.attachments, origin)
    pointed_to = await quoted.gather(runtime, actor, request.context, origin)
    if not (pieces or pointed_to):
        raise Invalid(say("investigation.empty_reply"), code="empty_prompt")

    def add(conn: Connection) -> None:
        if origin and origin.message_id:
            cursors.advance(conn, origin.thread_id, origin.message_id)
        body = "" if origin else request.model_dump_json(exclude_defaults=True)
        caller = f"draft {actor.id}"
        # A comment on a message that is evidence already does not add that again.
        new = drafts.unseen(conn, investigation, pointed_to) if pieces else pointed_to
        keep = partial(drafts.add, conn, investigation, [*pieces, *new])
        idempotency.once(conn, caller, key, body, keep)

    await runtime.db.transact(add)
    return None


def refuse_run(conn: Connection, config: Config, _: Conversation, request: RunRequest) -> Plan:
    raise Invalid(say("investigation.no_run"))

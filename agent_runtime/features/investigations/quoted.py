"""Other people's messages as evidence: what a reply forwards or points to, and a thread so far."""

from collections.abc import Sequence
from datetime import UTC, datetime

from agent_runtime.execution.requests import ContextMessage, DiscordOrigin, RequestContext
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.investigations import evidence
from agent_runtime.features.investigations.bodies import Pasted, UploadedEvidence
from agent_runtime.features.investigations.documents import Piece
from agent_runtime.policy.roles import Actor


async def gather(
    runtime: Runtime, actor: Actor, context: RequestContext | None, origin: DiscordOrigin | None
) -> list[Piece]:
    """Each has its own message's author and time. What Simdeong itself said is no evidence."""
    if context is None:
        return []
    said = [m for m in context.messages if not (m.author and m.author.kind == "agent")]
    thread = [each for each in said if each.relation == "earlier" and each.text.strip()]
    pasted = [_transcript(context.title, thread)] if thread else []
    uploads = []
    for message in said:
        stated = {"source": message.author and message.author.name, "captured_at": _time(message)}
        if message.relation != "earlier" and message.text.strip():
            pasted.append(Pasted(text=message.text).model_copy(update=stated))
        uploads += [UploadedEvidence(id=id).model_copy(update=stated) for id in message.attachments]
    return await evidence.gather(runtime, actor, pasted, uploads, origin)


def _transcript(title: str, messages: Sequence[ContextMessage]) -> Pasted:
    def block(message: ContextMessage) -> str:
        time = f"{at:%Y-%m-%d %H:%M} UTC " if (at := _time(message)) else ""
        head = time + (message.author.name if message.author else "someone")
        return "\n    ".join((f"{head}:", *message.text.splitlines()))

    return Pasted.model_construct(name=title, text="\n".join(map(block, messages)))


def _time(message: ContextMessage) -> datetime | None:
    """None unless it is a time that a document can hold."""
    at = message.at
    return at.astimezone(UTC) if at and at.tzinfo and 1971 < at.year < 9998 else None

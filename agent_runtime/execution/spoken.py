"""Makes a voice message's transcript the request of the person who spoke it."""

from collections.abc import Sequence

from sqlalchemy import Connection

from agent_runtime.attachments import store as attachments
from agent_runtime.attachments.store import Attachment
from agent_runtime.core.errors import Invalid
from agent_runtime.core.sentences import say
from agent_runtime.core.storage import Storage
from agent_runtime.execution.requests import MAX_PROMPT, RunRequest
from agent_runtime.policy.roles import Actor


def recordings(
    conn: Connection, actor: Actor, request: RunRequest, files: Sequence[Attachment]
) -> list[Attachment]:
    """Those that stand for a request without words: its own, or else the asker's that it answers.

    A voice message cannot mention the bot, so in a channel people reply to theirs with a mention.
    """
    if request.prompt.strip():
        return []
    if own := _voices(files):
        return own
    replied_to = [
        file
        for message in (request.context.messages if request.context else ())
        if message.relation == "replied_to" and message.author
        if actor.id == f"discord:{message.author.discord_user}"
        for file in message.attachments
    ]
    return _voices(attachments.owned(conn, replied_to, actor.id))


def as_prompt(storage: Storage, request: RunRequest, spoken: Sequence[Attachment]) -> RunRequest:
    if not spoken:
        return request
    prompt = "\n\n".join(storage.blob(file.sha256).read_text("utf-8") for file in spoken)
    if len(prompt) > MAX_PROMPT:
        raise Invalid(say("voice.too_many_words", most=MAX_PROMPT), code="voice_too_long")
    return request.model_copy(update={"prompt": prompt})


def _voices(files: Sequence[Attachment]) -> list[Attachment]:
    return [file for file in files if file.kind == "voice"]

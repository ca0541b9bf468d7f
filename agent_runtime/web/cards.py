"""Where in Discord people decide an approval, or answer a question."""

from sqlalchemy import Connection

from agent_runtime.conversations import store as conversations
from agent_runtime.deliveries import posted
from agent_runtime.runs.questions import Question
from approval_store import Approval


def card_url(conn: Connection, asked: Approval | Question) -> str | None:
    """The card's message; until the bot has posted that, its thread or channel.

    None if it has no card, or if the runtime has never heard which server its channel is in.
    """
    if (place := posted.place(conn, _kind(asked), asked.id)) is None:
        return None
    # The config names a project's channels, but not their server.
    guild = place.guild_id or conversations.guild_of(conn, asked.project, place.channel_id)
    message = posted.message_id(conn, _kind(asked), asked.id)
    path = (guild, place.thread_id or place.channel_id, message)
    return "https://discord.com/channels/" + "/".join(filter(None, path)) if guild else None


def is_posted(conn: Connection, asked: Approval | Question) -> bool:
    return posted.message_id(conn, _kind(asked), asked.id) is not None


def _kind(asked: Approval | Question) -> str:
    return "approval" if isinstance(asked, Approval) else "question"

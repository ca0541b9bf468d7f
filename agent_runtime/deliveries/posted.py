"""Which Discord message shows a thing."""

from sqlalchemy import Connection, select

from agent_runtime.conversations.store import Place
from agent_runtime.deliveries.discord import DISCORD
from agent_runtime.deliveries.store import deliveries


def message_id(conn: Connection, kind: str, subject: str) -> str | None:
    """The id of the message that `show` queued, once the bot has posted it."""
    query = select(deliveries.c.message_id).filter_by(slot=f"{DISCORD}:{kind}:{subject}")
    found: str | None = conn.scalar(query)
    return found


def place(conn: Connection, kind: str, subject: str) -> Place | None:
    """Where `show` has sent it, or will."""
    query = select(deliveries.c.address).filter_by(slot=f"{DISCORD}:{kind}:{subject}")
    return Place.model_validate(found) if (found := conn.scalar(query)) else None

"""Queues messages for the Discord bot."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection

from agent_runtime.conversations.store import Place
from agent_runtime.core.config import Config
from agent_runtime.deliveries import store

DISCORD = "discord"


def show(
    conn: Connection,
    place: Place | None,
    project: str,
    kind: str,
    subject: str,
    payload: Mapping[str, Any],
    delay: float = 0,
) -> None:
    """Queues one Discord message for this `kind` and `subject`. A second call edits it."""
    if place is not None:
        content: dict[str, Any] = {"kind": kind, "address": dict(place), "payload": payload}
        store.enqueue(conn, DISCORD, f"{kind}:{subject}", project=project, delay=delay, **content)


def redraw(conn: Connection, kind: str, subject: str) -> None:
    """Edits the message for this `kind` and `subject`. If there never was one, none is posted."""
    store.revise(conn, DISCORD, f"{kind}:{subject}")


def project_channel(config: Config, project: str) -> Place | None:
    channels = config.projects[project].channels if project in config.projects else ()
    return Place(channel_id=channels[0]) if channels else None

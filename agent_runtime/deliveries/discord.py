"""Which events Discord hears of, and where."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection

from agent_runtime.conversations.store import Place
from agent_runtime.core.config import Config
from agent_runtime.core.events import Event
from agent_runtime.deliveries import store
from agent_runtime.runs.run import Run

DISCORD = "discord"

# An answer that comes sooner than this needs no status message.
_STATUS_DELAY = 1.0


def show(
    conn: Connection,
    place: Place | None,
    project: str,
    kind: str,
    subject: str,
    payload: Mapping[str, Any],
    delay: float = 0,
) -> None:
    """Owes Discord one message for this `kind` and `subject`. Showing it again edits it."""
    if place is not None:
        content: dict[str, Any] = {"kind": kind, "address": dict(place), "payload": payload}
        store.owe(conn, DISCORD, f"{kind}:{subject}", project=project, delay=delay, **content)


def react(conn: Connection, config: Config, event: Event) -> None:
    ids = {"run_id": event.run_id}
    match event.type.split("."):
        case ["run", _] if event.subject.kind != "handoff":
            _show_run(conn, event.subject)
        case ["approval", _]:
            approval, run = event.subject
            # Work that came through the API is still decided where the approvers are.
            place = (run and run.place) or front_door(config, event.project)
            show(conn, place, event.project, "approval", approval.id, event.data | ids)
        case ["question", _]:
            question, run = event.subject
            show(conn, run.place, event.project, "question", question.id, event.data | ids)
        case ["conversation", "notice"]:
            show(conn, event.subject.place, event.project, "notice", event.id, event.data)


def _show_run(conn: Connection, run: Run) -> None:
    if run.place is None:
        return
    payload = {"run_id": run.id}
    at_rest = run.state == "finished" or run.parked
    if not (at_rest and store.withdraw(conn, DISCORD, f"status:{run.id}")):
        show(conn, run.place, run.project, "status", run.id, payload, _STATUS_DELAY)
    # An investigation's own cards say how each of its turns ended.
    if run.state == "finished" and run.kind != "investigate":
        show(conn, run.place, run.project, "result", run.id, payload)


def front_door(config: Config, project: str) -> Place | None:
    channels = config.projects[project].channels if project in config.projects else ()
    return Place(channel_id=channels[0]) if channels else None

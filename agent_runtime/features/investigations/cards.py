"""Queues Discord cards for each action. The bot fetches the investigation when it renders one."""

from sqlalchemy import Connection

from agent_runtime.conversations import store as conversations
from agent_runtime.core.schema import now
from agent_runtime.deliveries import discord
from agent_runtime.deliveries.payloads import Fate, InvestigationCard, InvestigationPayload
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.investigations.store import Investigation, InvestigationAdvanced


def post_investigation(conn: Connection, runtime: Runtime, event: InvestigationAdvanced) -> None:
    investigation, case = event.investigation, event.case
    entry = case.audit[-1]
    if entry.action not in ("marked", "retried"):
        _show(conn, investigation, "move", entry.number)

    # A checklist can span several messages, so its progress is on a short "tracker" card.
    asking = [
        each
        for each in case.audit
        if each.state == "awaiting_evidence"
        and each.action in ("hypothesized", "verified", "reopened", "imported")
    ]
    if asking and asking[-1] is entry:
        _show(conn, investigation, "checklist", entry.number)
        _show(conn, investigation, "tracker", entry.number)
    elif asking and entry.action in ("marked", "submitted", "escalated", "abandoned"):
        since = case.audit[asking[-1].number :]
        if all(each.action != "imported" for each in since):
            _show(conn, investigation, "tracker", asking[-1].number)


def show_batch(conn: Connection, investigation: Investigation, batch: str, fate: Fate) -> None:
    _show(conn, investigation, "batch", batch, fate)


def _show(
    conn: Connection,
    investigation: Investigation,
    card: InvestigationCard,
    about: int | str,
    fate: Fate | None = None,
) -> None:
    conversation = conversations.get(conn, investigation.conversation_id)
    # The bot catches up only with threads that were active lately.
    conversations.update(conn, conversation.id, active_at=now())
    subject = f"{investigation.id}:{card}:{about}"
    payload = InvestigationPayload(investigation_id=investigation.id, card=card, about=about)
    if fate:
        payload["fate"] = fate
    discord.show(conn, conversation.place, conversation.project, "investigation", subject, payload)

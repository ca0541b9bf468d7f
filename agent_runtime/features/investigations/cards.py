"""Queues Discord cards for each action. The bot fetches the investigation when it renders one.

Buttons stand on the newest card only, so each action also has the card before it drawn again.
"""

from sqlalchemy import Connection

from agent_runtime.conversations import store as conversations
from agent_runtime.core.schema import now
from agent_runtime.deliveries import discord
from agent_runtime.deliveries.payloads import Fate, InvestigationCard, InvestigationPayload
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.investigations import store
from agent_runtime.features.investigations.case import CLOSED
from agent_runtime.features.investigations.documents import Entry
from agent_runtime.features.investigations.store import Investigation, InvestigationAdvanced

_MINOR = ("marked", "corrected")
_ASKING = ("hypothesized", "verified", "reopened", "imported")


def post_investigation(conn: Connection, runtime: Runtime, event: InvestigationAdvanced) -> None:
    investigation, (*earlier, entry) = event.investigation, event.case.audit
    draft = store.draft(conn, investigation.id)
    if entry.action not in (*_MINOR, "retried"):
        _show(conn, investigation, "move", entry.number)
    before = next((each for each in reversed(earlier) if each.action not in _MINOR), None)
    if before and entry.action not in _MINOR and _had_buttons(before):
        _redraw(conn, investigation, "move", before.number)

    # A checklist can span several messages, so its progress is on a short "tracker" card.
    asked = [e for e in earlier if e.state == "awaiting_evidence" and e.action in _ASKING]
    if asked and (earlier[-1].state == "awaiting_evidence"):
        _redraw(conn, investigation, "tracker", asked[-1].number)
    answered_at_once = entry.action == "reopened" and draft
    if entry.state == "awaiting_evidence" and entry.action in _ASKING and not answered_at_once:
        _show(conn, investigation, "checklist", entry.number)
        _show(conn, investigation, "tracker", entry.number)

    if earlier and entry.state in CLOSED and earlier[-1].state not in CLOSED:
        for batch in dict.fromkeys(each.batch for each in draft):
            _redraw(conn, investigation, "batch", batch)  # Its Submit becomes Reopen.


def _had_buttons(entry: Entry) -> bool:
    if entry.action == "verified":
        return entry.state == "resolved"
    return entry.action not in ("submitted", "hypothesized")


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


def _redraw(
    conn: Connection, investigation: Investigation, card: InvestigationCard, about: int | str
) -> None:
    discord.redraw(conn, "investigation", f"{investigation.id}:{card}:{about}")

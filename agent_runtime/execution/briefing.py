"""What a session is told when it takes over from another."""

from sqlalchemy import Connection

from agent_runtime.conversations import store as conversations
from agent_runtime.conversations.store import Conversation
from agent_runtime.core.config import Config
from agent_runtime.policy.scopes import scope_for
from agent_runtime.runs import store as runs
from agent_runtime.runs.run import Run

DECISIONS = "## Recent decisions"

_RECENT = 12


def compose(
    conn: Connection, config: Config, conversation: Conversation, now: str, decisions: str
) -> str:
    """Invariants come from the records each time, never from a summary, so they cannot wear."""
    history = [
        f"- {run.id}: {_short(run.prompt, 80)} ({_standing(run)})"
        for run in _past(conn, conversation)
    ]
    sections = {
        "Now": now,
        "Recent decisions": decisions,
        "Invariants": "\n".join(f"- {line}" for line in invariants(conn, config, conversation)),
        "History": "\n".join(history),
    }
    written = (f"## {title}\n{text.strip() or 'None.'}" for title, text in sections.items())
    return "\n\n".join(("# You are taking over this conversation", *written))


def recap(conn: Connection, config: Config, conversation: Conversation) -> str:
    """A briefing made from the records alone, for when the old session cannot be asked."""
    told = [
        f"- Asked: {_short(run.prompt, 600)}\n  {_standing(run)}: "
        f"{_short((run.result or run.report).summary, 1200)}"
        for run in _past(conn, conversation)
    ]
    handoffs = runs.latest(conn, [conversation.id], _RECENT, kind="handoff")
    summaries = [
        run.result.summary for run in handoffs if run.result and run.result.outcome == "succeeded"
    ]
    older = [
        f"The last hand-off's summary:\n{text.replace(DECISIONS, '')}" for text in summaries[:1]
    ]
    return compose(conn, config, conversation, "\n".join(told[:1]), "\n".join(told[1:] + older))


def invariants(conn: Connection, config: Config, conversation: Conversation) -> list[str]:
    project, lines = config.projects[conversation.project], []
    if conversation.worker in project.workers:
        scope = scope_for(project, conversation.worker)
        shown = scope.model_dump_json(exclude={"neighbours"}, exclude_defaults=True)
        lines.append(f"Scope: {shown}")
    parent = conversations.get(conn, conversation.parent_id).pins if conversation.parent_id else ()
    return [*lines, *(pin.text for pin in (*parent, *conversation.pins))]


def _past(conn: Connection, conversation: Conversation) -> list[Run]:
    """Newest first."""
    parked = [run for run in runs.unfinished(conn, conversation.id) if run.parked]
    finished = runs.latest(conn, [conversation.id], _RECENT, state="finished")
    return [run for run in (*parked, *finished) if run.kind != "handoff"]


def _standing(run: Run) -> str:
    return run.result.outcome if run.result else run.state


def _short(text: str, width: int) -> str:
    flat = " ".join(text[: width * 2].split())
    return flat if len(flat) <= width else flat[:width] + "…"

"""Builds the briefing: the text that a new session gets when it replaces another."""

import asyncio
from collections.abc import Iterator, Sequence

from sqlalchemy import Connection

from agent_runtime.conversations import store as conversations
from agent_runtime.conversations.store import Conversation
from agent_runtime.core.config import Config
from agent_runtime.core.storage import Storage
from agent_runtime.execution import request_text, transcript
from agent_runtime.execution.job import Job
from agent_runtime.policy.scopes import scope_for
from agent_runtime.runs import questions
from agent_runtime.runs import store as runs
from agent_runtime.runs.questions import Question
from agent_runtime.runs.run import Run

DECISIONS = "## Recent decisions"

_RECENT = 12
_WHOLE, _START, _ROOM = 4000, 600, 24_000
"""People's words stay whole up to a Discord message's length, until a recap has used its room."""
_WITHHELD = "(The reply is left out, since it came from reading untrusted code.)"


def compose(
    conn: Connection, config: Config, conversation: Conversation, now: str, decisions: str
) -> str:
    """Invariants come from the database, never from a summary, so hand-offs cannot distort them."""
    history = [
        f"- {run.id}: {_short(run.prompt, 80)} ({_status(run)})"
        for run in _history(conn, conversation)
    ]
    sections = {
        "Now": now,
        "Recent decisions": decisions,
        "Invariants": "\n".join(f"- {line}" for line in invariants(conn, config, conversation)),
        "History": "\n".join(history),
    }
    written = (f"## {title}\n{text.strip() or 'None.'}" for title, text in sections.items())
    return "\n\n".join(("# You are taking over this conversation", *written))


def recap(conn: Connection, config: Config, storage: Storage, conversation: Conversation) -> str:
    """A briefing built from stored runs alone, for when the old session cannot write a summary."""
    entries: list[str] = []
    for run in _history(conn, conversation):
        overflowed = run.result and run.result.code == "context_overflow"
        width = _START if overflowed or sum(map(len, entries)) > _ROOM else _WHOLE
        entries.append(_entry(conn, storage, run, width))
    latest = runs.latest(conn, [conversation.part_of or conversation.id], _RECENT, kind="handoff")
    own = (run for run in latest if run.agent_conversation_id == conversation.id)
    handoffs = (run for run in own if not run.memo.untrusted)
    done = (run.result for run in handoffs if run.result and run.result.outcome == "succeeded")
    summaries = [result.summary for result in done if result.summary]
    older = [
        f"The last hand-off's summary:\n{text.replace(DECISIONS, '')}" for text in summaries[:1]
    ]
    return compose(
        conn, config, conversation, "\n".join(entries[:1]), "\n".join(entries[1:] + older)
    )


def _entry(conn: Connection, storage: Storage, run: Run, width: int) -> str:
    # A question and its options are the agent's words, as its reply is.
    asked = [] if run.memo.untrusted else questions.of_run(conn, run.id)
    added = list(_exchanges([each for each in asked if each.answered_by]))
    added += _steered(storage, run) if run.memo.steered_by else []
    lines = "".join(f"  {_short(each, width // len(added))}\n" for each in added)
    # A superseded run's result says only that. Its agent's reply is in the report.
    superseded = _status(run) == "superseded" and run.report.summary
    reply = (run.report if superseded else run.result or run.report).summary
    return (
        f"- Asked: {_short(run.prompt, width)}\n{request_text.in_brief(run)}{lines}"
        f"  {_status(run)}: {_WITHHELD if run.memo.untrusted else _short(reply, 1200)}"
    )


async def run_in_progress(job: Job, told: str) -> str:
    """What a session that takes over within a run has missed: its request, and people's words.

    A briefing tells only of earlier runs. `told` is all else that its first prompt holds.
    """
    request = request_text.for_agent(job.run)
    parts = [] if request in told else [f"The request in progress:\n{request}"]
    if (said := await said_by_people(job)) not in told:
        parts.append(said)
    return "\n\n".join(parts)


async def said_by_people(job: Job) -> str:
    """The run's questions with their answers, and all that was steered into its turns."""
    asked = await job.db.read(questions.of_run, job.run.id)
    steered = await asyncio.to_thread(_steered, job.runtime.storage, job.run)
    return "\n\n".join((*_exchanges(asked), *steered))


def _exchanges(asked: Sequence[Question]) -> Iterator[str]:
    for question in (each for each in asked if each.kind == "agent"):
        for item, answer in zip(question.items, question.for_agent(), strict=True):
            yield f"You asked: {item.text}\n{answer}"


def _steered(storage: Storage, run: Run) -> list[str]:
    return [
        f"{entry['by']} added to the request, while you worked: {entry['text']}"
        for entry in transcript.entries_of(storage.transcript(run.id), "steer")
    ]


def invariants(conn: Connection, config: Config, conversation: Conversation) -> list[str]:
    project, lines = config.projects[conversation.project], []
    if conversation.worker in project.workers:
        scope = scope_for(project, conversation.worker)
        shown = scope.model_dump_json(exclude={"neighbours"}, exclude_defaults=True)
        lines.append(f"Scope: {shown}")
    parent = conversations.get(conn, conversation.parent_id).pins if conversation.parent_id else ()
    return [*lines, *(pin.text for pin in (*parent, *conversation.pins))]


def _history(conn: Connection, conversation: Conversation) -> list[Run]:
    """The parked and recently finished runs, newest first, without hand-offs."""
    with_runs = conversation.part_of or conversation.id
    parked = [run for run in runs.unfinished(conn, with_runs) if run.parked]
    finished = runs.latest(conn, [with_runs], _RECENT, state="finished")
    found = (run for run in (*parked, *finished) if run.kind != "handoff")
    return sorted(found, key=lambda run: run.created_at, reverse=True)


def _status(run: Run) -> str:
    return run.result.outcome if run.result else run.state


def _short(text: str, width: int) -> str:
    flat = " ".join(text[: width * 2].split())
    return flat if len(flat) <= width else flat[:width] + "…"

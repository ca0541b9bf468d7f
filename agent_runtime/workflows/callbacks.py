"""Carries a finished run's result to the conversation that asked for it."""

from sqlalchemy import Connection

from agent_runtime.callbacks import receipts
from agent_runtime.callbacks.receipts import Receipt
from agent_runtime.conversations import notes
from agent_runtime.conversations import store as conversations
from agent_runtime.core.random_words import start_of
from agent_runtime.core.sentences import edited, say
from agent_runtime.execution.admission import enqueue
from agent_runtime.execution.feature import Feature
from agent_runtime.execution.runtime import Runtime
from agent_runtime.runs import parts
from agent_runtime.runs import store as runs
from agent_runtime.runs.events import RunFinished
from agent_runtime.runs.run import REPLY, Run
from agent_runtime.workflows.chat import read_only

_FACTS = {"outcome", "changed_files", "commit", "branch", "url", "violations", "proposals"}
_FACTS |= {"verdict", "findings", "artifacts"}
_SUMMARY = 8000


def describe(run: Run) -> str:
    """A result as text for an agent. The runtime's facts are kept apart from the run's summary."""
    assert run.result
    english = {"__all__": {"sentence"}}
    facts = run.result.model_dump_json(
        include=_FACTS, exclude={"violations": english, "findings": english}, exclude_defaults=True
    )
    checks = "".join(
        f"\nCheck `{each.command}`{f' of {each.worker}' if each.worker else ''}: {each.status}"
        for each in run.result.checks
    )
    return (
        f"Result of {run.id}, a {run.kind} run"
        + (f" by {', '.join(parts.workers_of(run))}" if run.worker else "")
        + ".\n"
        f"Its request: {start_of(run.prompt, 500)}\nMeasured by the runtime: {facts}{checks}\n"
        f"Its own summary: {start_of(run.result.summary, _SUMMARY)}"
    )


def deliver_callback(conn: Connection, runtime: Runtime, event: RunFinished) -> None:
    run = event.run
    if (receipt := receipts.of_run(conn, run.id)) is None:
        return
    target = conversations.get(conn, receipt.conversation_id)
    notes.leave(conn, target.id, describe(run), receipt_for=run.id)
    if not _ensure_turn(conn, runtime, receipt) and (
        target.place is None or target.place != run.place
    ):
        summary = edited(event.result.words, lambda text: start_of(text, 1500))
        outcome = say(f"outcome.{event.result.outcome}")
        fields = {"run_id": run.id, "outcome": outcome, "summary": summary}
        conversations.announce(conn, target, "callback", **fields)


def retry_callbacks(conn: Connection, runtime: Runtime, event: RunFinished) -> None:
    """Queues a turn for unread callbacks, since the run due to read them can end without one."""
    run = event.run
    # Not after a callback's own run (a chat with a parent): if it kept failing, this would loop.
    if not (run.kind == "chat" and run.parent_id):
        for note in notes.unread(conn, run.conversation_id):
            if note.receipt_for and (receipt := receipts.of_run(conn, note.receipt_for)):
                _ensure_turn(conn, runtime, receipt)


def _ensure_turn(conn: Connection, runtime: Runtime, receipt: Receipt) -> bool:
    """Ensures that a turn is queued, if the receipt asks for one. Returns whether one is."""
    run, target = runs.get(conn, receipt.run_id), conversations.get(conn, receipt.conversation_id)
    project = runtime.config.projects.get(target.project)
    assert run.result
    # A lead need not comment on a task that a person stopped or replaced. It learns of it later.
    moot = run.parent_id is not None and run.result.outcome in ("cancelled", "superseded")
    if moot or not (
        receipt.resume_required and project and target.worker in (None, *project.workers)
    ):
        return False
    ahead = runs.unfinished(conn, target.id)
    if not any(each.state == "queued" and each.step in ("chat", "code", REPLY) for each in ahead):
        leading = target.mode == "lead" and run.parent_id is not None
        plan = read_only(runtime.config, target, leading=leading)
        origin = {"parent_id": run.parent_id or run.id}
        enqueue(
            conn,
            runtime,
            run.actor,
            target,
            plan,
            say("request.callback"),
            by_runtime=True,
            **origin,
        )
    return True


FEATURE = Feature(reactions=[retry_callbacks, deliver_callback])

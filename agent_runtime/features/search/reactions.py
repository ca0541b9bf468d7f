"""Adds finished runs, decisions and pins to the search entries."""

from sqlalchemy import Connection

from agent_runtime.conversations.store import PinsChanged, Place
from agent_runtime.core.events import DomainEvent
from agent_runtime.core.projects import ProjectRenamed
from agent_runtime.core.random_words import start_of
from agent_runtime.execution.routing import title_of
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.search import index, store, wording
from agent_runtime.features.search.store import Entry, Kind
from agent_runtime.runs.approval_details import (
    CommandDetails,
    ExternalDetails,
    HostDetails,
    LandDetails,
    PlanDetails,
    details_of,
)
from agent_runtime.runs.events import ApprovalDenied, ApprovalGranted, RunFinished
from agent_runtime.runs.run import Run
from approval_store import Approval

LONGEST_PART = 24_000
"""Characters kept of a request, and of a result. Anything longer is mostly pasted logs."""


def index_run(conn: Connection, runtime: Runtime, event: RunFinished) -> None:
    run, result = event.run, event.result
    if run.kind != "handoff":
        _add(conn, runtime, event, "run", run.id, run_text(run), run.place, result.outcome)
    elif result.outcome == "succeeded":
        _add(conn, runtime, event, "summary", run.id, result.summary, run.place)


def index_decision(
    conn: Connection, runtime: Runtime, event: ApprovalGranted | ApprovalDenied
) -> None:
    approval, place = event.approval, event.run.place if event.run else None
    text = runtime.secrets.mask(_decision_text(approval, event.run))
    _add(conn, runtime, event, "decision", approval.id, text, place, approval.state)


def index_pins(conn: Connection, runtime: Runtime, event: PinsChanged) -> None:
    conversation = event.conversation
    known = {entry.id: entry for entry in store.latest(conn, [conversation.id], "pin")}
    for pin in conversation.pins:
        if known.pop(pin.id, None) is None:
            _add(conn, runtime, event, "pin", pin.id, pin.text, conversation.place)
    for removed in known.values():
        store.forget(conn, removed)


def _add(
    conn: Connection,
    runtime: Runtime,
    event: DomainEvent,
    kind: Kind,
    id: str,
    text: str,
    place: Place | None,
    outcome: str | None = None,
) -> None:
    about = event.logged.model_dump(include={"project", "conversation_id", "run_id", "at"})
    about |= {"thread_id": place.thread_id if place else None, "outcome": outcome}
    title = title_of(runtime, text.lstrip().partition("\n")[0])
    store.add(conn, Entry(id=id, kind=kind, title=title, text=text, **about))


def run_text(run: Run) -> str:
    """What a run is found by: so far, if it is unfinished."""
    found = run.result or run.report
    files = (*found.changed_files, *(each.path for each in found.artifacts))
    # A denied or stopped run's result holds the cause, so add the agent's own summary too.
    summaries = dict.fromkeys(filter(None, (run.report.summary, found.summary)))
    # The prompt of a callback's turn was written by the runtime, and is not worth indexing.
    asked = "" if run.kind == "chat" and run.parent_id else run.prompt
    commit = " ".join(filter(None, (found.commit, found.title)))
    parts = (asked, *(f"→ {each}" for each in summaries), " ".join(files), commit)
    return "\n".join(start_of(part, LONGEST_PART) for part in parts if part)


def _decision_text(approval: Approval, run: Run | None) -> str:
    request = run.prompt if run else ""
    match details_of(approval):
        case CommandDetails(command=named) | ExternalDetails(title=named):
            pass
        case LandDetails(title=title) | PlanDetails(title=title):
            named = ": ".join(filter(None, dict.fromkeys((title, request))))
        case HostDetails(hosts=hosts):
            named = ", ".join(hosts)
        case _:
            named = request
    subject = " ".join(start_of(named, 300).split())
    votes = [wording.of_vote(vote).en for vote in approval.votes]
    return "\n".join([f"{subject} ({approval.kind})", *votes])


def rebuild_index(conn: Connection, runtime: Runtime, event: ProjectRenamed) -> None:
    index.clear(conn)  # A posting's id is made from its project's name.

"""What a project remembers of its events, and the tool with which its agents look it up."""

from pydantic import BaseModel, Field
from sqlalchemy import Connection

from agent_runtime.conversations.store import PinsChanged, Place
from agent_runtime.core.events import DomainEvent
from agent_runtime.core.pages import Window
from agent_runtime.execution.feature import Feature
from agent_runtime.execution.job import Job, Tool
from agent_runtime.execution.routing import title_of
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.search import index, routes, store
from agent_runtime.features.search.query import TOOL_DESCRIPTION, in_words, search
from agent_runtime.features.search.store import Entry, Kind
from agent_runtime.runs.approval_details import (
    CommandDetails,
    ExternalDetails,
    HostDetails,
    LandDetails,
    details_of,
)
from agent_runtime.runs.events import ApprovalDenied, ApprovalGranted, RunFinished
from agent_runtime.runs.run import Run
from approval_store import Approval

LONGEST_PART = 24_000
"""Of a request, and of a result. Beyond it is mostly pasted logs."""


class Search(BaseModel):
    query: str = Field(max_length=200)
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,18}$", description="From the last answer.")


async def _search_memory(job: Job, asked: Search) -> str:
    window = Window(int(asked.cursor) if asked.cursor else None, 8)
    return in_words(await job.db.read(search, [job.run.project], asked.query, window, 1500))


def index_run(conn: Connection, runtime: Runtime, event: RunFinished) -> None:
    run, result = event.run, event.result
    if run.kind != "handoff":
        _add(conn, runtime, event, "run", run.id, _story(run), run.place, result.outcome)
    elif result.outcome == "succeeded":
        _add(conn, runtime, event, "summary", run.id, result.summary, run.place)


def index_decision(
    conn: Connection, runtime: Runtime, event: ApprovalGranted | ApprovalDenied
) -> None:
    approval, place = event.approval, event.run.place if event.run else None
    text = runtime.secrets.mask(_decision(approval, event.run))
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


def _story(run: Run) -> str:
    assert run.result
    files = (*run.result.changed_files, *(each.path for each in run.result.artifacts))
    # A run that was denied or stopped ends with the cause, in place of the agent's own words.
    said = dict.fromkeys(filter(None, (run.report.summary, run.result.summary)))
    # When the runtime resumes a session with a result, the prompt is its own, and says nothing.
    asked = "" if run.kind == "chat" and run.parent_id else run.prompt
    parts = (asked, *(f"→ {each}" for each in said), " ".join(files), run.result.commit)
    return "\n".join(part[:LONGEST_PART] for part in parts if part)


def _decision(approval: Approval, run: Run | None) -> str:
    match details_of(approval):
        case (
            CommandDetails(command=named) | LandDetails(title=named) | ExternalDetails(title=named)
        ):
            pass
        case HostDetails(hosts=hosts):
            named = ", ".join(hosts)
        case _:
            named = ""
    subject = " ".join((named or (run.prompt if run else ""))[:300].split())
    votes = [
        f"{'Approved' if vote.decision == 'approve' else 'Denied'} by {vote.voter.name}"
        + (f": {vote.reason}" if vote.reason else "")
        for vote in approval.votes
    ]
    return "\n".join([f"{subject} ({approval.kind})", *votes])


FEATURE = Feature(
    tools=[
        Tool(
            "search_memory",
            TOOL_DESCRIPTION,
            Search,
            _search_memory,
            ("lead", "chat", "code", "write"),
        )
    ],
    reactions=[index_run, index_decision, index_pins],
    loops=[lambda runtime: index.keep_up(runtime.db)],
    routers=[routes.router],
)

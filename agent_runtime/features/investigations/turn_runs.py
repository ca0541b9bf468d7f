"""An investigation's own runs: the agent's turns, and those that only hold its report."""

from typing import Any

from sqlalchemy import Connection

from agent_runtime.artifacts import published
from agent_runtime.conversations import store as conversations
from agent_runtime.conversations.store import Conversation
from agent_runtime.core.config import Config
from agent_runtime.core.sentences import Language, language_of, say
from agent_runtime.execution.admission import enqueue
from agent_runtime.execution.requests import Plan
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.investigations import report, store
from agent_runtime.features.investigations.case import CLOSED, Case
from agent_runtime.features.investigations.store import Investigation
from agent_runtime.policy.roles import Actor
from agent_runtime.runs import lifecycle
from agent_runtime.runs.results import Artifact, Report
from agent_runtime.runs.run import Options, Run
from write_agents import File


class TurnOptions(Options):
    investigation_id: str


def reads_source(config: Config, project: str) -> bool:
    """Reading takes commands, and only the sandbox keeps those from reaching a system."""
    allowed = project in config.projects and config.projects[project].investigations_read_source
    return allowed and config.sandbox != "off"


def language_in(conversation: Conversation) -> Language:
    return language_of(conversation.place.locale if conversation.place else None)


def start_turn(
    conn: Connection,
    runtime: Runtime,
    actor: Actor,
    investigation: Investigation,
    *,
    by_runtime: bool = False,
) -> None:
    run = _add_run(conn, runtime, actor, investigation, by_runtime=by_runtime)
    store.update(conn, investigation.id, run_id=run.id)


def deliver_report(
    runtime: Runtime, investigation_id: str, case: Case, conversation: Conversation
) -> list[Artifact]:
    """However an investigation ends, its report is the artifact of its last run."""
    # Not by the redactor: this runs in transactions, which must not wait for the scanner.
    masked = Case(*runtime.masked((case.audit, case.documents)))
    file = File.of("report.md", report.render(masked, language_in(conversation)).encode())
    return published.deliver(runtime.storage, investigation_id, [file])


def keep_report(
    conn: Connection, runtime: Runtime, actor: Actor, investigation: Investigation, case: Case
) -> None:
    """After people close an investigation or add to a closed one, a run holds the new report."""
    if case.state not in CLOSED:
        return
    conversation = conversations.get(conn, investigation.conversation_id)
    artifacts = deliver_report(runtime, investigation.id, case, conversation)
    made = Report(artifacts=tuple(artifacts))
    run = _add_run(conn, runtime, actor, investigation, by_runtime=True, report=made)
    what = say(f"investigation.by.{case.audit[-1].action}", name=actor.name)
    lifecycle.finish(
        conn, run, "succeeded", say("investigation.ending", what=what, next=case.next_step)
    )


def _add_run(
    conn: Connection, runtime: Runtime, actor: Actor, investigation: Investigation, **fields: Any
) -> Run:
    conversation = conversations.get(conn, investigation.conversation_id)
    options = TurnOptions(investigation_id=investigation.id)
    plan = Plan("investigate", "investigate", options=options)
    return enqueue(conn, runtime, actor, conversation, plan, investigation.title, **fields)

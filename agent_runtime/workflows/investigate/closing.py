"""However an investigation ends, its report is the artifact of its last run."""

from sqlalchemy import Connection

from agent_runtime.artifacts import shelf
from agent_runtime.conversations import store as conversations
from agent_runtime.core.storage import Storage
from agent_runtime.execution.admission import enqueue
from agent_runtime.execution.requests import Plan
from agent_runtime.execution.runtime import Runtime
from agent_runtime.investigations.case import Case
from agent_runtime.investigations.report import report
from agent_runtime.investigations.store import Investigation
from agent_runtime.policy.roles import Actor
from agent_runtime.runs import lifecycle
from agent_runtime.runs.results import Artifact, Report
from write_agents import File


def deliver_report(storage: Storage, investigation_id: str, case: Case) -> list[Artifact]:
    return shelf.deliver(storage, investigation_id, [File.of("report.md", report(case).encode())])


def without_a_verdict(
    conn: Connection, runtime: Runtime, actor: Actor, investigation: Investigation, case: Case
) -> None:
    """No turn ends it then, so a run without an agent starts and finishes with the move."""
    conversation = conversations.get(conn, investigation.conversation_id)
    plan = Plan("investigate", "investigate", options={"investigation_id": investigation.id})
    made = Report(artifacts=tuple(deliver_report(runtime.storage, investigation.id, case)))
    run = enqueue(
        conn, runtime, actor, conversation, plan, investigation.title, by_runtime=True, report=made
    )
    lifecycle.finish(conn, run, "succeeded", f"{case.state.capitalize()} by {actor.name}.")

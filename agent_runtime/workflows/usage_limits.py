"""Ways to go on after a model's usage limit: when it resets, or on the other engine."""

from sqlalchemy import Connection

from agent_runtime.conversations import store as conversations
from agent_runtime.conversations.store import Choice
from agent_runtime.core.config import EngineName
from agent_runtime.core.errors import Invalid
from agent_runtime.core.schema import now
from agent_runtime.core.sentences import say
from agent_runtime.execution.runtime import Runtime
from agent_runtime.policy.roles import Actor
from agent_runtime.runs import store as runs
from agent_runtime.runs.run import Run
from agent_runtime.workflows import actions
from agent_runtime.workflows.handoff import require_login


def resume(
    conn: Connection,
    runtime: Runtime,
    actor: Actor,
    run: Run,
    *,
    at_reset: bool,
    engine: EngineName | None,
) -> Run:
    """A run has one successor. Until that starts, a later call changes its time and engine."""
    successor = actions.resume(conn, runtime, actor, run)
    limit = run.report.usage_limit
    resets_at = limit.resets_at if limit and at_reset else None
    if at_reset and not resets_at:
        raise Invalid(say("refusal.no_reset_time"))
    require_login(runtime, Choice(engine=engine))
    if successor.state != "queued" or successor.paused:
        return successor
    if engine and engine != conversations.get(conn, run.conversation_id).choice.engine:
        # No hand-off: an engine at its limit cannot write a summary, so the new one gets a recap.
        conversations.update(conn, run.conversation_id, choice=Choice(engine=engine))
    not_before = resets_at if resets_at and resets_at > now() else None
    return runs.update(conn, successor, not_before=not_before)

"""An approver says that a suspected secret is none, and the blocked change goes on."""

from sqlalchemy import Connection

from agent_runtime.changes import suspects
from agent_runtime.changes.suspects import StoredSuspect
from agent_runtime.core import events
from agent_runtime.core.config import Config
from agent_runtime.core.errors import Conflict, Forbidden
from agent_runtime.core.schema import Record
from agent_runtime.core.sentences import say
from agent_runtime.execution.requests import Plan
from agent_runtime.execution.runtime import Runtime
from agent_runtime.policy import roles
from agent_runtime.policy.roles import Actor
from agent_runtime.runs import approvals, idempotency, votes
from agent_runtime.runs import store as runs
from agent_runtime.runs.approval_details import Waiver
from agent_runtime.runs.follow_ups import RunFollowedUp
from agent_runtime.runs.results import Report, SuspectedSecret
from agent_runtime.runs.run import Memo, Run
from agent_runtime.workflows.landing import authors
from agent_runtime.workflows.landing.rules import renewed_scope
from agent_runtime.workflows.resuming import follow


class Waived(Record):
    waiver: Waiver
    remaining: tuple[SuspectedSecret, ...]
    """The run's other suspected secrets that are not waived."""
    run: Run | None
    """Once nothing else blocks the change: the run that checks it and asks to land it."""


def require_waivable(
    conn: Connection, config: Config, actor: Actor, suspect_id: str
) -> tuple[StoredSuspect, Run]:
    found = suspects.get(conn, suspect_id)
    project = roles.require_visible(config, actor, found.project, "suspect")
    roles.require_approver(config, actor, found.project)
    blocked = runs.get(conn, found.run_id)
    if found.shown.own:
        raise Forbidden(say("refusal.own_secret"), code="own_secret")
    if found.waiver:
        raise Conflict(
            say("refusal.already_waived", name=found.waiver.by.name), code="already_waived"
        )
    if not project.self_approval:
        votes.require_second_person(conn, actor, authors.behind(conn, blocked))
    return found, blocked


def waive(
    conn: Connection, runtime: Runtime, actor: Actor, suspect_id: str, reason: str | None
) -> Waived:
    """The waiver holds for that value in that file, in the whole project."""
    found, blocked = require_waivable(conn, runtime.config, actor, suspect_id)
    project = runtime.config.projects[found.project]
    waiver = Waiver(**dict(found.shown), by=actor.person, reason=reason)
    suspects.waive(conn, waiver)
    details = waiver.model_dump(include={"path", "line", "rule", "reason"})
    approvals.record(conn, blocked, actor.person, "secret.waived", suspect_id, **details)
    events.append(conn, RunFollowedUp(blocked, "waive", suspect_id))

    remaining = suspects.not_waived(conn, blocked)
    only_secrets = all(each.rule == "secret" for each in blocked.report.violations)
    newest = runs.latest(conn, [blocked.conversation_id], 1, kind="code")[0]
    if remaining or not only_secrets or newest.id != blocked.id:
        return Waived(waiver=waiver, remaining=remaining, run=None)
    kept = blocked.memo.model_dump(include={"title", "message", "hosts"})
    plan = Plan("code", "code", renewed_scope(project, blocked), memo=Memo(**kept))
    plan.memo.begun = True
    said = Report(**blocked.report.model_dump(include={"summary", "proposals", "offers"}))
    asked = blocked.actor, blocked, plan, blocked.raw_prompt
    run = follow(conn, runtime, *asked, by_runtime=True, report=said)
    idempotency.once(conn, "waive", blocked.id, "", lambda: run.id)  # Their pages link by this.
    return Waived(waiver=waiver, remaining=(), run=run)

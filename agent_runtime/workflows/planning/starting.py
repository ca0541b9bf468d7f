"""What people do with a plan: start it, discard it, or ask for another."""

from sqlalchemy import Connection

from agent_runtime.conversations import notes
from agent_runtime.core.config import Config
from agent_runtime.core.errors import Conflict
from agent_runtime.core.schema import now
from agent_runtime.core.sentences import say
from agent_runtime.execution.job import Job
from agent_runtime.execution.requests import Plan
from agent_runtime.execution.runtime import Runtime
from agent_runtime.policy import roles
from agent_runtime.policy.roles import Actor
from agent_runtime.policy.scopes import scope_for
from agent_runtime.runs import approvals, lifecycle, plans
from agent_runtime.runs import store as runs
from agent_runtime.runs.approval_details import PlanDetails, details_of
from agent_runtime.runs.run import REPLY, Run, WantedPaths
from agent_runtime.workflows.planning import paths
from agent_runtime.workflows.resuming import follow
from approval_store import Approval, Decision

_STARTED = """\
{name} started this plan, and your change will be compared with it. Where it turns out to be \
wrong, do what the request needs, and say how you departed from the plan.
{plan}"""
_GO = "You can edit files now. Carry out the plan."


def decide(
    conn: Connection,
    runtime: Runtime,
    actor: Actor,
    approval_id: str,
    decision: Decision,
    reason: str | None,
) -> Approval:
    """One member is enough, since starting a plan grants no path and lands nothing."""
    approval = approvals.get(conn, approval_id, locking=True)
    require_open_to(runtime.config, actor, approval, discarding=decision == "deny")
    return lifecycle.count_vote(conn, actor, approval, decision, reason)


def revise(conn: Connection, runtime: Runtime, actor: Actor, approval_id: str, text: str) -> Run:
    """Does what a reply does, also where replies in the thread go to another agent."""
    approval = approvals.get(conn, approval_id, locking=True)
    require_open_to(runtime.config, actor, approval)
    assert approval.run_id
    run = runs.get(conn, approval.run_id)
    why = approvals.void_reason("changes_requested", say("plan.revised", name=actor.name))
    approvals.void(conn, run, why, actor.person)
    approvals.record(conn, run, actor.person, "approval.changes_requested", approval_id)
    step = REPLY if runs.card_before(conn, run) else "code"
    plan = Plan("code", step, scope_for(runtime.config.projects[run.project], run.worker))
    return follow(conn, runtime, actor, run, plan, text)


def require_open_to(
    config: Config, actor: Actor, approval: Approval, *, discarding: bool = False
) -> None:
    if discarding and approval.project in config.projects:
        roles.require_runner_or_approver(config, actor, approval.project)
    else:
        roles.require_runner(config, actor, approval.project)
    if approval.state == "approved":
        why = say("plan.started", name=approval.approvers[0].name)
        raise Conflict(why, code="settled", state="approved")
    if approval.state != "pending" or approval.expires_at <= now():
        state = "expired" if approval.state == "pending" else approval.state
        raise Conflict(say("plan.closed"), code="settled", state=state)


async def apply_start(job: Job) -> None:
    """If the run's plan has just been started, it may write. Paths outside are asked for next."""
    memo = job.memo
    if not (memo.planning and memo.approval):
        return
    approval = await job.db.read(approvals.get, memo.approval)
    details = details_of(approval)
    if approval.state != "approved" or not isinstance(details, PlanDetails):
        return
    starter = approval.approvers[0]
    memo.planning, memo.plan, memo.approval, memo.outline = False, approval.id, None, None
    memo.authors += (starter,)
    memo.prompt = _GO
    requested = job.scope.granting(details.extra_paths)
    asked = (each.path for each in details.paths if each.access == "approval")
    beyond = [path for path in asked if paths.judge(requested, path).access != "write"]
    if wanted := (*details.extra_paths, *beyond):
        memo.wanted = WantedPaths(paths=wanted, reason=details.title)
    job.update_report(summary="")
    # A note, so that the plan also reaches a session that replaced the one that made it.
    started = _STARTED.format(name=starter.name, plan=plans.as_text(plans.outline_of(details)))
    others = paths.for_agent([each for each in details.paths if each.access != "approval"])

    def save(conn: Connection, run: Run) -> Run:
        notes.leave(conn, run.conversation_id, f"{started}\n{others}".strip())
        return run

    job.run = await job.transact(save)

"""Asks again to land a finished run's diff, such as one that was denied or failed its checks."""

from sqlalchemy import Connection

from agent_runtime.changes import store as changes
from agent_runtime.conversations import notes
from agent_runtime.conversations import store as conversations
from agent_runtime.core.errors import Conflict
from agent_runtime.core.sentences import say
from agent_runtime.execution.endings import Ending
from agent_runtime.execution.job import Job
from agent_runtime.execution.judging import judge
from agent_runtime.execution.requests import Plan
from agent_runtime.execution.runtime import Runtime
from agent_runtime.policy import roles
from agent_runtime.policy.roles import Actor
from agent_runtime.runs import approvals, follow_ups
from agent_runtime.runs.results import Evaluation, Report
from agent_runtime.runs.run import Memo, Run
from agent_runtime.workflows.landing import authors
from agent_runtime.workflows.landing.card import ask_to_land, refusal
from agent_runtime.workflows.landing.rules import renewed_scope
from agent_runtime.workflows.options import Override
from agent_runtime.workflows.resuming import KeptOptions, follow


def request(conn: Connection, runtime: Runtime, actor: Actor, failed: Run) -> Run:
    """Queues an override of a failed evaluation. A second call returns the same run."""
    roles.require_runner(runtime.config, actor, failed.project)
    if not (failed.result and failed.result.overridable):
        raise Conflict(say("refusal.not_overridable"), code="not_overridable")

    def start() -> Run:
        run = requeue_diff(conn, runtime, actor, failed, overriding=True)
        approvals.record(conn, run, actor.person, "run.override", failed.id)
        return run

    return follow_ups.once(conn, failed, "override", start)


def reopen(conn: Connection, runtime: Runtime, actor: Actor, denied: Run) -> Run:
    """Puts a denied change up again, as it was. A second call returns the same run."""
    roles.require_runner_or_approver(runtime.config, actor, denied.project)
    if not (denied.result and (denied.result.outcome, denied.result.code) == ("denied", "land")):
        raise Conflict(say("refusal.not_denied"), code="not_denied")

    def start() -> Run:
        if follow_ups.has_moved_on(conn, denied):
            raise Conflict(say("refusal.moved_on"), code="moved_on")
        if files := conversations.get(conn, denied.conversation_id).files:
            cleared = files.model_copy(update={"denied": False})
            conversations.update(conn, denied.conversation_id, files=cleared)
        run = requeue_diff(conn, runtime, actor, denied, reopened=True)
        approvals.record(conn, run, actor.person, "run.reopen", denied.id)
        note = f"{actor.name} then put your denied change up for approval again, as it was."
        notes.leave_for_all(conn, denied.conversation_id, note)
        return run

    return follow_ups.once(conn, denied, "reopen", start)


def requeue_diff(
    conn: Connection,
    runtime: Runtime,
    actor: Actor,
    ended: Run,
    *,
    overriding: bool = False,
    reopened: bool = False,
) -> Run:
    """Queues a run that puts an ended run's diff and evaluation on a new card, with no agent."""
    scope = renewed_scope(runtime.config.projects[ended.project], ended)
    cards = [each for each in approvals.of_run(conn, ended.id) if each.kind == "land"]
    if card := max(cards, key=lambda each: each.created_at, default=None):
        revision = changes.revision_for(conn, card)
        memo = Memo(message=revision.message, authors=approvals.authors(card))
        evidence = revision.model_dump(include=set(Evaluation.model_fields))
    else:
        people = authors.behind(conn, ended)
        memo = Memo(title=ended.memo.title, message=ended.memo.message, authors=people)
        evidence = ended.report.model_dump(include=set(Evaluation.model_fields))
    memo.begun, memo.reopened = True, reopened
    memo.pushed_as, memo.hosts = ended.memo.pushed_as, ended.memo.hosts
    if not reopened:
        memo.authors += (actor.person,)
    options = Override(overrides=ended.id) if overriding else KeptOptions.of(ended)
    parent_id = ended.id if overriding else ended.parent_id
    said = ended.report.model_dump(include={"summary", "sentence", "proposals", "offers"})
    kept = {"diff": ended.diff, "report": Report(**said, **evidence), "parent_id": parent_id}
    plan = Plan("code", "override", scope, options, memo)
    # An approver need not have the right to start work.
    return follow(conn, runtime, actor, ended, plan, ended.request, by_runtime=reopened, **kept)


async def override(job: Job) -> Ending:
    assert job.diff
    judgement = await judge(job, job.scope, job.diff.base, job.diff.tree, job.memo.parts)
    return refusal(job, judgement) or await ask_to_land(job, judgement)

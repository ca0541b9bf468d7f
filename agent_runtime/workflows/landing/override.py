"""Asks again to land a finished run's diff, such as one that failed its evaluation."""

from typing import Any

from sqlalchemy import Connection

import approval_store
from agent_runtime.callbacks import receipts
from agent_runtime.conversations import store as conversations
from agent_runtime.core.config import Project
from agent_runtime.core.errors import Conflict
from agent_runtime.core.schema import now
from agent_runtime.execution.admission import enqueue
from agent_runtime.execution.endings import Ending
from agent_runtime.execution.job import Job
from agent_runtime.execution.requests import Plan
from agent_runtime.execution.run_checkout import judge
from agent_runtime.execution.runtime import Runtime
from agent_runtime.policy import roles
from agent_runtime.policy.roles import Actor
from agent_runtime.policy.scopes import Scope, scope_for
from agent_runtime.runs import idempotency
from agent_runtime.runs import store as runs
from agent_runtime.runs.results import Evaluation, Report
from agent_runtime.runs.run import Memo, Run
from agent_runtime.workflows.landing.card import ask_to_land, refusal
from agent_runtime.workflows.options import CodeOptions, Override
from approval_store import AuditEntry


def request(conn: Connection, runtime: Runtime, actor: Actor, failed: Run) -> Run:
    """Queues an override of a failed evaluation. A second call returns the same run."""
    roles.require_runner(runtime.config, actor, failed.project)
    if not (failed.result and failed.result.overridable):
        raise Conflict(
            "Only a change that failed its evaluation can be landed anyway.", code="not_overridable"
        )

    def start() -> str:
        run = requeue_diff(conn, runtime, actor, failed, Override(overrides=failed.id), failed.id)
        audit(conn, run, "run.override", failed.id)
        return run.id

    return runs.get(conn, idempotency.once(conn, "override", failed.id, "", start))


def requeue_diff(
    conn: Connection,
    runtime: Runtime,
    actor: Actor,
    ended: Run,
    options: CodeOptions,
    parent_id: str | None,
) -> Run:
    """Queues a run that puts an ended run's diff and evaluation on a new card, with no agent."""
    scope = renewed_scope(runtime.config.projects[ended.project], ended)
    memo = Memo(begun=True, title=ended.memo.title, pushed_as=ended.memo.pushed_as)
    plan = Plan("code", "override", scope, options, memo)
    fields = ended.report.model_dump(
        include={"summary", "proposals", "offers", *Evaluation.model_fields}
    )
    kept: dict[str, Any] = {"diff": ended.diff, "report": Report(**fields), "parent_id": parent_id}
    conversation = conversations.get(conn, ended.conversation_id)
    run = enqueue(conn, runtime, actor, conversation, plan, ended.raw_prompt, **kept)
    receipts.copy_to_successor(conn, ended.id, run.id)
    return run


async def override(job: Job) -> Ending:
    assert job.diff
    judgement = await judge(job, job.scope, job.diff.base, job.diff.tree)
    return refusal(job, judgement) or await ask_to_land(job, judgement.changes)


def renewed_scope(project: Project, run: Run) -> Scope:
    """The worker's scope in the current config, plus the extra paths that the run was granted."""
    return scope_for(project, run.worker).granting(run.scope.granted if run.scope else ())


def audit(conn: Connection, run: Run, action: str, subject: str) -> None:
    where = {"project": run.project, "run_id": run.id, "subject": subject}
    approval_store.record(conn, AuditEntry(at=now(), action=action, actor=run.requester, **where))

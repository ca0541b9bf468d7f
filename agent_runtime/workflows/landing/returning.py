"""What becomes of an approved change that could not land: back to its worker, or to a new card."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from sqlalchemy import Connection

from agent_runtime.changes import branches
from agent_runtime.conversations import notes
from agent_runtime.conversations import store as conversations
from agent_runtime.core.config import Project
from agent_runtime.core.errors import SimdeongError
from agent_runtime.core.schema import now
from agent_runtime.core.sentences import Sentence, joined, say
from agent_runtime.execution.endings import Finish
from agent_runtime.execution.job import Job
from agent_runtime.execution.requests import Plan
from agent_runtime.execution.runtime import Runtime
from agent_runtime.policy.roles import Actor
from agent_runtime.policy.scopes import Scope
from agent_runtime.runs import approvals, idempotency, parts
from agent_runtime.runs import store as runs
from agent_runtime.runs.results import Check, Evaluation, Usage, Violation
from agent_runtime.runs.run import LAND, Memo, Part, Run
from agent_runtime.workflows.evaluation import feedback
from agent_runtime.workflows.evaluation.evidence import as_seen_by, verdict_of
from agent_runtime.workflows.landing.override import requeue_diff
from agent_runtime.workflows.landing.rules import renewed_scope
from agent_runtime.workflows.options import Revert, Rollback, code_options
from agent_runtime.workflows.resuming import KeptOptions, follow
from agent_runtime.workspace.repository import MergeConflict

_MENDABLE = ("conflict", "checks_failed")
_NOTE = (
    "Your change was approved, but could not land. {cause}\n"
    "Your checkout now has the newer work, with your edits on top. Keep the intent of both. "
    "Call describe_change only if the earlier description no longer fits."
)


async def after_conflict(job: Job, conflict: MergeConflict) -> Finish:
    branch = await job.db.read(_branch_of, job.run, job.project)
    reason = say("guard.conflict", branch=branch)
    clashes = [Violation.of(path, reason, "conflict") for path in conflict.paths]
    job.update_report(violations=clashes, checks=(), verdict=None)
    cause = say("landing.conflict", branch=branch, paths=conflict.paths[:20])
    concerned = parts.having(job.memo.parts, conflict.paths)
    return await _hand_back(job, "conflict", cause, concerned, lambda scope: cause.en)


async def after_failed_checks(job: Job, checks: Sequence[Check]) -> Finish:
    checks = as_seen_by(parts.sole_worker(job.run), checks)
    job.update_report(checks=checks, verdict=verdict_of(checks, None))
    branch = job.project.branch
    if failing := [c.command for c in checks if c.status == "newly_failing"]:
        cause = say("landing.checks_failed", branch=branch, checks=failing)
        found = Evaluation(checks=tuple(checks))

        def for_agent(scope: Scope) -> str:
            return f"{cause}\n\n{feedback.failures(found, scope)}\n"

        concerned = feedback.concerned(job.project, job.memo.parts, found)
        return await _hand_back(job, "checks_failed", cause, concerned, for_agent)
    job.memo.keep_approval(job.run.id)
    missing = [check.command for check in checks if check.status == "not_run"]
    return Finish(
        "failed", say("landing.not_checked", branch=branch, checks=missing), "not_checked"
    )


async def _hand_back(
    job: Job,
    code: str,
    cause: Sentence,
    concerned: Sequence[Part],
    for_agent: Callable[[Scope], str],
) -> Finish:
    """`concerned` are the parts of a joint change that are to mend it. None means all of them."""
    concerned = concerned or job.memo.parts
    job.memo.addressed = tuple(each.worker for each in concerned)
    scopes = {each.conversation_id: each.scope for each in concerned}

    def start(conn: Connection, run: Run) -> str | None:
        for conversation_id, scope in (scopes or {run.conversation_id: job.scope}).items():
            notes.leave(conn, conversation_id, _NOTE.format(cause=for_agent(scope)))
        # A reply that already waits gets the note instead.
        if not runs.has_successor(conn, run):
            with suppress(SimdeongError):  # Such as a spent budget. Resume then says so.
                again = partial(_ask_worker, conn, job.runtime, run.actor, run, code)
                return idempotency.once(conn, "resume", run.id, "", lambda: again().id)
        return None

    if not _has_agent(job.run):
        return Finish("failed", joined(cause, say("landing.back.no_agent")), code)
    job.update_report(successor=await job.transact(start))
    if job.report.successor:
        job.update_report(returned_to=job.memo.addressed)
        onward = say("landing.back.to_worker", worker=job.memo.addressed or job.run.worker or "")
    else:
        onward = say("landing.back.kept")
    return Finish("failed", joined(cause, onward), code)


def resume(conn: Connection, runtime: Runtime, actor: Actor, run: Run) -> Run:
    assert run.result
    if (code := run.result.code or "") in _MENDABLE and _has_agent(run):
        return _ask_worker(conn, runtime, actor, run, code)
    if run.memo.keeps_approval and approvals.get(conn, run.memo.approval or "").expires_at > now():
        memo = run.memo.model_copy(update={"keeps_approval": False, "edited": False})
        plan = Plan("code", LAND, run.scope, KeptOptions.of(run), memo)
        report = run.report.model_copy(update={"usage": Usage()})
        return follow(conn, runtime, actor, run, plan, run.request, diff=run.diff, report=report)
    return requeue_diff(conn, runtime, actor, run)


def _branch_of(conn: Connection, run: Run, project: Project) -> str:
    branch = branches.current(conn, conversations.get(conn, run.conversation_id))
    return branch.name if branch and branch.tip else project.branch


def _has_agent(run: Run) -> bool:
    return not isinstance(code_options(run), Revert | Rollback)


def _ask_worker(conn: Connection, runtime: Runtime, actor: Actor, run: Run, code: str) -> Run:
    """It is still the same change, so it keeps its message and the paths that it was granted."""
    project = runtime.config.projects[run.project]
    memo = Memo(title=run.memo.title, message=run.memo.message, hosts=run.memo.hosts)
    memo.addressed = run.memo.addressed
    plan = Plan("code", "code", renewed_scope(project, run), memo=memo)
    prompt = say(f"request.mend.{code}", branch=_branch_of(conn, run, project))
    return follow(conn, runtime, actor, run, plan, prompt)

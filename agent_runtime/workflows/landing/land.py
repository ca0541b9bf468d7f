"""The step after a land approval: one commit of exactly the approved tree."""

from contextlib import suppress

import tenacity
from sqlalchemy import Connection

from agent_runtime.conversations import store as conversations
from agent_runtime.conversations.store import Files
from agent_runtime.core.errors import Conflict, SimdeongError, Unavailable
from agent_runtime.execution.endings import Ending, Finish
from agent_runtime.execution.feature import Step
from agent_runtime.execution.job import Job
from agent_runtime.execution.run_checkout import judge
from agent_runtime.execution.runtime import Runtime
from agent_runtime.policy.roles import Actor
from agent_runtime.runs import approvals
from agent_runtime.runs.approval_details import LandDetails
from agent_runtime.runs.run import Run
from agent_runtime.workflows.landing import stacking
from agent_runtime.workflows.landing.card import refusal
from agent_runtime.workflows.landing.override import requeue_diff
from agent_runtime.workflows.options import Revert, Rollback, code_options
from agent_runtime.workflows.resuming import ask_again
from agent_runtime.workspace import landing
from agent_runtime.workspace.git import GitError
from agent_runtime.workspace.landing import Landed, Landing
from agent_runtime.workspace.repository import MergeConflict
from approval_store import Person


class _NoLongerAllowed(Exception):
    pass


async def land(job: Job) -> Ending:
    try:
        return await _land(job)
    except SimdeongError as error:
        if not (job.report.commit and job.project.land == "pull_request"):
            raise
        return Finish(
            "failed",
            f"The commit is on {job.report.branch}, but no pull request was opened. "
            f"Resume to try again, or open one yourself.\n{error}",
            "no_pull_request",
        )


def _show_failure(state: tenacity.RetryCallState) -> None:
    assert state.outcome
    state.args[0].show(f"↻ {state.outcome.exception()}")


# Retries through an outage or a full disk. The push may have succeeded, which a retry finds out.
@tenacity.retry(
    retry=tenacity.retry_if_exception_type((Unavailable, GitError, OSError)),
    wait=tenacity.wait_exponential(0.5, max=30),
    stop=tenacity.stop_after_attempt(8),
    before_sleep=_show_failure,
    reraise=True,
)
async def _land(job: Job) -> Ending:
    approval, details = await job.approval(LandDetails)
    diff, files = job.diff, job.conversation.files
    assert diff
    assert approval.settled_at
    if approval.binding != diff.tree:
        return Finish("failed", "The approval is not for this tree, so nothing landed.")

    async def guard_again(base: str, tree: str) -> None:
        if blocked := refusal(job, await judge(job, job.scope, base, tree)):
            raise _NoLongerAllowed(blocked.summary)

    onto = None
    if files and files.base == diff.base and job.project.land != "merge":
        onto, _ = await stacking.stack_base(job, files)
    change = Landing(
        run_id=job.memo.pushed_as or job.run.id,
        base=diff.base,
        tree=diff.tree,
        title=details.title,
        body=details.summary,
        requester=", ".join(map(_credit, approvals.authors(approval))),
        approvers=[_credit(person) for person in approval.approvers],
        at=approval.settled_at,
        onto=onto,
    )
    moved = f"{job.project.branch} has moved, and"
    try:
        landed = await landing.land(job.repository, job.project, change, recheck=guard_again)
    except MergeConflict as conflict:
        return Finish(
            "failed",
            f"{moved} the change now conflicts in {', '.join(conflict.paths)}. Nothing landed. "
            "The work is kept: reply to have the conflict resolved.",
            "conflict",
        )
    except _NoLongerAllowed as why:
        return Finish("blocked", f"{moved} the change was judged again. {why}")

    job.update_report(commit=landed.commit, branch=landed.branch, url=landed.url)
    job.memo.pushed_as = change.run_id
    await _advance_files(job, landed, files.fork if files and onto else None)
    if job.project.land == "pull_request" and not landed.url:
        job.update_report(url=await landing.open_pull_request(job.repository, job.project, change))
    if job.report.verdict and await job.repository.tree_of(landed.commit) != diff.tree:
        # First, since a card shows only the start of a summary.
        caveat = (
            f"This change was checked on {diff.base[:8]}. "
            f"The checks were not run again on {landed.base[:8]}, where it landed."
        )
        return Finish("succeeded", f"{caveat}\n\n{job.report.summary}".strip())
    return Finish("succeeded")


async def _advance_files(job: Job, landed: Landed, fork: str | None) -> None:
    """Moves the conversation's files onto the commit, unless they have changed since its card."""
    assert job.diff
    after = Files(
        base=landed.commit,
        tree=await job.repository.tree_of(landed.commit),
        fork=None if job.project.land == "merge" else fork or landed.base,
    )
    with suppress(GitError):  # The change has landed, even if the disk is too full for this ref.
        await job.repository.keep(job.conversation.id, landed.commit)
    files = job.conversation.files
    if files is None or (files.tree == job.diff.tree and files.base != landed.commit):
        job.defer(lambda conn: conversations.update(conn, job.conversation.id, files=after))


def _credit(person: Person) -> str:
    return f"{person.name} ({person.id})"


def _resume(conn: Connection, runtime: Runtime, actor: Actor, run: Run) -> Run:
    """After a conflict, the agent that made the change runs again. Otherwise: a new card."""
    options = code_options(run)
    assert options is not None
    if run.result and run.result.code == "conflict" and not isinstance(options, Revert | Rollback):
        return ask_again(conn, runtime, actor, run)
    return requeue_diff(conn, runtime, actor, run, options, run.parent_id)


STEP = Step(
    "land",
    land,
    # It starts no engine, so an approved change never waits behind other people's work.
    takes_slot=False,
    cancel_refusal=lambda: Conflict(
        "This change is approved and landing. Revert it afterwards if need be.", code="landing"
    ),
    # Safe to repeat: a second attempt finds the first one's push.
    after_crash="requeue",
    resume=_resume,
    diff_is_guarded=True,
)

"""The step after a land approval: one commit of exactly the approved revision."""

from contextlib import suppress

import tenacity

from agent_runtime.changes import queue
from agent_runtime.changes.queue import Checked
from agent_runtime.conversations import store as conversations
from agent_runtime.conversations.store import Files
from agent_runtime.core.errors import ConfigError, Conflict, SimdeongError, Unavailable
from agent_runtime.core.sentences import Sentence, joined, say, together
from agent_runtime.execution.endings import Ending, Finish
from agent_runtime.execution.feature import Step
from agent_runtime.execution.job import Job
from agent_runtime.runs import parts
from agent_runtime.runs.run import LAND
from agent_runtime.workflows.evaluation.evidence import as_seen_by, verdict_of
from agent_runtime.workflows.landing import merging, pull_requests, pushing, returning
from agent_runtime.workflows.landing.approved import Approved, Refused
from agent_runtime.workspace.git import GitError
from agent_runtime.workspace.landing import Landed
from agent_runtime.workspace.repository import MergeConflict

_PASSING = (Unavailable, GitError, OSError)


async def land(job: Job) -> Ending:
    try:
        # The queue can be long, and each check and git command has a limit of its own.
        with job.clock.paused():
            return await _land(job)
    except Refused as refused:
        return refused.ending
    except MergeConflict as conflict:
        return await returning.after_conflict(job, conflict)
    except merging.ChecksFailed as failed:
        return await returning.after_failed_checks(job, failed.checks)
    except (SimdeongError, OSError) as error:
        # A wrong setting, such as a signing key, is no fault of the change either.
        unpushed_setting = isinstance(error, ConfigError) and not job.report.commit
        if passing := isinstance(error, _PASSING) or unpushed_setting:
            job.memo.keep_approval(job.run.id)
        if job.report.commit and job.project.land == "pull_request":
            pushed = say("landing.no_pull_request", branch=job.report.branch or "")
            return Finish("failed", joined(pushed, _words_of(error), by="\n"), "no_pull_request")
        if passing and isinstance(error, SimdeongError):
            stands = say("landing.approval_stands")
            return Finish("failed", joined(stands, error.message, by="\n"), error.code)
        raise


def _show_failure(state: tenacity.RetryCallState) -> None:
    assert state.outcome
    state.args[0].show(together(["↻", _words_of(state.outcome.exception())], " "))


def _words_of(error: BaseException | None) -> Sentence | str:
    return error.message if isinstance(error, SimdeongError) else str(error)


# Retries through an outage or a full disk. The push may have succeeded, which a retry finds out.
@tenacity.retry(
    retry=tenacity.retry_if_exception_type(_PASSING),
    wait=tenacity.wait_exponential(0.5, max=30),
    stop=tenacity.stop_after_attempt(8),
    before_sleep=_show_failure,
    reraise=True,
)
async def _land(job: Job) -> Ending:
    approved = await Approved.load(job, job.run.id)
    revision, branch, fork, checked = approved.revision, None, None, None
    if revision.land == "merge":
        landed, checked = await merging.merge(job, approved)
    else:
        landed, branch, fork = await pushing.push(job, approved)

    job.update_report(title=revision.title, commit=landed.commit, branch=landed.branch)
    job.memo.pushed_as = approved.landing.run_id
    caveat = await _report_evidence(job, approved, landed, checked)
    await _advance_files(job, approved, landed, fork)
    stale = await pull_requests.publish(job, approved, branch) if branch else None
    # First, since a card shows only the start of a summary.
    return Finish("succeeded", together([stale, caveat, job.report.words], "\n\n"))


async def _report_evidence(
    job: Job, approved: Approved, landed: Landed, checked: Checked | None
) -> Sentence | None:
    """Leaves no verdict in the report but one for the pushed tree. Returns what to say of that."""
    revision = approved.revision
    if checked and checked.checks:
        checks = as_seen_by(parts.sole_worker(approved.run), checked.checks)
        reviewer = revision.verdict if revision.review else None
        job.update_report(checks=checks, verdict=verdict_of(checks, reviewer))
        return say("landing.in_batch", count=checked.changes) if checked.changes > 1 else None
    if revision.verdict is None or await job.repository.tree_of(landed.commit) == revision.tree:
        return None
    job.update_report(checks=(), verdict=None)
    return say("landing.not_checked_again", checked=revision.base[:8], landed=landed.base[:8])


async def _advance_files(job: Job, approved: Approved, landed: Landed, fork: str | None) -> None:
    """Moves the conversation's files onto the commit, unless they were edited since its card."""
    revision, repository, files = approved.revision, job.repository, job.conversation.files
    to = revision.destination
    after = Files(
        base=landed.commit,
        tree=await repository.tree_of(landed.commit),
        fork=fork,
        branch=to.name if to and to.branch_id else None,
    )
    with suppress(GitError):  # The change has landed, even if the disk is too full for this ref.
        await repository.keep(job.conversation.id, landed.commit)
    if files:
        try:  # A reply to the card may have moved the files to a newer base.
            unedited = await repository.reapply(revision.base, revision.tree, files.base)
        except MergeConflict as conflict:
            unedited = conflict.tree
        if files.tree != unedited or files.base == landed.commit:
            return
    job.defer(lambda conn: conversations.update(conn, job.conversation.id, files=after))


STEP = Step(
    LAND,
    land,
    # It starts no engine, so an approved change never waits behind other people's work.
    takes_slot=False,
    withdraw=queue.withdraw,
    cancel_refusal=lambda: Conflict(say("refusal.landing"), code="landing"),
    # Safe to repeat: a second attempt finds the first one's push.
    after_crash="requeue",
    resume=returning.resume,
    diff_is_guarded=True,
)

"""The land card, and what follows a yes: one commit of exactly the approved tree."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import Connection, select

from agent_runtime.conversations import store as conversations
from agent_runtime.conversations.store import Files
from agent_runtime.core.errors import SimdeongError, Unavailable
from agent_runtime.execution.endings import AwaitApproval, Ending, Finish
from agent_runtime.execution.job import Job
from agent_runtime.execution.runtime import Feature
from agent_runtime.execution.workbench import judge
from agent_runtime.runs import approvals
from agent_runtime.runs import store as runs
from agent_runtime.runs.approval_details import LandDetails
from agent_runtime.runs.lifecycle import LAND
from agent_runtime.runs.results import Evaluation, Violation
from agent_runtime.runs.run import Run
from agent_runtime.workflows import stacking
from agent_runtime.workspace import landing
from agent_runtime.workspace.git import GitError
from agent_runtime.workspace.guard import Judgement
from agent_runtime.workspace.landing import Landed, Landing
from agent_runtime.workspace.repository import Change, MergeConflict
from approval_store import Person

_MOST_SUMMARIES = 30
_PAUSES = (0.5, 1, 2, 4, 8, 15, 30)


class _NoLongerAllowed(Exception):
    pass


async def ask_to_land(job: Job, changes: Sequence[Change]) -> AwaitApproval:
    """Offers `job.diff`. It can be the work of several runs, and the card speaks for them all."""
    assert job.diff
    this = job.run.model_copy(update={"report": job.report, "memo": job.memo, "diff": job.diff})
    behind, files = await job.db.read(_makers, this), job.conversation.files
    people = [person for run in behind for person in (run.requester, *run.memo.steered_by)]
    summaries = list(dict.fromkeys(run.report.summary for run in behind))
    report = job.report
    details = LandDetails(
        title=job.memo.title or behind[0].prompt[:200] or job.conversation.title,
        summary="\n\n".join(summaries[-_MOST_SUMMARIES:]).strip(),
        authors=tuple({person.id: person for person in people}.values()),
        files=tuple(changes),
        offers=report.offers,
        worker=job.run.worker,
        land=job.project.land,
        branch=job.project.branch,
        base=job.diff.base,
        stacked_on=files.base if files and files.fork and files.base == job.diff.base else None,
        override=report.verdict == "fail",
        **dict(Evaluation.model_validate(report)),
    )
    return AwaitApproval(details, then=LAND, binding=job.diff.tree)


def unlanded(conn: Connection, run: Run) -> list[Run]:
    """The conversation's code runs since it last landed, oldest first, and then this one."""
    seq = runs.runs.c.seq
    before = seq < select(seq).filter_by(id=run.id).scalar_subquery()
    here = {"conversation_id": run.conversation_id, "project": run.project}
    newest_first = select(runs.runs).where(before).filter_by(**here).order_by(seq.desc())
    since = []
    with conn.execute(newest_first) as rows:
        for earlier in (Run.model_validate(row) for row in rows if row.kind == "code"):
            # A push of this very change, which got no pull request, is no earlier landing.
            if earlier.report.commit and earlier.diff != run.diff:
                break
            since.append(earlier)
    return [*reversed(since), run]


def _makers(conn: Connection, run: Run) -> list[Run]:
    """The unlanded runs that changed the files, and then this one."""
    found: list[Run] = []
    for each in unlanded(conn, run)[:-1]:
        if each.report.changed_files and not (found and found[-1].diff == each.diff):
            found.append(each)
    return [*found, run]


def refusal(job: Job, judgement: Judgement) -> Finish | None:
    """Blocks a change that must land whole, unless all of it is writable."""
    refused = [Violation.model_validate(each) for each in judgement.violations] + [
        Violation(path=path, reason="It is propose-only.", owner=proposal.owner)
        for proposal in judgement.proposals
        for path in proposal.paths
    ]
    job.update_report(
        changed_files=[change.path for change in judgement.changes], violations=refused
    )
    paths = ", ".join(each.path for each in refused[:20])
    return Finish("blocked", f"The diff guard blocked this change: {paths}.") if refused else None


async def land(job: Job) -> Ending:
    try:
        return await _persistently(job)
    except SimdeongError as error:
        if not (job.report.commit and job.project.land == "pull_request"):
            raise
        return Finish(
            "failed",
            f"The commit is on {job.report.branch}, but no pull request was opened. "
            f"Resume to try again, or open one yourself.\n{error}",
            "no_pull_request",
        )


async def _persistently(job: Job) -> Ending:
    """Rides out an outage or a full disk: the push may be made, and only another try can tell."""
    for pause in _PAUSES:
        try:
            return await _land(job)
        except (Unavailable, GitError, OSError) as error:
            job.show(f"↻ {error}")
        await asyncio.sleep(pause)
    return await _land(job)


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
        onto, _ = await stacking.footing(job, files)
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
    await _go_on_from(job, landed, files.fork if files and onto else None)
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


async def _go_on_from(job: Job, landed: Landed, fork: str | None) -> None:
    """Moves the conversation's files onto the commit, unless they have changed since its card."""
    assert job.diff
    after = Files(
        base=landed.commit,
        tree=await job.repository.tree_of(landed.commit),
        fork=None if job.project.land == "merge" else fork or landed.base,
    )
    with suppress(GitError):  # It has landed, also if the disk is too full to note that.
        await job.repository.keep(job.conversation.id, landed.commit)
    files = job.conversation.files
    if files is None or (files.tree == job.diff.tree and files.base != landed.commit):
        job.defer(lambda conn: conversations.update(conn, job.conversation.id, files=after))


def _credit(person: Person) -> str:
    return f"{person.name} ({person.id})"


FEATURE = Feature(steps={LAND: land})

"""The approval that a change needs before it lands."""

from collections.abc import Sequence

from sqlalchemy import Connection

from agent_runtime.execution.endings import AwaitApproval, Finish
from agent_runtime.execution.job import Job
from agent_runtime.runs import store as runs
from agent_runtime.runs.approval_details import LandDetails
from agent_runtime.runs.results import Evaluation, Violation
from agent_runtime.runs.run import Run
from agent_runtime.workspace.guard import Judgement
from agent_runtime.workspace.repository import Change

_MOST_SUMMARIES = 30


async def ask_to_land(job: Job, changes: Sequence[Change]) -> AwaitApproval:
    """Asks to land `job.diff`. The card names the authors and summaries of all runs behind it."""
    assert job.diff
    this = job.run.model_copy(update={"report": job.report, "memo": job.memo, "diff": job.diff})
    sources, files = await job.db.read(_contributing_runs, this), job.conversation.files
    people = [person for run in sources for person in (run.requester, *run.memo.steered_by)]
    summaries = list(dict.fromkeys(run.report.summary for run in sources))
    report = job.report
    details = LandDetails(
        title=job.memo.title or sources[0].prompt[:200] or job.conversation.title,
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
    return AwaitApproval(details, then="land", binding=job.diff.tree)


def _contributing_runs(conn: Connection, run: Run) -> list[Run]:
    """The unlanded runs that changed the files, and then this one."""
    found: list[Run] = []
    for each in runs.unlanded(conn, run)[:-1]:
        if each.report.changed_files and not (found and found[-1].diff == each.diff):
            found.append(each)
    return [*found, run]


def refusal(job: Job, judgement: Judgement) -> Finish | None:
    """For a change that must land whole: a `blocked` ending, unless every path is writable."""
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

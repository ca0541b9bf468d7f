"""Warns of edits that a run left behind when it was stopped, which later runs build on."""

from sqlalchemy import Connection

from agent_runtime.core.sentences import first_few, say
from agent_runtime.execution.job import Job
from agent_runtime.runs import store as runs
from agent_runtime.runs.results import Finding
from agent_runtime.runs.run import Run

_LISTED = 10


def left_by(run: Run) -> tuple[str, ...]:
    """The run's changed files, if it ended while its agent still had work to do on them."""
    in_mid_turn = not run.memo.begun or run.memo.prompt
    return run.report.changed_files if run.result and run.memo.edited and in_mid_turn else ()


def for_agent(run: Run) -> str:
    assert run.result
    return (
        f"Your last turn ended early ({run.result.outcome}). "
        f"Its edits are kept, and may be half written: {first_few(left_by(run), _LISTED)}. "
        "Check them first. Finish or undo them, since they land with whatever you change next."
    )


async def warn_people(job: Job) -> None:
    """Adds a finding, if the change has files that the agent has not touched since such a run."""
    if not (job.diff and (stopped := await job.db.read(_stopped_runs, job.run))):
        return
    untouched: dict[str, None] = {}
    for run in stopped:
        assert run.diff
        edited = {each.path for each in await job.repository.changes(run.diff.tree, job.diff.tree)}
        untouched |= dict.fromkeys(path for path in left_by(run) if path not in edited)
    if paths := tuple(path for path in untouched if path in job.report.changed_files):
        what = say("evaluation.half_written", paths=first_few(paths, _LISTED))
        findings = (*job.report.findings, Finding.of("warning", what))
        job.update_report(findings=tuple(dict.fromkeys(findings)))


def _stopped_runs(conn: Connection, run: Run) -> list[Run]:
    """Not one whose request was sent again, as Resume does: that run has finished its work."""
    latest = {each.prompt: each for each in runs.unlanded(conn, run)}
    return [each for each in latest.values() if each.diff and left_by(each)]

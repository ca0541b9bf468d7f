"""When a code run must plan first. It is settled as the run starts, however it was requested."""

from sqlalchemy import Connection

from agent_runtime.execution.job import Job
from agent_runtime.runs import store as runs
from agent_runtime.runs.run import Run
from agent_runtime.workflows.options import NewChange, code_options


async def must_plan(job: Job) -> bool:
    memo = job.memo
    if not (memo.planning or memo.begun or memo.plan):
        memo.planning = await job.db.read(_is_due, job.run, job.worker.plan)
    return memo.planning


def _is_due(conn: Connection, run: Run, always: bool) -> bool:
    """A started plan covers its change until that lands. No reply skips one that is not started."""
    for each in requests(conn, run):
        if each.memo.plan or each.memo.planning:
            return each.memo.planning
        is_new_task = not each.memo.follow_up
        if (always and is_new_task) or NewChange.of(each).plan is False:
            break
    return always


def requests(conn: Connection, run: Run) -> list[Run]:
    """This run, and those that the worker was asked for since it last landed, newest first."""
    history = reversed(runs.unlanded(conn, run))
    return [each for each in history if isinstance(code_options(each), NewChange)]

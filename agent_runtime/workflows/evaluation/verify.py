"""The `verify_run` tool, with which the lead evaluates a finished run's change again."""

from pydantic import BaseModel, Field

from agent_runtime.core.errors import Conflict, Forbidden, NotFound, TooMany
from agent_runtime.execution.job import Job, Tool
from agent_runtime.execution.judging import judge
from agent_runtime.policy import roles
from agent_runtime.runs import store as runs
from agent_runtime.workflows.evaluation import feedback
from agent_runtime.workflows.evaluation.evidence import gather
from agent_runtime.workflows.options import is_lead

# Each call is a whole evaluation with a paid review, during which the stall timer is paused.
_MOST_CALLS = 5


class Verification(BaseModel):
    run_id: str = Field(max_length=100, description="A finished code run of this project.")


async def _verify(job: Job, asked: Verification) -> str:
    if not is_lead(job.run):
        raise Forbidden("This run only answers a question. It cannot verify another.")
    roles.require_runner(job.config, job.run.actor, job.run.project)
    for guard in job.runtime.guards:
        await job.db.read(guard, job.config, job.run.actor, job.run.project)
    found = await job.db.read(runs.find, id=asked.run_id, project=job.run.project)
    if not found:
        raise NotFound("This project has no such run.")
    (run,) = found
    if run.result is None:
        raise Conflict(f"This run is still {run.state}. Only a finished one can be verified.")
    if run.kind != "code" or run.diff is None or run.scope is None:
        raise Conflict("This run changed no code.")
    judgement = await judge(job, run.scope, run.diff.base, run.diff.tree, run.memo.parts)
    if judgement.violations:
        raise Conflict("The diff guard refuses this run's change, so it is not evaluated.")
    if not judgement.changes:
        raise Conflict("This run changed no code.")
    if job.memo.verified >= _MOST_CALLS:
        raise TooMany(f"One run may verify {_MOST_CALLS} times. Report what you have found.")
    job.memo.verified += 1
    evaluation = await gather(job, run, run.diff.model_copy(update={"tree": judgement.tree}))
    job.update_report(**dict(evaluation))
    return feedback.in_full(evaluation)


TOOL = Tool(
    "verify_run",
    "Evaluate a finished run's change again, on a clean copy: its checks, web flows and review.",
    Verification,
    _verify,
    modes=("lead",),
)

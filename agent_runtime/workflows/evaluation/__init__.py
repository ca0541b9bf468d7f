"""The evaluator: evidence about a change, gathered before anyone is asked to land it."""

from agent_runtime.execution.feature import Feature
from agent_runtime.execution.job import Job
from agent_runtime.runs.results import Evaluation
from agent_runtime.runs.run import Diff
from agent_runtime.workflows.evaluation import feedback, verify
from agent_runtime.workflows.evaluation.evidence import gather


async def evaluate(job: Job, diff: Diff) -> str | None:
    """Evaluates the diff into the job's report. If it fails, returns a prompt for the worker."""
    # A run that is stopped halfway must not show the evidence of an earlier tree.
    job.update_report(**dict(Evaluation()))
    found = await gather(job, job.run, diff)
    job.update_report(**dict(found))
    return feedback.for_worker(found, job.scope) if found.verdict == "fail" else None


FEATURE = Feature(tools=[verify.TOOL])

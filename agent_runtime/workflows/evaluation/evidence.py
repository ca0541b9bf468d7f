"""Evaluates a change: checks, web flows and a review, in that order."""

import asyncio
from collections.abc import Sequence

from agent_runtime.core.config import Worker
from agent_runtime.core.errors import ConfigError, SimdeongError
from agent_runtime.execution.job import Job
from agent_runtime.runs.results import Check, Evaluation, Finding, Verdict
from agent_runtime.runs.run import Diff, Run
from agent_runtime.workflows.evaluation import preview
from agent_runtime.workflows.evaluation.check_results import CheckResult, skipped
from agent_runtime.workflows.evaluation.checks import run_checks
from agent_runtime.workflows.evaluation.clean_checkout import CleanCheckout, clean_checkout
from agent_runtime.workflows.evaluation.explanation import explain
from agent_runtime.workflows.evaluation.review import Review, review


async def gather(job: Job, run: Run, diff: Diff) -> Evaluation:
    """Evaluates `run`'s change. `job` is charged for the work, and may belong to another run."""
    if run.scope is None or (worker := job.project.workers.get(run.worker or "")) is None:
        raise ConfigError(f"The worker {run.worker} is no longer in the config.")
    if not (worker.checks or worker.preview or job.project.review):
        return Evaluation()

    async with clean_checkout(job, worker, run.scope.cwd, diff) as clean:
        results = await _run_all(job, worker, clean)
        on_base = await _run_on_base(job, worker, run.scope.cwd, diff.base, results)
        mask = job.runtime.secrets.mask
        checks = [
            await asyncio.to_thread(
                explain, result, on_base.get(result.command), mask, worker.reports
            )
            for result in results
        ]
        findings = [
            each for result in results for each in _findings(result, on_base.get(result.command))
        ]
        if hosts := ", ".join(clean.granted_hosts):
            advice = f"Add {hosts} to `setup_hosts`, or later runs cannot install this."
            findings.append(Finding(severity="warning", message=advice))
        shots = await preview.keep_screenshots(job, results)
        opinion = None
        if job.project.review:
            shown = shots if worker.preview and worker.preview.show_reviewer else []
            images = [job.runtime.storage.blob(shot.sha256) for shot in shown]
            opinion = await review(job, run, diff, clean, checks, images)

    found = Evaluation(
        checks=tuple(checks),
        verdict=_verdict(checks, opinion),
        review=opinion.summary if opinion else None,
        findings=(*findings, *(opinion.findings if opinion else ())),
        evidence=tuple(shots),
    )
    masked: Evaluation = job.runtime.masked(found)
    job.log("evaluation", tree=diff.tree, verdict=masked.verdict)
    return masked


async def _run_all(job: Job, worker: Worker, clean: CleanCheckout) -> list[CheckResult]:
    if not (worker.checks or worker.preview):
        return []
    try:
        await clean.set_up()
    except SimdeongError as error:
        left_out = [*worker.checks, *preview.names(worker.preview)]
        failure = CheckResult(worker.setup or "", None, str(error), is_error=True)
        return [failure, *(skipped(name, "The setup failed.") for name in left_out)]
    checks = await run_checks(job, clean, worker)
    # On a shared loopback, these services would also answer the base's checks.
    await clean.stop_services()
    return checks + (await preview.walk(job, clean, worker.preview) if worker.preview else [])


async def _run_on_base(
    job: Job, worker: Worker, cwd: str, base: str, results: Sequence[CheckResult]
) -> dict[str, CheckResult]:
    """Reruns the checks on the base up to the last failed one, as each may need those before it."""
    failed = {result.command for result in results if result.failed}
    if not failed:
        return {}
    if failed.isdisjoint(preview.names(worker.preview)):
        last = max((n for n, each in enumerate(worker.checks) if each in failed), default=0)
        worker = worker.model_copy(update={"checks": worker.checks[: last + 1], "preview": None})
    job.show("Trying the same without the change")
    unchanged = Diff(base=base, tree=await job.repository.tree_of(base))
    async with clean_checkout(job, worker, cwd, unchanged) as clean:
        return {result.command: result for result in await _run_all(job, worker, clean)}


def _findings(result: CheckResult, on_base: CheckResult | None) -> list[Finding]:
    """The check's findings. A problem that the base has too is lowered to a warning."""
    old = on_base.problems if on_base else set()
    return [
        each.model_copy(update={"severity": "warning"}) if each.message in old else each
        for each in result.findings
    ]


def _verdict(checks: Sequence[Check], opinion: Review | None) -> Verdict:
    statuses = {check.status for check in checks} | ({opinion.verdict} if opinion else set())
    if statuses & {"newly_failing", "fail"}:
        return "fail"
    return "pass" if statuses <= {"passed", "pass"} else "inconclusive"

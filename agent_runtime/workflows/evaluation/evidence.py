"""Evaluates a change: checks, web flows and a review, in that order."""

import asyncio
import hashlib
import re
from collections.abc import Sequence
from contextlib import AsyncExitStack

from agent_runtime.core.config import Worker
from agent_runtime.core.errors import ConfigError, SimdeongError
from agent_runtime.core.sentences import say
from agent_runtime.environments.setup import SetupDenied
from agent_runtime.execution.job import Job
from agent_runtime.machines.checks import preview
from agent_runtime.machines.checks.check_results import CheckResult, skipped
from agent_runtime.policy.scopes import Scope, covers, scope_for
from agent_runtime.runs import parts
from agent_runtime.runs.results import Artifact, Check, Evaluation, Finding, Verdict
from agent_runtime.runs.run import Diff, Run
from agent_runtime.workflows.evaluation.copies import Copy, clean_copy
from agent_runtime.workflows.evaluation.explanation import explain
from agent_runtime.workflows.evaluation.review import Brief, NoReview, brief_for, review
from agent_runtime.workspace import updates

_NO_WORKER = Worker(write_allowlist=())


async def gather(job: Job, run: Run, diff: Diff) -> Evaluation:
    """Evaluates `run`'s change. `job` is charged for the work, and may belong to another run."""
    workers, names = job.project.workers, parts.workers_of(run)
    if run.scope is None or run.worker not in workers:
        raise ConfigError(say("run_error.worker_gone", worker=str(run.worker)))
    scopes = [each.scope for each in run.memo.parts if each.worker in workers] or [run.scope]
    others = [name for name in await dependents(job, diff) if name not in names]
    has_checks = any(commands(workers[name]) for name in names if name in workers)
    if not (has_checks or job.project.review or others):
        return Evaluation()
    theirs = await checks_of(job, others, diff)
    # A clean merge has no edits to review.
    reviewed = job.project.review and diff.tree != await job.repository.tree_of(diff.base)
    brief = await brief_for(job, run, diff) if reviewed else None
    return await examine(job, diff, scopes, brief, author=parts.sole_worker(run), earlier=theirs)


async def examine(
    job: Job,
    diff: Diff,
    scopes: Sequence[Scope],
    brief: Brief | None,
    *,
    author: str | None = None,
    earlier: Sequence[Check] = (),
) -> Evaluation:
    """Runs the checks and web flows of each scope's worker, and then the reviewer.

    `earlier` checks have run already. All checks but the `author`'s are named by their worker.
    """
    results: list[CheckResult] = []
    checks: list[Check] = []
    findings: list[Finding] = []
    shown: set[bytes | None] = set()
    clean = opinion = None
    async with AsyncExitStack() as stack:
        # Without a worker there is no check, but the reviewer still needs the files.
        for scope in scopes or [Scope()]:
            worker = job.project.workers[scope.worker] if scope.worker else _NO_WORKER
            if job.untrusted and job.config.sandbox == "off":
                refused = (skipped(name, say("untrusted.no_sandbox")) for name in commands(worker))
                own = [explain(each, None, job.runtime.secrets.mask_words) for each in refused]
            else:
                await stack.aclose()
                clean = await stack.enter_async_context(clean_copy(job, scope, diff))
                ran, own, noticed = await _compare(job, worker, scope, diff, clean)
                results, findings = results + ran, findings + noticed
                if hosts := ", ".join(clean.granted_hosts):
                    findings.append(Finding.of("warning", say("evaluation.add_hosts", hosts=hosts)))
                if worker.preview and worker.preview.show_reviewer:
                    shown.update(each.screenshot for each in ran)
            checks += (check.model_copy(update={"worker": scope.worker}) for check in own)
        checks = as_seen_by(author, [*checks, *earlier])
        shots = await _keep_screenshots(job, results)
        if brief:
            digests = {hashlib.sha256(image).hexdigest() for image in shown if image}
            images = [s.sha256 for s in shots if s.sha256 in digests]
            opinion = await review(job, brief, diff, clean, checks, images)

    found = Evaluation(
        checks=tuple(checks),
        verdict=verdict_of(checks, opinion.verdict if opinion else None),
        review=opinion.summary if opinion else None,
        review_sentence=opinion.sentence if isinstance(opinion, NoReview) else None,
        findings=(*findings, *map(Finding.model_validate, opinion.findings if opinion else ())),
        evidence=tuple(shots),
    )
    masked: Evaluation = job.runtime.masked(found)
    job.log("evaluation", tree=diff.tree, verdict=masked.verdict)
    return masked


async def dependents(job: Job, diff: Diff) -> list[str]:
    """The workers with checks whose `dependsOn` covers a path that the diff changes."""
    workers = job.project.workers.items()
    globs = {name: each.depends_on for name, each in workers if each.depends_on and commands(each)}
    changes = await job.repository.changes(diff.base, diff.tree) if globs else []
    return [
        name
        for name, entries in globs.items()
        if any(covers(entry, change.path) for entry in entries for change in changes)
    ]


def commands(worker: Worker) -> list[str]:
    """What its checks and web flows are called in an evaluation."""
    return [*worker.checks, *preview.names(worker.preview)]


async def checks_of(job: Job, workers: Sequence[str], diff: Diff) -> list[Check]:
    """Runs these workers' checks and web flows, each in its own environment."""
    found: list[Check] = []
    for name in workers:
        if commands(worker := job.project.workers[name]):
            scope = scope_for(job.project, name)
            async with clean_copy(job, scope, diff) as clean:
                _, checks, _ = await _compare(job, worker, scope, diff, clean)
            found += [check.model_copy(update={"worker": name}) for check in checks]
    return found


def as_seen_by(worker: str | None, checks: Sequence[Check]) -> list[Check]:
    """In a run's report, only the checks of other workers are named."""
    return [c.model_copy(update={"worker": None}) if c.worker == worker else c for c in checks]


async def _compare(
    job: Job, worker: Worker, scope: Scope, diff: Diff, clean: Copy
) -> tuple[list[CheckResult], list[Check], list[Finding]]:
    """Runs the worker's checks, and judges each failure against the same check on the base."""
    results = await _run_all(worker, clean)
    # What a merge breaks is new to the branch, though the provisional commit has it too.
    merge = await updates.pending(job.repository, diff.base)
    on_base = await _run_on_base(
        job, worker, scope, merge.tip if merge else diff.base, clean, results
    )
    checks, findings = [], []
    for result in results:
        before = on_base.get(result.command)
        mask = job.runtime.secrets.mask_words
        checks.append(await asyncio.to_thread(explain, result, before, mask, worker.reports))
        findings += _findings(result, before)
    return results, checks, findings


async def _run_all(worker: Worker, clean: Copy) -> list[CheckResult]:
    if not (worker.checks or worker.preview):
        return []
    try:
        await clean.set_up()
    except SimdeongError as error:
        failure = CheckResult(worker.setup or "", None, str(error), error=error.message)
        if isinstance(error, SetupDenied):
            failure = skipped(failure.command, error.message)
        return [
            failure,
            *(skipped(name, say("evaluation.setup_failed")) for name in commands(worker)),
        ]
    return await clean.run_all(worker)


async def _run_on_base(
    job: Job, worker: Worker, scope: Scope, base: str, changed: Copy, results: Sequence[CheckResult]
) -> dict[str, CheckResult]:
    """Reruns the checks on the base up to the last failed one, as each may need those before it."""
    failed = {result.command for result in results if result.failed}
    if not failed:
        return {}
    if failed.isdisjoint(preview.names(worker.preview)):
        last = max((n for n, each in enumerate(worker.checks) if each in failed), default=0)
        worker = worker.model_copy(update={"checks": worker.checks[: last + 1], "preview": None})
    job.show(say("progress.on_base"))
    unchanged = Diff(base=base, tree=await job.repository.tree_of(base))
    async with clean_copy(job, scope, unchanged, beside=changed) as clean:
        return {result.command: result for result in await _run_all(worker, clean)}


def _findings(result: CheckResult, on_base: CheckResult | None) -> list[Finding]:
    """The check's findings. A problem that the base has too is lowered to a warning."""
    old = on_base.problems if on_base else set()
    return [
        each.model_copy(update={"severity": "warning"}) if each.message in old else each
        for each in result.findings
    ]


async def _keep_screenshots(job: Job, results: Sequence[CheckResult]) -> list[Artifact]:
    """Stores the screenshots, those of failures first, since a card has room for only a few."""
    kept: list[Artifact] = []
    for result in sorted(results, key=lambda result: not result.failed):
        if image := result.screenshot:
            name = "-".join(re.findall(r"\w+", result.command)[1:])
            sha256 = await asyncio.to_thread(job.runtime.storage.put, image)
            path = f"preview/{len(kept) + 1}-{name}.png"
            kept.append(Artifact(path=path, size=len(image), sha256=sha256))
    return kept


def verdict_of(checks: Sequence[Check], reviewer: Verdict | None) -> Verdict:
    statuses = {check.status for check in checks} | ({reviewer} if reviewer else set())
    if statuses & {"newly_failing", "fail"}:
        return "fail"
    return "pass" if statuses <= {"passed", "pass"} else "inconclusive"

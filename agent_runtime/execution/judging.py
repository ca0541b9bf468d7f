"""What the diff guard says of a run's change, with its parts and unresolved conflicts."""

from collections.abc import Sequence

from agent_runtime.changes import suspects
from agent_runtime.core.sentences import say
from agent_runtime.execution.job import Job
from agent_runtime.policy.scopes import Scope
from agent_runtime.runs import parts
from agent_runtime.runs.run import Part
from agent_runtime.workspace import guard, updates
from agent_runtime.workspace.guard import Judgement, Violation


async def judge(
    job: Job, scope: Scope, base: str, tree: str, joint: Sequence[Part] = ()
) -> Judgement:
    """Each file of a `joint` change is judged against the scope of its own part."""
    limits, secrets = job.config.limits, job.runtime.secrets
    changed = tree != await job.repository.tree_of(base)
    waived = await job.db.read(suspects.waivers, job.run.project) if changed else {}
    by_path = parts.scopes_by_path(joint)
    judgement = await guard.judge(
        job.repository, base, tree, scope, limits, secrets, waived, by_path
    )
    merge = await updates.pending(job.repository, base)
    conflicts = merge.conflicts if merge else ()
    # In what would land: a resolution that is only proposed leaves the markers there.
    judgement = await without_markers(job, judgement, judgement.tree, conflicts)
    return _within_scope(judgement, [scope, *(each.scope for each in joint)], conflicts)


def _within_scope(
    judgement: Judgement, scopes: Sequence[Scope], conflicts: Sequence[str]
) -> Judgement:
    """A conflict without markers needs no edit, but to leave it is to choose one side."""
    refused = {each.path for each in judgement.violations}
    beyond = [
        Violation(path=path, sentence=say("guard.conflict_beyond_scope"), rule="conflict")
        for path in conflicts
        if path not in refused and not parts.may_write(scopes, path)
    ]
    return judgement.model_copy(update={"violations": [*judgement.violations, *beyond]})


async def without_markers(
    job: Job, judgement: Judgement, tree: str, conflicts: Sequence[str]
) -> Judgement:
    """An edit that is refused anyway has its own reason, and may well have resolved them."""
    refused = {each.path for each in judgement.violations}
    unresolved = [
        Violation(path=path, sentence=say("guard.markers"), rule="conflict")
        for path in await updates.with_markers(job.repository, tree, conflicts)
        if path not in refused
    ]
    return judgement.model_copy(update={"violations": [*judgement.violations, *unresolved]})

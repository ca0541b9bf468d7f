"""Carries a conversation's unlanded edits, or a proposal, onto the commit where a run starts."""

from agent_runtime.conversations import notes
from agent_runtime.conversations.store import Files
from agent_runtime.execution import ownership, untrusted
from agent_runtime.execution.job import Job
from agent_runtime.execution.starting import Start
from agent_runtime.policy.scopes import Scope
from agent_runtime.runs import parts
from agent_runtime.runs.run import Diff
from agent_runtime.workspace import updates
from agent_runtime.workspace.repository import MergeConflict

_MERGE_DROPPED = "The merge that was in your checkout did not land, and is gone from it."


async def files_at(job: Job, start: Start, *, merging: bool) -> Files:
    """The conversation's files, moved to `start`. Unlanded edits move if `merging`."""
    repository, files = job.repository, job.conversation.files
    if files and files.untrusted:
        return files
    if start.branch and start.branch.from_fork:
        return start.holding(await untrusted.files_of(repository, start.commit))
    if files and files.base == start.commit and not start.read_only:
        return start.holding(files)
    clean = start.holding(Files(base=start.commit, tree=await repository.tree_of(start.commit)))
    if files is None or start.read_only:
        return clean
    work = Diff(base=files.base, tree=files.tree)
    merge = await updates.pending(repository, files.base) if files.fork else None
    if merge and not await updates.pending(repository, start.commit):
        tree = await updates.without_resolutions(repository, merge, files.tree)
        work = Diff(base=files.base, tree=tree)
        if merging:
            await job.db.transact(notes.leave_once, job.conversation.id, _MERGE_DROPPED)
    if work.tree == await repository.tree_of(files.base):
        return clean
    if not merging:
        return clean if start.branch and files.branch != start.follows else files
    kept = start.holding(files).model_copy(update={"base": clean.base, "tree": clean.tree})
    moved = await _merged(job, kept, work, onto=clean.base, what="Your earlier, unlanded edits")
    return moved.model_copy(update={"denied": files.denied})


async def with_proposal(job: Job, scope: Scope, files: Files, proposal: Diff) -> Files:
    merged = await _merged(job, files, proposal, onto=files.tree, what="The proposed edits")
    before = merged.model_copy(update={"tree": files.tree})
    claimed = await ownership.claim(job.repository, before, merged.tree, scope, job.part)
    job.note_owners(claimed.files)
    return claimed.files


async def _merged(job: Job, files: Files, edits: Diff, *, onto: str, what: str) -> Files:
    conflicts = files.conflicts
    try:
        tree = await job.repository.reapply(edits.base, edits.tree, onto)
    except MergeConflict as conflict:
        tree, conflicts = conflict.tree, tuple(dict.fromkeys((*conflicts, *conflict.paths)))
        note = (
            f"{what} conflict with newer changes in: {', '.join(conflict.paths)}. "
            "Those files now hold conflict markers, or else the newer side. Resolve them first."
        )
        theirs = [each.conversation_id for each in parts.having(job.memo.parts, conflict.paths)]
        for each in theirs or [job.run.agent_conversation_id]:
            await job.db.transact(notes.leave, each, note)
    return files.model_copy(update={"tree": tree, "conflicts": conflicts, "denied": False})

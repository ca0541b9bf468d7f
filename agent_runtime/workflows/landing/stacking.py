"""Stacks a follow-up on its conversation's unmerged commit, as long as that commit is on offer.

People drop a commit by deleting its branch, or by reverting or purging it after a merge. A
follow-up stacked on that commit would push it again, without the card showing it.
"""

from contextlib import suppress

from sqlalchemy import Connection

from agent_runtime.conversations import notes
from agent_runtime.conversations import store as conversations
from agent_runtime.conversations.store import Files
from agent_runtime.core.sentences import say, together
from agent_runtime.execution.job import Job
from agent_runtime.workspace import stacks
from agent_runtime.workspace.repository import MergeConflict


async def stack_base(job: Job, files: Files) -> tuple[str | None, list[str]]:
    """Returns the commit to stack on (None for the project's branch), and the deleted branches."""
    stack = await _remaining(job, files)
    return stack.top, list(stack.deleted)


async def leave_deleted_branches(job: Job) -> None:
    """Moves the files off commits that people have dropped, and tells people and the agent."""
    if (files := job.conversation.files) is None:
        return
    stack = await _remaining(job, files)
    below, reasons = stack.top, []
    if stack.deleted:
        reasons.append(say("landing.stack.deleted", branches=stack.deleted))
    if stack.outdated:
        reasons.append(
            say("landing.stack.outdated", below=stack.outdated, branch=job.project.branch)
        )
    if not reasons:
        return
    # With no `fork`, `run_checkout` moves the files onto the head; the agent resolves conflicts.
    moved, start = files.model_copy(update={"fork": None}), job.project.branch
    if below:
        with suppress(MergeConflict):
            tree = await job.repository.reapply(files.base, files.tree, below)
            await job.repository.keep(job.conversation.id, below, tree)
            moved, start = files.model_copy(update={"base": below, "tree": tree}), below[:8]
    why = say("landing.stack.both", one=reasons[0], other=reasons[1]) if reasons[1:] else reasons[0]
    notice = say("landing.stack.left", start=start, why=why)

    def leave(conn: Connection) -> None:
        conversations.update(conn, job.conversation.id, files=moved)
        warning = "What you landed earlier may be gone. Read a file again before you rely on it."
        notes.leave(conn, job.conversation.id, f"{notice} {warning}")

    await job.db.transact(leave)
    job.conversation = job.conversation.model_copy(update={"files": moved})
    job.update_report(summary=together([job.report.words, notice], "\n\n"))


async def _remaining(job: Job, files: Files) -> stacks.Stack:
    if files.fork is None:
        return stacks.Stack()
    return await stacks.remaining(job.repository, files.fork, files.base)

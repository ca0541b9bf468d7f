"""Brings a thread's branch up to date: asked for by a request, a button or the agent's tool."""

from dataclasses import replace

from pydantic import BaseModel
from sqlalchemy import Connection

from agent_runtime.changes import branches, messages
from agent_runtime.changes.branches import Branch
from agent_runtime.conversations import notes
from agent_runtime.conversations import store as conversations
from agent_runtime.conversations.store import Files
from agent_runtime.core.errors import Conflict, Forbidden, Invalid
from agent_runtime.core.sentences import first_few, language_of, say, together
from agent_runtime.execution import named_branches, starting
from agent_runtime.execution.admission import enqueue
from agent_runtime.execution.carrying import files_at
from agent_runtime.execution.job import Job, Tool
from agent_runtime.execution.named_branches import ReadOnlyBranch
from agent_runtime.execution.requests import Plan
from agent_runtime.execution.runtime import Runtime
from agent_runtime.execution.starting import Start
from agent_runtime.policy import roles
from agent_runtime.policy.roles import Actor
from agent_runtime.policy.scopes import scope_for
from agent_runtime.runs import approvals, lifecycle, parts
from agent_runtime.runs import store as runs
from agent_runtime.runs.events import RunFinished
from agent_runtime.runs.run import Memo, Message, NamedBranch, Run, WantedPaths
from agent_runtime.workspace import trees, updates
from agent_runtime.workspace.guard import Judgement

_NAMED = 50
_MERGED = (
    "Simdeong has merged {target} into {branch} in your checkout. HEAD is that merge, and people "
    "will be asked to land it together with whatever you edit. {conflicts}"
)
_CONFLICTS = (
    "Git could not merge these files: {paths}. Resolve each, keeping the intent of both sides. In "
    "markers, `yours` is {branch} (HEAD^1) and `newer` is {target} (HEAD^2). A file without "
    "markers is binary, or one side deleted or renamed it: compare the sides with `git "
    "show`, and decide. Of a Git LFS pointer, keep one side whole."
)
_FOR_OTHERS = "Conflicts in other workers' files are theirs to resolve: leave those alone."


def request(conn: Connection, runtime: Runtime, actor: Actor, branch: Branch) -> Run:
    """Queues the update for the worker that last landed there. While one is unfinished, that."""
    project = roles.require_runner(runtime.config, actor, branch.project)
    if branch.state != "open" or branch.tip is None:
        raise Conflict(say("branch.update.not_open", branch=branch.name), code="cannot_update")
    family = conversations.family(conn, branch.conversation_id)
    named = NamedBranch(branch=branch.name, pull_request=branch.pull_request)
    prompt = say("branch.update.request", branch=branch.name, target=branch.target)
    for run in runs.unfinished_by_state(conn, family):
        if run.memo.update and run.prompt == prompt.en:
            return run
    coded = [run for run in runs.latest(conn, family, _NAMED, kind="code") if run.worker]
    if not (last := max(coded, key=lambda run: run.report.branch == branch.name, default=None)):
        raise Conflict(say("branch.update.no_worker"), code="cannot_update")
    memo = Memo(named=named, update="asked", follow_up=True)
    plan = Plan("code", "code", scope_for(project, last.worker), memo=memo)
    run = enqueue(conn, runtime, actor, conversations.get(conn, last.conversation_id), plan, prompt)
    approvals.record(conn, run, actor.person, "branch.update", branch.id)
    return run


async def start(job: Job) -> Start:
    """Where a code run's work starts, after the merge if one is asked for. A plan comes first."""
    if job.memo.update != "asked" or job.memo.planning:
        return await starting.find(job)
    job.memo.named = job.memo.named or await job.db.read(_latest_run_branch, job)
    found = await starting.find(job)
    if found.read_only:
        return found
    merge = await _merge(job, found.branch)
    if not (merge and found.branch):
        said = say("branch.update.nothing", branch=found.follows or job.project.branch)
        job.memo.update = None
        if job.memo.begun:
            job.memo.prompt = f"{said} Carry on."
        else:
            job.update_report(summary=together([job.report.words, said], "\n\n"))
        return found
    found = replace(found, commit=merge.commit)
    await _move_files(job, found, merge)
    return found


def _latest_run_branch(conn: Connection, job: Job) -> NamedBranch | None:
    """A thread with a branch for each run stays on the newest from here on."""
    rows = branches.find(conn, conversation_id=branches.thread_of(job.conversation))
    rows = [row for row in rows if not row.apart_for]
    if not rows or branches.current(conn, job.conversation):
        return None
    is_open = rows[-1].state == "open" and rows[-1].tip and not rows[-1].left_at
    return NamedBranch(branch=rows[-1].name) if is_open else None


async def _merge(job: Job, branch: Branch | None) -> updates.Merge | None:
    if not (branch and branch.tip):
        return None
    if not (target := await job.repository.tip_of(branch.target)):
        raise Conflict(say("branch.unknown", branch=branch.target), code="cannot_update")
    if await job.repository.git.contains(branch.tip, target):
        return None
    return await updates.begin(job.repository, branch.tip, target)


async def _move_files(job: Job, onto: Start, merge: updates.Merge) -> None:
    assert onto.branch
    names = {"branch": onto.branch.name, "target": onto.branch.target}
    wanted = _beyond_scope(job, merge, **names)
    files = (await files_at(job, onto, merging=True)).model_copy(update={"denied": False})
    await job.repository.keep(job.conversation.id, files.base, files.tree)
    homes = {each.worker: each.conversation_id for each in job.memo.parts}

    def save(conn: Connection, run: Run) -> None:
        lifecycle.supersede_card(conn, run)
        conversations.update(conn, job.conversation.id, files=files)
        for worker, home in (homes or {job.run.worker or "": job.conversation.id}).items():
            notes.leave(conn, home, _note_for(job, worker, merge, files, **names))

    memo = job.memo
    memo.update, memo.edited, memo.wanted = "begun", True, wanted
    memo.prompt = "Carry on." if memo.begun else None
    await job.transact(save)
    job.conversation = job.conversation.model_copy(update={"files": files})


def _note_for(job: Job, worker: str, merge: updates.Merge, files: Files, **names: str) -> str:
    """A conflict is for the file's owner, or the first that may write it, or else who was asked."""

    def resolver(path: str) -> str | None:
        able = (*parts.writers_of(job.memo.parts, path), job.run.worker)
        return files.owners.get(trees.printable(path), able[0])

    own = [trees.printable(path) for path in merge.conflicts if resolver(path) == worker]
    told = [_CONFLICTS.format(paths=first_few(own, _NAMED), **names)] if own else []
    if len(own) < len(merge.conflicts):
        told.append(_FOR_OTHERS)
    return _MERGED.format(conflicts=" ".join(told) or "Nothing conflicted.", **names)


def _beyond_scope(job: Job, merge: updates.Merge, branch: str, target: str) -> WantedPaths | None:
    """People are asked at once for the conflicts that the worker may not touch."""
    asked = job.memo.wanted
    scopes = (job.scope, *(each.scope for each in job.memo.parts))
    if not (paths := [path for path in merge.conflicts if not parts.may_write(scopes, path)]):
        return asked
    try:
        granted = job.scope.granting(paths)
        never = [path for path in paths if not granted.may_write(path) or "*" in path]
    except Invalid:
        never = paths
    if never:
        by_hand = say("branch.update.by_hand", paths=first_few(never, 10), target=target)
        raise Conflict(by_hand, code="cannot_update")
    why = say("branch.update.beyond_scope", branch=branch, target=target)
    reason = why.text(language_of(job.run.place.locale if job.run.place else None))
    return WantedPaths(
        paths=tuple(dict.fromkeys((*(asked.paths if asked else ()), *paths))), reason=reason
    )


async def ask_for_conflicts(job: Job, base: str) -> None:
    """The merge may be an earlier run's, or redone on a newer tip, without this run being asked."""
    merge = await updates.pending(job.repository, base)
    if merge and (branch := await job.db.read(branches.current, job.conversation)):
        job.memo.wanted = _beyond_scope(job, merge, branch.name, branch.target)
        if job.memo.wanted:
            job.memo.update = job.memo.update or "begun"  # So that a refusal drops the merge.


async def needs_no_turn(job: Job, found: Start) -> bool:
    """Whether only the update was asked for, and git has left nothing to resolve."""
    asked = job.run.prompt_sentence
    if not (asked and asked.code == "branch.update.request"):
        return False
    merge = await updates.pending(job.repository, found.commit)
    files = job.conversation.files
    return not (merge and (merge.conflicts or (files and files.conflicts)))


async def describe(job: Job, base: str, judgement: Judgement) -> None:
    """A merge with nothing but resolutions needs no words from the agent."""
    merge, files = await updates.pending(job.repository, base), job.conversation.files
    if job.memo.message or not (merge and files):
        return
    if all(change.path in merge.conflicts for change in judgement.changes):
        branch = await job.db.read(branches.current, job.conversation)
        title = f"Merge {branch.target if branch else job.project.branch} into {files.branch}"
        job.memo.message = await messages.scrubbed(job.runtime.secrets, Message(title=title[:120]))


def drop_refused_merge(conn: Connection, runtime: Runtime, event: RunFinished) -> None:
    """Or its markers would block all later work in the conversation."""
    run = event.run
    if run.memo.update == "begun" and event.result.outcome in ("denied", "expired", "cancelled"):
        files = conversations.get(conn, run.conversation_id).files
        if files and (run.memo.wanted or not run.report.changed_files):
            refused = files.model_copy(update={"denied": True})
            conversations.update(conn, run.conversation_id, files=refused)


class NoArguments(BaseModel):
    pass


async def _update_branch(job: Job, asked: NoArguments) -> str:
    if job.run.kind != "code" or job.memo.planning:
        raise Forbidden("This run only reads.")
    branch = await job.db.read(branches.current, job.conversation)
    if branch and (refusal := named_branches.why_read_only(job.project, branch)):
        raise ReadOnlyBranch(refusal)
    if job.memo.update_tool_used:
        raise Forbidden("This run has asked for that already.")
    job.memo.update, job.memo.update_tool_used = "asked", True
    return "End your turn now. Simdeong merges, and then tells you of any conflicts."


TOOL = Tool(
    "update_branch",
    "Bring this thread's branch or pull request up to date, by merging its target into it. Use it "
    "when people ask to update, sync or rebase the branch, or to resolve its merge conflicts.",
    NoArguments,
    _update_branch,
    modes=("chat", "code"),
)

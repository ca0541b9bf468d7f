"""Going back: rollback restores a conversation's files, and revert undoes a landed commit."""

import re
from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import Connection

from agent_runtime.changes import branches, messages
from agent_runtime.conversations import notes, snapshots
from agent_runtime.conversations import store as conversations
from agent_runtime.conversations.snapshots import Snapshot
from agent_runtime.conversations.store import Files
from agent_runtime.core.errors import Conflict, NotFound
from agent_runtime.core.random_words import start_of
from agent_runtime.core.sentences import Sentence, edited, joined, say, together
from agent_runtime.execution import starting
from agent_runtime.execution.admission import enqueue
from agent_runtime.execution.endings import Ending, Finish
from agent_runtime.execution.job import Job
from agent_runtime.execution.judging import judge
from agent_runtime.execution.named_branches import ReadOnlyBranch
from agent_runtime.execution.requests import Plan
from agent_runtime.execution.run_checkout import run_checkout
from agent_runtime.execution.runtime import Runtime
from agent_runtime.execution.starting import Start
from agent_runtime.policy import roles
from agent_runtime.policy.roles import Actor
from agent_runtime.policy.scopes import Scope
from agent_runtime.runs import approvals, parts
from agent_runtime.runs import store as runs
from agent_runtime.runs.events import RunFinished
from agent_runtime.runs.run import Diff, Memo, Run
from agent_runtime.workflows import scope_changes
from agent_runtime.workflows.evaluation import evaluate
from agent_runtime.workflows.joint import turns
from agent_runtime.workflows.landing import authors
from agent_runtime.workflows.landing.card import ask_to_land, refusal
from agent_runtime.workflows.landing.rules import renewed_scope
from agent_runtime.workflows.options import Revert, Rollback, code_options
from agent_runtime.workspace import stacks, updates
from agent_runtime.workspace.guard import Judgement
from agent_runtime.workspace.repository import MergeConflict, Repository


def request_rollback(conn: Connection, runtime: Runtime, actor: Actor, snapshot: Snapshot) -> Run:
    source = runs.get(conn, snapshot.run_id)
    project = roles.require_runner(runtime.config, actor, source.project)
    memo = Memo(begun=True, edited=True, authors=authors.behind(conn, source))
    memo.parts = parts.renewed(project, source.memo.parts)
    plan = Plan(
        "code", "rollback", renewed_scope(project, source), Rollback(restores=snapshot.id), memo
    )
    prompt = say("request.rollback", request=_subject(source))
    conversation = conversations.get(conn, snapshot.conversation_id)
    run = enqueue(conn, runtime, actor, conversation, plan, prompt)
    approvals.record(conn, run, actor.person, "run.rollback", snapshot.id)
    return run


async def rollback(job: Job) -> Ending:
    snapshot = await job.db.read(snapshots.get, Rollback.of(job.run).restores)
    try:
        files, conflict = await _rebased_snapshot(job, snapshot), None
    except MergeConflict as error:
        files, conflict = snapshot.files, error
    await job.repository.keep(job.conversation.id, files.base, files.tree)
    if job.conversation.parts or job.memo.parts:
        files = files.model_copy(update={"owners": await job.db.read(_owners_at, snapshot)})

    def restore(conn: Connection) -> None:
        conversations.update(conn, job.conversation.id, files=files)
        note = (
            f"{job.run.requester.name} asked for this, and it is done: {job.run.prompt}\n"
            "Your later edits are gone. Read a file again before you rely on it."
        )
        notes.leave_for_all(conn, job.conversation.id, note)

    await job.db.transact(restore)
    job.conversation = job.conversation.model_copy(update={"files": files})
    await turns.arrange(job)
    if conflict:
        restored = say("undo.restored.conflict", conflict=conflict.message)
        return Finish("succeeded", restored, "restored_conflict")

    async with run_checkout(job, job.scope, writable=False) as workdir:
        await workdir.snapshot()
        judgement = await workdir.judge()
        if judgement.violations:
            return await scope_changes.block(workdir, judgement)
        job.diff = workdir.diff_of(judgement)
        await scope_changes.split_off_proposals(workdir, judgement)
    if not judgement.changes:
        turns.drop_owed(job)
        return Finish("succeeded", say("undo.restored.nothing"))
    source = await job.db.read(runs.get, snapshot.run_id)
    job.memo.title = None
    job.memo.message = source.memo.message if source.diff == job.diff else None
    job.update_report(summary=say("undo.restored.after", request=_subject(source)))
    return await _evaluate_and_ask(job, judgement)


def _owners_at(conn: Connection, snapshot: Snapshot) -> dict[str, str]:
    """Whose the snapshot's files are, and those of later commits, which going back undoes."""
    since = runs.finished_since(conn, snapshot.conversation_id, snapshot.created_at)
    landed = (part for run in since if run.report.commit for part in run.memo.parts)
    return {path: part.worker for part in landed for path in part.paths} | snapshot.files.owners


async def _rebased_snapshot(job: Job, snapshot: Snapshot) -> Files:
    """The snapshot's edits where work starts, minus what this conversation has landed since."""
    repository, start = job.repository, await starting.find(job)
    if start.read_only:
        raise ReadOnlyBranch(start.read_only)
    await repository.tree_of(snapshot.tree)  # Raises if it is no longer kept.
    merge = await updates.pending(repository, snapshot.base)
    if start.branch and start.branch.tip:
        start = replace(start, commit=start.branch.tip)
    else:
        start = Start(await repository.head())
        rows = await job.db.read(
            branches.find, conversation_id=branches.thread_of(job.conversation)
        )
        if not (merge or any(row.left_at and row.left_at > snapshot.created_at for row in rows)):
            stack = await starting.stacked(job, snapshot.files, start.commit)
            start = stack if stack.commit == snapshot.base else start
    if start.commit == (merge.tip if merge else snapshot.base):
        return start.holding(snapshot.files)
    tree, edits = start.commit, snapshot.tree
    if merge:
        edits = await updates.without_resolutions(repository, merge, edits)
    for run in reversed(
        await job.db.read(runs.finished_since, job.conversation.id, snapshot.created_at)
    ):
        if run.report.commit and not await _is_merge(repository, run.report.commit):
            tree = await _without(repository, run.report.commit, tree)
    tree = await repository.reapply(snapshot.base, edits, tree)
    return start.holding(Files(base=start.commit, tree=tree))


def find_change(conn: Connection, projects: list[str], name: str) -> Run:
    """The run that landed a change, by its id or by the start of the commit's hash."""
    if re.fullmatch("[0-9a-fA-F]{7,64}", name):
        found = runs.with_commit(conn, projects, name.lower())
    else:
        found = runs.with_commit(conn, projects, "", id=name)
    if not found:
        raise NotFound(say("refusal.revert.unknown"))
    if len({run.result.commit for run in found if run.result}) > 1:
        raise Conflict(say("refusal.revert.ambiguous", start=name), code="ambiguous_commit")
    return found[-1]


async def request_revert(runtime: Runtime, actor: Actor, landed: Run) -> Run:
    """Queues a revert. While one is unfinished, asking again returns that run."""
    project = roles.require_runner(runtime.config, actor, landed.project)
    if not (landed.result and (commit := landed.result.commit)):
        raise Conflict(say("refusal.revert.not_landed"), code="not_landed")
    repository = runtime.repositories[landed.project]
    scope = renewed_scope(project, landed)
    joint = parts.renewed(project, landed.memo.parts)
    scopes = [scope, *(each.scope for each in joint)]
    options, tip = await _what_to_revert(runtime, landed, commit, scopes)
    commit = options.squash or commit
    diff = await _revert_diff(repository, landed, commit, tip)
    subject = await repository.git.text("log", "-1", "--format=%s", commit)
    message = await messages.scrubbed(runtime.secrets, messages.of_revert(subject, commit))
    title, memo = message.title, Memo(message=message, edited=True)
    plan = Plan("code", "revert", scope, options, memo)
    undone = [each.path for each in await repository.changes(diff.base, diff.tree)]

    def start(conn: Connection) -> Run:
        for earlier in runs.find(conn, parent_id=landed.id):
            if isinstance(code_options(earlier), Revert) and earlier.result is None:
                return earlier
        # The revert gets a child conversation, so that it and the thread's other work do not touch
        # each other's files and cards.
        source = conversations.get(conn, landed.conversation_id)
        own = {"parent_id": source.parent_id or source.id, "mode": "code", "worker": landed.worker}
        shared = {"project": source.project, "title": title, "place": source.place}
        child = conversations.create(conn, actor.person, **own, **shared)
        memo.parts = tuple(parts.for_undoing(joint, undone, child.id))
        prompt = say("request.revert", title=title, hash=commit)
        run = enqueue(conn, runtime, actor, child, plan, prompt, diff=diff, parent_id=landed.id)
        approvals.record(conn, run, actor.person, "run.revert", landed.id)
        return run

    return await runtime.db.transact(start)


async def revert(job: Job) -> Ending:
    assert job.diff
    options = Revert.of(job.run)
    landed = await job.db.read(runs.get, options.reverts)
    await job.repository.keep(job.conversation.id, job.diff.base, job.diff.tree)
    if options.squash:
        what = say("branch.revert.squash", hash=options.squash, branch=landed.report.branch or "")
    else:
        what = say("undo.reverts", hash=landed.report.commit or "")
    job.update_report(summary=what)
    judgement = await judge(job, job.scope, job.diff.base, job.diff.tree, job.memo.parts)
    return refusal(job, judgement) or await _evaluate_and_ask(job, judgement)


async def _what_to_revert(
    runtime: Runtime, landed: Run, commit: str, scopes: Sequence[Scope]
) -> tuple[Revert, str | None]:
    """Also returns the tip of the thread's branch, if the commit is to be undone there."""
    repository = runtime.repositories[landed.project]
    if await _is_merge(repository, commit):
        raise Conflict(say("branch.revert.merge", commit=commit[:8]), code="revert_conflict")
    thread = branches.thread_of(await runtime.db.read(conversations.get, landed.conversation_id))
    rows = await runtime.db.read(branches.find, conversation_id=thread, name=landed.report.branch)
    await repository.head()
    for row in rows[-1:] if not await repository.in_history(commit) else ():
        tip, kept = await repository.tip_of(row.name), row.current or row.left_at
        if (
            kept
            and row.ours
            and (squash := await stacks.squashed_as(repository, tip or row.tip or commit))
        ):
            changes = await repository.changes(f"{squash}^", squash)
            if all(parts.may_write(scopes, each.path) for each in changes):
                return Revert(reverts=landed.id, squash=squash), None
        elif tip and row.current and row.state == "open":
            return Revert(reverts=landed.id, on_branch=True), tip
    return Revert(reverts=landed.id), None


async def _is_merge(repository: Repository, commit: str) -> bool:
    return not (await repository.git.attempt("rev-parse", "--verify", f"{commit}^2")).status


async def _revert_diff(repository: Repository, landed: Run, commit: str, tip: str | None) -> Diff:
    """The diff that undoes the commit. It goes by content, so it survives a squash or rebase."""
    head = tip or await repository.head()
    branch = str(landed.report.branch) if tip else repository.branch
    reached = bool(tip) or await repository.in_history(commit)
    try:
        tree = await _without(repository, commit, head)
    except MergeConflict as conflict:
        clash = say(
            "refusal.revert.conflict", commit=commit[:8], branch=branch, paths=conflict.paths[:10]
        )
        caveat = None if reached else say("refusal.revert.maybe_not_reached", branch=branch)
        advice = say("refusal.revert.ask_a_worker")
        raise Conflict(joined(clash, caveat, advice), code="revert_conflict") from None
    if tree != await repository.tree_of(head):
        return Diff(base=head, tree=tree)
    if reached:
        raise Conflict(
            say("refusal.revert.already_undone", commit=commit[:8], branch=branch),
            code="already_reverted",
        )
    url = landed.report.url
    instead = (
        say("refusal.revert.close", url=url)
        if url
        else say("refusal.revert.delete_branch", branch=str(landed.report.branch))
    )
    raise Conflict(
        say("refusal.revert.not_on_branch", commit=commit[:8], branch=branch, instead=instead),
        code="not_on_branch",
    )


async def _without(repository: Repository, commit: str, tree: str) -> str:
    return await repository.reapply(commit, f"{commit}^", tree)


async def _evaluate_and_ask(job: Job, judgement: Judgement) -> Ending:
    """Evaluates the change and asks to land it. With no agent to fix it, a failure is final."""
    assert job.diff
    job.update_report(changed_files=[change.path for change in judgement.changes])
    if await evaluate(job, job.diff):
        summary = together([job.report.words, say("undo.failed")], " ")
        return Finish("failed", summary, "evaluation_failed")
    return await ask_to_land(job, judgement)


def _subject(run: Run) -> Sentence | str:
    return edited(
        run.prompt_sentence or run.prompt, lambda text: " ".join(start_of(text, 200).split())
    )


def tell_agent_of_revert(conn: Connection, runtime: Runtime, event: RunFinished) -> None:
    run = event.run
    if run.report.commit and isinstance(options := code_options(run), Revert):
        landed = runs.get(conn, options.reverts)
        note = f"People reverted your commit {landed.report.commit}, with {run.report.commit}."
        notes.leave_for_all(conn, landed.conversation_id, note)

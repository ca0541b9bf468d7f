"""A conversation's checkout while a run has it: brought up to date, mounted and snapshotted."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

import structlog
from sqlalchemy import Connection

from agent_runtime.changes import branches
from agent_runtime.conversations import notes, snapshots
from agent_runtime.conversations import store as conversations
from agent_runtime.conversations.snapshots import Cause
from agent_runtime.conversations.store import Files
from agent_runtime.core.causes import cause_of_output
from agent_runtime.core.config.machines import LOCAL
from agent_runtime.core.errors import Invalid, SimdeongError
from agent_runtime.core.schema import new_id
from agent_runtime.core.sentences import joined, say, together
from agent_runtime.environments.setup import SetupFailed
from agent_runtime.execution import ownership, placing, starting, untrusted
from agent_runtime.execution.carrying import files_at, with_proposal
from agent_runtime.execution.environment import JobListener
from agent_runtime.execution.job import Job
from agent_runtime.execution.judging import judge, without_markers
from agent_runtime.execution.named_branches import ReadOnlyBranch
from agent_runtime.execution.runtime import Runtime
from agent_runtime.execution.starting import Start
from agent_runtime.machines.lease import Lease
from agent_runtime.machines.protocol import MachineLost, Opened
from agent_runtime.policy.scopes import Scope
from agent_runtime.runs import lifecycle, parts
from agent_runtime.runs import store as runs
from agent_runtime.runs.run import Diff, Run
from agent_runtime.workspace.guard import Judgement, Violation
from agent_runtime.workspace.repository import Repository

log = structlog.get_logger()

_OTHERS_FILE = "part"
"""The rule against altering a file that belongs to another part of a joint change."""

_RECENT_RUNS = 20


class RunCheckout:
    opened: Opened

    def __init__(
        self, job: Job, lease: Lease, key: str, scope: Scope, files: Files, writable: bool
    ) -> None:
        self.job, self.lease, self.key, self.scope, self.writable = job, lease, key, scope, writable
        self.at_start = self.files = files
        self.undone: dict[str, str] = {}
        """Other parts' files that the last turn altered, each with its owner."""
        self.made_by_setup: tuple[str, ...] = ()
        """What an agent could take for part of its change, since git does not ignore it."""

    async def show(self) -> None:
        """Puts `files` into the checkout."""
        job, files, scope = self.job, self.files, self.scope
        tree = await ownership.visible_tree(job.repository, files, scope)
        target = placing.target(job, self.key, scope.worker, files.base, tree, scope)
        self.opened = await self.lease.machine.open(target)

    async def install_ahead(self, *, build: bool) -> None:
        """Readies it before any run asks. Nobody hears of a `setup`."""
        if self.writable:
            self.made_by_setup = await self.lease.machine.install(self.key, None, build=build)
        self.lease.machine.assume_unchanged(self.key)

    async def capture(self) -> str:
        """The tree of the files as they are now. Nothing is saved."""
        return await self.lease.machine.snapshot(self.key)

    async def is_unchanged(self) -> bool:
        """Whether the turns since the last snapshot have left nothing to save."""
        if same := await self.capture() == self.files.tree:
            self.job.unsaved_turn = self.job.memo.unsent_edits = False
        return same

    async def snapshot(self, cause: Cause = "turn") -> None:
        job, tree = self.job, self.files.tree
        if job.has_acted:
            tree = await self.capture()
        else:  # The agent ran no tool, so nothing changed, and git need not scan every file.
            self.lease.machine.assume_unchanged(self.key)
        job.unsaved_turn &= cause == "interrupted"
        claimed = await ownership.claim(job.repository, self.files, tree, self.scope, job.part)
        tree, self.undone = claimed.files.tree, claimed.undone
        if changed := tree != self.files.tree:
            await job.repository.keep(job.conversation.id, self.files.base, tree)
            self.files = claimed.files.model_copy(update={"denied": False})
            job.note_owners(self.files)
            job.memo.edited = True
            job.defer(partial(lifecycle.supersede_card, newer=job.run))
        job.diff, job.memo.unsent_edits = Diff(base=self.files.base, tree=tree), False
        job.defer(_saving_snapshot(job.run, cause, self.files))
        if cause == "interrupted":
            job.update_report(
                changed_files=await changed_paths(job.runtime, job.repository, job.diff)
            )
        if changed:
            await job.save()
        if self.undone and cause == "turn":
            await self.show()

    async def judge(self) -> Judgement:
        """Has the diff guard compare the last snapshot with the scope."""
        job, files = self.job, self.files
        judgement = await judge(job, self.scope, files.base, files.tree, job.memo.parts)
        undone = [
            Violation(path=path, sentence=say("joint.others_file", owner=owner), rule=_OTHERS_FILE)
            for path, owner in self.undone.items()
        ]
        judgement = judgement.model_copy(update={"violations": [*undone, *judgement.violations]})
        return await without_markers(job, judgement, files.tree, files.conflicts)

    def violations_of(self, worker: str, judgement: Judgement) -> list[Violation]:
        """Those that this worker must put right."""
        return [each for each in judgement.violations if self._blamed_for(each) == worker]

    def _blamed_for(self, violation: Violation) -> str | None:
        path, here = violation.path, self.scope.worker
        if violation.rule == _OTHERS_FILE:
            return here
        # A merge's conflict is nobody's change until it is resolved.
        able = parts.writers_of(self.job.memo.parts, path) if violation.rule == "conflict" else []
        return self.files.owners.get(path) or next(iter(able), here)

    def diff_of(self, judgement: Judgement) -> Diff:
        """The part of the change that the diff guard allows to land."""
        return Diff(base=self.files.base, tree=judgement.tree)

    async def continue_from(self, tree: str) -> None:
        """Makes the next run start from this tree. Edits that it omits stay in the snapshots."""
        if tree != self.files.tree:
            job, cut = self.job, self.files.model_copy(update={"tree": tree})
            self.files = await ownership.pruned(job.repository, cut)
            job.note_owners(self.files)
            await job.repository.keep(job.conversation.id, tree)
            files = self.files
            job.defer(lambda conn: conversations.update(conn, job.conversation.id, files=files))


@asynccontextmanager
async def run_checkout(
    job: Job,
    scope: Scope,
    *,
    writable: bool,
    proposal: Diff | None = None,
    start: Start | None = None,
    files: Files | None = None,
) -> AsyncIterator[RunCheckout]:
    """Opens the conversation's checkout. A `writable` one is snapshotted if the step raises.

    `files` are those that another worker has just left. They stay on their base.
    """
    files = files or await _starting_files(job, start or await starting.find(job), writable)
    if proposal:
        files = await with_proposal(job, scope, files, proposal)
    await _admit(job, scope, files)
    async with placing.on_own_machine(job, scope.worker) as lease:
        workdir = RunCheckout(job, lease, job.run.agent_conversation_id, scope, files, writable)
        await workdir.show()
        await _leave_warning(workdir)
        if warning := workdir.opened.warning:
            job.show(warning)
            job.log("notice", text=warning)
        if not writable:
            lease.machine.assume_unchanged(workdir.key)
            yield workdir
            return
        await _install(workdir)
        # Saved when the engine accepts its prompt, so that crash recovery snapshots this checkout.
        job.memo.files = files
        try:
            yield workdir
        except BaseException:
            try:
                await workdir.snapshot("interrupted")
                job.memo.note_proposal_applied()
            except (SimdeongError, OSError, MachineLost) as error:
                log.warning("no last snapshot", cause=str(error))
            raise
        finally:
            job.memo.files = None


async def _starting_files(job: Job, start: Start, writable: bool) -> Files:
    if writable and start.read_only:
        raise ReadOnlyBranch(start.read_only)
    if writable and start.dropped and start.dropped.en not in job.report.summary:
        note = f"{start.dropped} {starting.MAY_BE_GONE}"
        for each in await job.db.read(conversations.with_parts, job.conversation.id):
            await job.db.transact(notes.leave_once, each, note)
        job.update_report(summary=together([job.report.words, start.dropped], "\n\n"))
    return await files_at(job, start, merging=writable)


async def checkout_ahead(job: Job, lease: Lease, scope: Scope, head: str) -> RunCheckout:
    """Opens the checkout before a run. Unlanded edits stay on their base, and nothing is saved."""
    files, branch = job.conversation.files, await job.db.read(branches.current, job.conversation)
    if branch and branch.tip:
        start = await starting.on_branch(job, branch, head)
        if start.read_only:
            raise ReadOnlyBranch(start.read_only)
        files = await files_at(job, start, merging=False)
    elif not (files and files.fork):  # Only the remote knows what is left of a stack.
        files = await files_at(job, Start(head), merging=False)
    await _admit(job, scope, files)
    own = job.conversation
    workdir = RunCheckout(job, lease, own.id, scope, files, own.mode == "code")
    await workdir.show()
    await _leave_warning(workdir)
    await workdir.install_ahead(build=False)
    return workdir


async def _admit(job: Job, scope: Scope, files: Files) -> None:
    """Makes these the job's files, unless it cannot work on them."""
    if files.untrusted:
        untrusted.require_sandbox(job.config)
        job.memo.untrusted = True
    if scope.cwd != "." and not await job.repository.is_folder(files.base, scope.cwd):
        raise Invalid(
            say(
                "run_error.cwd_missing",
                worker=str(scope.worker),
                cwd=scope.cwd,
                branch=job.project.branch,
            )
        )
    job.conversation = job.conversation.model_copy(update={"files": files})


async def _leave_warning(workdir: RunCheckout) -> None:
    if workdir.opened.fresh and (warning := workdir.opened.warning):
        await workdir.job.db.transact(notes.leave_once, workdir.key, str(warning))


async def _install(workdir: RunCheckout) -> None:
    """Installs dependencies. If that fails, the agent still runs when it may be able to fix it."""
    job, files = workdir.job, workdir.files
    install = partial(workdir.lease.machine.install, workdir.key, JobListener(job))
    try:
        workdir.made_by_setup = await install()
    except SetupFailed as failure:
        cause = joined(failure.what, cause_of_output(failure.output), by="\n")
        clean = await job.repository.tree_of(files.base)
        if files.tree == clean and not await job.db.read(_setup_failed_before, job.conversation.id):
            raise SetupFailed(joined(cause, say("run_error.setup.what_next"), by="\n\n")) from None
        edits = "" if files.tree == clean else " with your unlanded edits"
        note = f"Dependencies could not be installed{edits}. {cause}"
        await job.db.transact(notes.leave, job.run.agent_conversation_id, note)
        if edits:
            with suppress(SetupFailed):
                workdir.made_by_setup = await install(as_for=clean)


def _setup_failed_before(conn: Connection, conversation_id: str) -> bool:
    """Whether `setup` failed in a recent run. Asking again then means "go on without it"."""
    ended = runs.latest(conn, [conversation_id], _RECENT_RUNS, state="finished", kind="code")
    return any(run.result and run.result.code == SetupFailed.code for run in ended)


async def changed_paths(runtime: Runtime, repository: Repository, diff: Diff) -> tuple[str, ...]:
    changes = await repository.changes(diff.base, diff.tree)
    return tuple(change.path for change in changes[: runtime.config.limits.change_files])


async def snapshot_after_crash(runtime: Runtime, repository: Repository, run: Run) -> None:
    """Snapshots the checkout of a run that was interrupted by a crash of the runtime.

    Only on the runtime's own host: another machine's lease ended with the crash.
    """
    if run.memo.files is None or run.machine not in (None, LOCAL):
        return
    try:
        if checkout := await runtime.host.checkouts.reopen(repository, run.agent_conversation_id):
            seen, scope = await checkout.snapshot(), checkout.state.scope
            files = (await ownership.claim(repository, run.memo.files, seen, scope, run.part)).files
            await repository.keep(run.conversation_id, files.base, files.tree)
            memo = run.memo.model_copy()
            memo.note_proposal_applied()
            if files != run.memo.files:
                memo.edited = True
                await runtime.db.transact(lifecycle.supersede_card, run)
            await runtime.db.transact(_saving_snapshot(run, "interrupted", files))
            diff = Diff(base=files.base, tree=files.tree)
            found = {"changed_files": await changed_paths(runtime, repository, diff)}
            report = run.report.model_copy(update=found)
            await runtime.db.transact(runs.update, run, diff=diff, report=report, memo=memo)
    except (SimdeongError, OSError) as error:
        log.warning("no last snapshot", run_id=run.id, cause=str(error))


def _saving_snapshot(run: Run, cause: Cause, files: Files) -> Callable[[Connection], None]:
    snapshot_id = new_id("snp")

    def save(conn: Connection) -> None:
        snapshots.add(conn, snapshot_id, run.conversation_id, run.id, cause, files)
        conversations.update(conn, run.conversation_id, files=files)

    return save

"""Where a job works: its conversation's machine for turns, and any free one for checks."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, nullcontext
from functools import partial

from sqlalchemy import Connection

from agent_runtime.conversations import notes, sessions
from agent_runtime.conversations import store as conversations
from agent_runtime.core.config.machines import LOCAL
from agent_runtime.core.sentences import Sentence, say, together
from agent_runtime.execution.endings import Ending, Finish, Pause
from agent_runtime.execution.job import Job
from agent_runtime.machines.lease import Lease
from agent_runtime.machines.protocol import MachineLost, Target
from agent_runtime.policy.scopes import Scope
from agent_runtime.policy.untrusted import Restricted
from agent_runtime.runs.run import LAND, Memo, Run

_MOST_LOSSES = 3
"""A check that brings its machine down must not get every machine in turn."""
EDITS_LOST = (
    "Your last turn lost its link to Simdeong, and its edits with it. The files are as they were "
    "before that turn, whatever else you are told. Read a file again before you rely on it."
)
MOVED = (
    "This conversation has moved to another machine, with the files of its last snapshot. What git "
    "ignores, such as build output or packages that you installed, stayed behind."
)


@asynccontextmanager
async def on_own_machine(job: Job, worker: str | None = None) -> AsyncIterator[Lease]:
    """The machine that has the conversation's checkout and session, or else their new one."""
    own, pooled = job.run.agent_conversation_id, job.config.machines is not None
    home = await job.db.read(_home, own) if pooled else job.conversation.machine
    async with _lease(job, worker, home) as lease:
        if lease.name != home and (pooled or home):
            moved = say("machine.moved", old=home, new=lease.name) if home else None
            await job.db.transact(_move, job, own, lease.name, moved)
            if moved:  # Only Discord shows a thread's notices.
                job.show(together(["🖥️", moved], " "))
                job.log("notice", text=moved)
        job.memo.machine, job.lease = lease.name, lease
        try:
            yield lease
        finally:
            job.lease = None


@asynccontextmanager
async def on_free_machine(job: Job, worker: str | None = None) -> AsyncIterator[Lease]:
    async with (
        job.lease.resting() if job.lease else nullcontext(),
        _lease(job, worker, None) as lease,
    ):
        job.memo.machine = job.memo.machine or lease.name
        if job.config.machines:
            job.log("notice", text=say("machine.checks_on", name=lease.name))
        yield lease


def target(job: Job, key: str, worker: str | None, base: str, tree: str, scope: Scope) -> Target:
    found = job.project.workers.get(worker or "")
    configured = found.configured if isinstance(found, Restricted) else found
    return Target(job.run.project, key, base, tree, scope, configured, job.untrusted)


def after_loss(job: Job, lost: MachineLost) -> Ending:
    """A turn may have done what cannot be repeated, so only people can ask for it again."""
    job.log("notice", text=say("machine.lost", name=lost.name))
    job.memo.machines_lost += 1
    if job.memo.unsent_edits:
        return _without_edits(lost.name)
    if job.unsaved_turn:
        return Finish("crashed", say("machine.lost_in_turn", name=lost.name), "machine_lost")
    if job.memo.machines_lost >= _MOST_LOSSES:
        said = say("machine.lost_again", name=lost.name, count=job.memo.machines_lost)
        job.memo.machines_lost = 0  # Resume starts the count anew.
        if job.run.step == LAND:
            job.memo.keep_approval(job.run.id)
        return Finish("crashed", said, "machine_lost")
    job.show(together(["🖥️", say("machine.lost_repeats", name=lost.name)], " "))
    return Pause(in_turn=False)


def unless_edits_lost(ending: Ending, memo: Memo) -> Ending:
    """After a pause, no turn that has ended is sent again. Without its edits, it is not done."""
    if isinstance(ending, Pause) and not ending.in_turn and memo.unsent_edits:
        return _without_edits(str(memo.machine))
    return ending


def _without_edits(machine: str) -> Finish:
    return Finish("crashed", say("machine.lost_edits", name=machine), "machine_lost")


def tell_of_lost_edits(conn: Connection, run: Run) -> None:
    """For a run that ends, however it does. Its agent's session may remember having made them."""
    if run.memo.unsent_edits:
        notes.leave_once(conn, run.agent_conversation_id, EDITS_LOST)


def _lease(job: Job, worker: str | None, home: str | None) -> AbstractAsyncContextManager[Lease]:
    def labels() -> frozenset[str]:
        found = job.project.workers.get(worker or "")
        return frozenset(found.runs_on if found else ())

    held = job.lease.name if job.lease else None
    return job.runtime.machines.lease(labels, home, partial(_waiting, job), held)


@contextmanager
def _waiting(job: Job) -> Iterator[Callable[[Sentence], None]]:
    """The wait counts against no limit, and a stop of the runtime need not sit it out."""
    said: Sentence | None = None

    def explain(why: Sentence) -> None:
        nonlocal said
        if why != said:
            job.open_waits += said is None
            said = why
            job.show(together(["⏳", why], " "))
            job.log("notice", text=why)

    try:
        with job.clock.paused():
            yield explain
    finally:
        job.open_waits -= said is not None


def _home(conn: Connection, conversation_id: str) -> str | None:
    """A session from before the pool is on the runtime's own host."""
    if known := conversations.get(conn, conversation_id).machine:
        return known
    return LOCAL if _has_session(conn, conversation_id) else None


def _has_session(conn: Connection, conversation_id: str) -> bool:
    session = sessions.live(conn, conversation_id)
    return bool(session and session.thread)


def _move(conn: Connection, job: Job, conversation: str, new: str, moved: Sentence | None) -> None:
    conversations.update(conn, conversation, machine=new)
    if moved is None:
        return
    told: Sentence | str = moved
    if _has_session(conn, conversation):
        notes.leave_once(conn, conversation, MOVED)
        told = together([moved, say("machine.left_behind")], " ")
    conversations.announce(conn, job.conversation, "machine", text=told)

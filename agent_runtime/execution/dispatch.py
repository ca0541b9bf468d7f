"""Takes runs from the queue, executes their steps, and makes sure that each ends exactly once."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial

import structlog
import tenacity
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from agent_runtime.artifacts import shown
from agent_runtime.conversations import store as conversations
from agent_runtime.conversations.store import Conversation
from agent_runtime.core.errors import SimdeongError, Unavailable
from agent_runtime.core.sentences import say
from agent_runtime.core.signals import notify
from agent_runtime.engines.protocol import EngineCrashed
from agent_runtime.execution import continuing, outbox, placing, run_checkout
from agent_runtime.execution.endings import AwaitApproval, Ending, Finish, Pause
from agent_runtime.execution.feature import Feature, Step
from agent_runtime.execution.job import Job, disk_failure
from agent_runtime.execution.runtime import Runtime
from agent_runtime.machines.protocol import MachineLost
from agent_runtime.runs import claiming, lifecycle, questions
from agent_runtime.runs import store as runs
from agent_runtime.runs.run import Run
from agent_runtime.runs.slots import Slots

log = structlog.get_logger()

_STOPPED = Finish("crashed", say("ending.runtime_stopped"), "runtime_stopped")
_UNSAVED = Finish("failed", say("ending.unsaved"), "internal")
# Both count from the moment at which steps are due to be paused.
_PUSH_SECONDS = 15
_GIVE_UP_SECONDS = 25


class Dispatcher:
    def __init__(self, runtime: Runtime, features: Sequence[Feature]) -> None:
        self._runtime = runtime
        self._steps = {step.name: step for each in features for step in each.steps}
        self._tools = [tool for each in features for tool in each.tools]
        self._tasks: dict[asyncio.Task[None], Job] = {}
        self._held_back: set[str] = set()
        """Where no run starts for now: conversations whose last ending may not have been saved,
        and projects that a reload is changing."""
        self._slots = Slots()

    async def serve(self) -> None:
        """Starts runs. Each is claimed in the commit that queued it or ended the run before it."""
        runtime = self._runtime
        await self.recover()
        with runtime.db.before_commit(runs.QUEUE, self._claim) as claims:
            await runtime.db.transact(notify, runs.QUEUE)
            while True:
                for run, conversation in await claims.next():
                    runtime.jobs[run.id] = job = Job(runtime, run, conversation, self._tools)
                    task = asyncio.create_task(self._run_job(job))
                    self._tasks[task] = job
                    task.add_done_callback(self._tasks.pop)

    async def recover(self) -> None:
        """Ends, pauses or requeues the runs that a crash left marked as held, with no job."""
        runtime = self._runtime
        # Read in a write transaction, to come after any claim that is still being committed.
        for run in await runtime.db.transact(runs.find, held=True):
            if run.id not in runtime.jobs:
                if repository := runtime.repositories.get(run.project):
                    await run_checkout.snapshot_after_crash(runtime, repository, run)
                try:
                    await outbox.collect_after_crash(runtime, run)
                    await runtime.db.transact(_recover_run, runtime, run.id)
                except Unavailable:
                    raise
                except Exception:  # One run must not keep all the others from starting.
                    log.exception("run not recovered", run_id=run.id)

    async def drain(self, seconds: float) -> None:
        """Starts no more runs, gives those in progress this long to finish, and pauses the rest."""
        self._runtime.stopping = True
        await self._pause(lambda run: True, seconds)

    @asynccontextmanager
    async def holding(
        self, projects: Collection[str], affected: Callable[[Run], bool]
    ) -> AsyncIterator[None]:
        """Pauses the affected runs of these projects. None of theirs starts during the block."""
        self._held_back.update(projects)
        try:
            await self._pause(lambda run: run.project in projects and affected(run), 0)
            yield
        finally:
            self._held_back.difference_update(projects)
            await _retry_write(partial(self._runtime.db.transact, notify, runs.QUEUE))

    async def _pause(self, affected: Callable[[Run], bool], seconds: float) -> None:
        # So that a claim that is being committed gets its job first. No fault may hinder a stop.
        with suppress(Unavailable, DBAPIError):
            await self._runtime.db.transact(notify, runs.QUEUE)
        deadline = time.monotonic() + seconds
        while jobs := {task: job for task, job in self._tasks.items() if affected(job.run)}:
            late = time.monotonic() - deadline
            for task, job in jobs.items():
                if job.open_waits or late >= (0 if job.can_pause else _PUSH_SECONDS):
                    job.pause()
                if late >= _GIVE_UP_SECONDS and self._runtime.stopping:
                    task.cancel()  # The next start finds it held, as after a crash.
            await asyncio.wait(jobs, timeout=0.1)

    def _claim(self, conn: Connection) -> list[tuple[Run, Conversation]]:
        runtime, skip = self._runtime, self._held_back.copy()
        if runtime.stopping:
            return []
        slotless = runtime.slotless_steps
        claimed = claiming.claim(
            conn,
            runtime.config,
            self._slots,
            runtime.machines.capacity,
            slotless=slotless,
            skip=skip,
        )
        return [(run, conversations.get(conn, run.conversation_id)) for run in claimed]

    async def _run_job(self, job: Job) -> None:
        structlog.contextvars.bind_contextvars(run_id=job.run.id)
        try:
            ending = placing.unless_edits_lost(await execute(job, self._steps), job.memo)
            await outbox.collect(job)
            await job.scrub()
            if isinstance(ending, AwaitApproval):
                others = (each.conversation_id for each in job.memo.parts)
                await asyncio.gather(
                    *map(job.runtime.machines.evict, {job.conversation.id, *others})
                )
            try:
                await self._commit(job, _masked(job.runtime, ending))
            except Exception:
                log.exception("result not saved")
                await self._commit(job, ending := _UNSAVED)
            outcome = _outcome(ending)
            log.info("step ended", project=job.run.project, step=job.run.step, outcome=outcome)
        finally:
            if job.runtime.jobs.get(job.run.id) is job:
                del job.runtime.jobs[job.run.id]

    async def _commit(self, job: Job, ending: Ending) -> None:
        conversation_id = job.conversation.id

        async def save() -> None:
            try:
                await job.transact(partial(_save_ending, job, ending))
            except Unavailable:
                self._held_back.add(conversation_id)
                raise

        await _retry_write(save)
        if conversation_id in self._held_back:
            self._held_back.remove(conversation_id)
            await _retry_write(partial(job.db.transact, notify, runs.QUEUE))


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(Unavailable), wait=tenacity.wait_exponential(0.1, max=5)
)
async def _retry_write(write: Callable[[], Awaitable[None]]) -> None:
    """Retries for ever, so that a database outage or a full disk only delays a result."""
    try:
        await write()
    except Unavailable as error:
        log.warning("result not saved yet", cause=str(error))
        raise


async def execute(job: Job, steps: Mapping[str, Step]) -> Ending:
    """Runs the job's step, and turns any error into an ending."""
    progress = asyncio.create_task(job.publish_progress())
    try:
        with job.clock.running():
            if job.aborted:
                return job.aborted
            if (step := steps.get(job.run.step)) is None:
                return Finish("failed", say("ending.no_step", step=job.run.step), "internal")
            job.work = asyncio.ensure_future(_work(job, step))
            return await job.work
    except asyncio.CancelledError:
        if job.aborted is None:
            raise
        return job.aborted
    except MachineLost as lost:
        return job.aborted or placing.after_loss(job, lost)
    except EngineCrashed as error:
        return job.aborted or Finish("crashed", error.message, error.code)
    except SimdeongError as error:
        return job.aborted or Finish("failed", error.message, error.code)
    except OSError as error:
        log.exception("step failed")
        return job.aborted or disk_failure(error)
    except Exception as error:
        log.exception("step failed")
        fault = say("ending.internal", error=type(error).__name__)
        return job.aborted or Finish("failed", fault, "internal")
    finally:
        progress.cancel()


async def _work(job: Job, step: Step) -> Ending:
    await job.runtime.warm_ups.released(job.conversation.id)
    await continuing.take_up(job)
    return await step.execute(job)


def _outcome(ending: Ending) -> str:
    if isinstance(ending, AwaitApproval):
        return f"asks for {ending.details.kind}"
    return ending.outcome if isinstance(ending, Finish) else "paused"


def _masked(runtime: Runtime, ending: Ending) -> Ending:
    if isinstance(ending, Pause):
        return ending
    if isinstance(ending, Finish):
        return replace(ending, summary=runtime.masked(ending.summary))
    return ending if ending.binding else replace(ending, details=runtime.masked(ending.details))


def _save_ending(job: Job, ending: Ending, conn: Connection, run: Run) -> None:
    if not run.held:
        return  # An earlier attempt did commit, but its acknowledgement was lost.
    if isinstance(ending, AwaitApproval) and isinstance(job.aborted, Finish):
        ending = job.aborted
    if isinstance(ending, Pause):
        lifecycle.pause(conn, run, in_turn=ending.in_turn)
    elif isinstance(ending, Finish):
        placing.tell_of_lost_edits(conn, run)
        job.runtime.end_run(conn, run, ending)
    elif runs.has_successor(conn, run):
        lifecycle.supersede(conn, run)
    else:
        lifecycle.stop_asking(conn, run)
        asked = ending.details, ending.binding
        made = lifecycle.await_approval(conn, job.config, run, *asked, held=False, step=ending.then)
        shown.give_to_card(conn, run.id, made.id)
        if ending.also:
            ending.also(conn, made)


def _recover_run(conn: Connection, runtime: Runtime, run_id: str) -> None:
    run = runs.get(conn, run_id)
    if not run.held:
        return
    if runtime.rules_for(run).after_crash == "requeue":
        runs.update(conn, run, state="queued", held=False)
        return
    report = run.report.model_copy(update={"usage": run.report.usage.as_cut_short()})
    run = runs.update(conn, run, report=report)
    if questions.pending(conn, run.id):
        lifecycle.pause(conn, run, in_turn=True)
    elif run.memo.unsent_edits:
        placing.tell_of_lost_edits(conn, run)
        said = say("machine.runtime_stopped", name=str(run.machine))
        runtime.end_run(conn, run, replace(_STOPPED, summary=said))
    else:
        runtime.end_run(conn, run, _STOPPED)

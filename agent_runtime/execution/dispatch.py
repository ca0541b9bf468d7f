"""Takes runs from the queue, executes their steps, and makes sure that each ends exactly once."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import structlog
import tenacity
from sqlalchemy import Connection

import approval_store
from agent_runtime.conversations import store as conversations
from agent_runtime.conversations.store import Conversation
from agent_runtime.core.errors import SimdeongError, Unavailable
from agent_runtime.core.schema import now
from agent_runtime.core.signals import notify
from agent_runtime.engines.protocol import EngineCrashed
from agent_runtime.execution import run_checkout
from agent_runtime.execution.endings import AwaitApproval, Ending, Finish
from agent_runtime.execution.feature import Feature, Step
from agent_runtime.execution.job import Job, disk_failure
from agent_runtime.execution.runtime import Runtime
from agent_runtime.runs import approvals, lifecycle
from agent_runtime.runs import store as runs
from agent_runtime.runs.run import Run

log = structlog.get_logger()

_STOPPED = Finish(
    "crashed", "The runtime stopped during this run. Its files are kept.", "runtime_stopped"
)
_UNSAVED = Finish("failed", "Simdeong could not save this run's result.", "internal")
_SHUTDOWN_SECONDS = 20


class Dispatcher:
    def __init__(self, runtime: Runtime, features: Sequence[Feature]) -> None:
        self._runtime = runtime
        self._steps = {step.name: step for each in features for step in each.steps}
        self._tools = [tool for each in features for tool in each.tools]
        self._tasks: dict[asyncio.Task[None], Job] = {}
        self._unconfirmed: set[str] = set()
        """Conversations whose last ending may not have been saved. No run starts in them yet."""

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
        """Ends or requeues the runs that a crash left marked as held, with no job."""
        runtime = self._runtime
        # Read in a write transaction, to come after any claim that is still being committed.
        for run in await runtime.db.transact(runs.find, held=True):
            if run.id not in runtime.jobs:
                await run_checkout.snapshot_after_crash(runtime, run)
                try:
                    await runtime.db.transact(_recover_run, runtime, run.id)
                except Unavailable:
                    raise
                except Exception:  # One run must not keep all the others from starting.
                    log.exception("run not recovered", run_id=run.id)

    async def stop(self) -> None:
        for task, job in self._tasks.items():
            if self._runtime.rules_for(job.run).cancel_refusal is None:
                job.abort(_STOPPED)
            elif job.can_be_dropped:
                task.cancel()
        if self._tasks:
            _, late = await asyncio.wait(self._tasks, timeout=_SHUTDOWN_SECONDS)
            for task in late:
                task.cancel()

    def _claim(self, conn: Connection) -> list[tuple[Run, Conversation]]:
        slots = self._runtime.config.limits.concurrent_runs
        slotless = {name for name, step in self._steps.items() if not step.takes_slot}
        claimed = lifecycle.claim(conn, slots, slotless, self._unconfirmed.copy())
        return [(run, conversations.get(conn, run.conversation_id)) for run in claimed]

    async def _run_job(self, job: Job) -> None:
        structlog.contextvars.bind_contextvars(run_id=job.run.id)
        try:
            ending = await execute(job, self._steps)
            await job.scrub()
            if isinstance(ending, AwaitApproval):
                await job.runtime.engines.evict(job.conversation.id)
            try:
                await self._commit(job, _masked(job.runtime, ending))
            except Exception:
                log.exception("result not saved")
                await self._commit(job, ending := _UNSAVED)
            outcome = (
                ending.outcome if isinstance(ending, Finish) else f"asks for {ending.details.kind}"
            )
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
                self._unconfirmed.add(conversation_id)
                raise

        await _retry_write(save)
        if conversation_id in self._unconfirmed:
            self._unconfirmed.remove(conversation_id)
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
                return Finish("failed", f"No feature has the step {job.run.step!r}.", "internal")
            job.work = asyncio.ensure_future(step.execute(job))
            return await job.work
    except asyncio.CancelledError:
        if job.aborted is None:
            raise
        return job.aborted
    except EngineCrashed as error:
        return job.aborted or Finish("crashed", str(error), error.code)
    except SimdeongError as error:
        return job.aborted or Finish("failed", str(error), error.code)
    except OSError as error:
        log.exception("step failed")
        return job.aborted or disk_failure(error)
    except Exception as error:
        log.exception("step failed")
        fault = f"Simdeong itself failed ({type(error).__name__}). Its log has the details."
        return job.aborted or Finish("failed", fault, "internal")
    finally:
        progress.cancel()


async def expire_approvals(runtime: Runtime) -> None:
    """Expires approvals as they fall due. One timer serves all that are pending."""
    with runtime.db.signals.listen(approvals.OPENED) as listener:
        while True:
            due = await runtime.db.read(approval_store.next_expiry)
            if due and due <= now():
                await runtime.db.transact(lifecycle.expire_approvals, runtime.is_resumable)
            else:
                # Wake each minute: the wall clock can jump, as when a machine wakes from sleep.
                await listener.notified(min((due - now()).total_seconds(), 60) if due else None)
                await asyncio.sleep(0.1)  # So that one query handles a burst of new approvals.


def _masked(runtime: Runtime, ending: Ending) -> Ending:
    if isinstance(ending, Finish):
        return replace(ending, summary=runtime.masked(ending.summary))
    return ending if ending.binding else replace(ending, details=runtime.masked(ending.details))


def _save_ending(job: Job, ending: Ending, conn: Connection, run: Run) -> None:
    if not run.held:
        return  # An earlier attempt did commit, but its acknowledgement was lost.
    if isinstance(ending, AwaitApproval) and job.aborted:
        ending = job.aborted
    if isinstance(ending, Finish):
        job.runtime.end_run(conn, run, ending)
    elif runs.has_successor(conn, run):
        lifecycle.supersede(conn, run)
    else:
        lifecycle.stop_asking(conn, run)
        asked = ending.details, ending.binding
        made = lifecycle.await_approval(conn, job.config, run, *asked, held=False, step=ending.then)
        if ending.also:
            ending.also(conn, made)


def _recover_run(conn: Connection, runtime: Runtime, run_id: str) -> None:
    run = runs.get(conn, run_id)
    if run.held and runtime.rules_for(run).after_crash == "requeue":
        runs.update(conn, run, state="queued", held=False)
    elif run.held:
        runtime.end_run(conn, run, _STOPPED)

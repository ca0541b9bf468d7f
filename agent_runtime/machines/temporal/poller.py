"""A machine's side of Temporal: it takes tickets from its queues while it has free slots."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Self

import structlog
from temporalio import activity, worker
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from agent_runtime.machines.members import Dispatch, Orders, Status
from agent_runtime.machines.protocol import MachineLost
from agent_runtime.machines.temporal.client import ACTIVITY, Temporal

log = structlog.get_logger()

_MOST_WAITING = 1000
_LEAVE_SECONDS = 1


class Poller:
    """It polls its own queue even when it is full, so that its conversations get the next slots."""

    def __init__(self, temporal: Temporal, status: Callable[[], Status]) -> None:
        self._temporal, self._status = temporal, status
        self._dispatch: Dispatch | None = None
        self._orders = Orders("", ())
        self._polling: dict[str, asyncio.Task[None]] = {}
        self._tickets: Counter[str] = Counter()
        """By queue: those that have a slot here, or wait for one."""
        self._polls: Counter[str] = Counter()
        """By shared queue: its tickets, and its polls that may yet bring one."""
        self._holding, self._told_of_stop = 0, False
        self._changed = asyncio.Event()
        self._news = asyncio.Event()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in (tasks := self._polling.values()):
            task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=_LEAVE_SECONDS)

    @property
    def settled(self) -> bool:
        """It has no ticket, and the pool, if it can be reached, knows whether it stops."""
        told = self._dispatch is None or self._told_of_stop == self._status().stopping
        return told and not self._tickets.total()

    def report_now(self) -> None:
        self._news.set()

    async def serve(self, dispatch: Dispatch) -> None:
        """Takes work for this pool, until that can no longer be reached."""
        self._dispatch, temporal = dispatch, self._temporal
        try:
            while True:
                self._news.clear()
                status = self._status().model_copy(update={"reaches_temporal": not temporal.fault})
                self._orders = orders = await dispatch.report(status)
                self._told_of_stop = status.stopping
                for queue in {orders.own_queue, *orders.shared_queues} - self._polling.keys():
                    self._polling[queue] = asyncio.create_task(self._poll(queue))
                self._wake()
                with suppress(TimeoutError):
                    async with asyncio.timeout(temporal.access.beat_seconds):
                        await self._news.wait()
        finally:
            self._dispatch = None

    async def _poll(self, queue: str) -> None:
        temporal, fixed = self._temporal, worker.FixedSizeSlotSupplier(_MOST_WAITING)
        tuner = worker.WorkerTuner.create_composite(
            activity_supplier=fixed if queue == self._orders.own_queue else _Gate(self, queue),
            workflow_supplier=fixed,
            local_activity_supplier=fixed,
            nexus_supplier=fixed,
        )
        while True:
            await temporal.up.wait()
            try:
                await worker.Worker(
                    temporal.client,
                    task_queue=queue,
                    activities=[self._slot],
                    tuner=tuner,
                    max_concurrent_activity_task_polls=1,
                    max_heartbeat_throttle_interval=timedelta(seconds=temporal.access.beat_seconds),
                ).run()
            except Exception as error:
                temporal.failed(error)

    @activity.defn(name=ACTIVITY)
    async def _slot(self, ticket: str) -> None:
        queue = activity.info().task_queue
        if queue != self._orders.own_queue and not self._has_room(queue, self._tickets[queue]):
            raise _handed_back()  # It filled up while this poll was open.
        self._tickets[queue] += 1
        holding = asyncio.create_task(self._hold(ticket))
        try:
            while not holding.done():
                # If Temporal has given the activity up, the runtime still has the slot.
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([holding], timeout=self._temporal.access.beat_seconds)
                if not holding.done():
                    activity.heartbeat()
        finally:
            self._tickets[queue] -= 1
            self._wake()
        if not holding.result():
            raise _handed_back()

    async def _hold(self, ticket: str) -> bool:
        await self._until(lambda: self._holding < self._status().slots)
        self._holding += 1
        try:
            return await self._dispatch.take(ticket) if self._dispatch else False
        except MachineLost:
            return False
        finally:
            self._holding -= 1

    def _has_room(self, queue: str, its_own: int) -> bool:
        status, others = self._status(), self._tickets.total() - self._tickets[queue]
        wanted = self._dispatch and queue in self._orders.shared_queues and not status.stopping
        return bool(wanted) and its_own + others < status.slots

    async def begin_poll(self, queue: str) -> None:
        await self._until(lambda: self._has_room(queue, self._polls[queue]))
        self._polls[queue] += 1

    def end_poll(self, queue: str) -> None:
        self._polls[queue] -= 1
        self._wake()

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self._changed.wait()

    def _wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()


class _Gate(worker.CustomSlotSupplier):
    """Lets a shared queue be polled only while the machine has room, whatever has filled it."""

    def __init__(self, poller: Poller, queue: str) -> None:
        self._poller, self._queue, self._loop = poller, queue, asyncio.get_running_loop()

    async def reserve_slot(self, ctx: worker.SlotReserveContext) -> worker.SlotPermit:
        await self._poller.begin_poll(self._queue)
        return worker.SlotPermit()

    def try_reserve_slot(self, ctx: worker.SlotReserveContext) -> None:
        """Only a workflow asks this, and there is none."""

    def mark_slot_used(self, ctx: worker.SlotMarkUsedContext) -> None:
        """The activity counts itself."""

    def release_slot(self, ctx: worker.SlotReleaseContext) -> None:
        """Called in one of Temporal's threads, even after the loop has closed."""
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._poller.end_poll, self._queue)


def _handed_back() -> ApplicationError:
    return ApplicationError("No room here.", category=ApplicationErrorCategory.BENIGN)

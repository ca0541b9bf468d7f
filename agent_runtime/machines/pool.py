"""Gives jobs their machines. Without `[machines]`, that is always the runtime's own host.

With it, a job that wants a slot gets a ticket, which goes to Temporal as an activity. The first
machine to show the ticket gets the job. A ticket works once, so Temporal cannot repeat any work.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import (
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
)
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import structlog

from agent_runtime.core.config.machines import LOCAL
from agent_runtime.core.database import Database
from agent_runtime.core.errors import Conflict, Unavailable
from agent_runtime.core.schema import new_id
from agent_runtime.core.sentences import Sentence, say
from agent_runtime.core.signals import notify
from agent_runtime.core.supervising import restart_on_error
from agent_runtime.machines import store
from agent_runtime.machines.host import Host
from agent_runtime.machines.lease import Lease
from agent_runtime.machines.members import Dispatch, Member, Orders, OwnHost, Reach, Status
from agent_runtime.machines.protocol import MachineLost
from agent_runtime.machines.temporal import require_extra
from agent_runtime.runs.store import QUEUE
from approval_store import Person

if TYPE_CHECKING:
    from agent_runtime.machines.temporal.queues import Queues

log = structlog.get_logger()

Waiting = Callable[[], AbstractContextManager[Callable[[Sentence], None]]]
"""Entered while a job waits for a slot. What it yields is told why, once the wait is long."""
Labels = Callable[[], frozenset[str]]
"""Those that a job needs. A reload can change them while it waits."""

_LOOK_SECONDS = 0.5


@dataclass
class Ticket:
    labels: frozenset[str]
    only: str | None
    """The machine that must take it, if not any will do."""
    id: str = field(default_factory=partial(new_id, "tkt"))
    taken: asyncio.Future[Member] = field(default_factory=asyncio.Future)
    done: asyncio.Event = field(default_factory=asyncio.Event)


class Pool:
    def __init__(self, host: Host) -> None:
        self._host, self._own = host, OwnHost(host)
        self.queues: Queues | None = None
        """None without `[machines]`."""
        self.members: dict[str, Member] = {}
        """The machines that are connected."""
        self.drained: set[str] = set()
        self.tickets: dict[str, Ticket] = {}
        """Those that no machine has taken yet."""
        self.losses = 0
        """How often a machine's connection has ended without its saying that it stops."""
        self.capacity = host.config.limits.concurrent_runs
        """How many runs may be in progress."""
        self._started_at = time.monotonic()
        self._awaited_since: dict[str, float] = {}
        self._grown = asyncio.Event()

    @asynccontextmanager
    async def running(self, db: Database) -> AsyncIterator[None]:
        if (config := self._host.config).machines is None:
            yield
            return
        require_extra()
        from agent_runtime.machines.temporal.queues import Queues

        self.drained, self._started_at = await db.read(store.drained), time.monotonic()
        self.queues = queues = Queues(config)
        loops: list[Callable[[], Awaitable[None]]]
        loops = [queues.temporal.watch, partial(self._wake_queue, db)]
        loops += [partial(self._work_locally, queues)] if config.machines.local else []
        tasks = [asyncio.create_task(restart_on_error(loop)) for loop in loops]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    @asynccontextmanager
    async def lease(
        self, labels: Labels, home: str | None, waiting: Waiting, held: str | None = None
    ) -> AsyncIterator[Lease]:
        """Waits for a machine with these labels: `home`, for as long as that can take the work.

        `held` is the machine on which the job already has a lease.
        """

        def wanted() -> str | None:
            return self._if_available(home, labels()) or self._if_last_resort(held, labels())

        member = None
        if self.queues is None:
            lease = Lease(LOCAL, await self._own.begin())
        else:
            async with AsyncExitStack() as slot:
                member = await slot.enter_async_context(self._slot(labels, wanted, waiting))
                again = partial(self._slot, labels, partial(self._unless_lost, member), waiting)
                lease = Lease(member.name, await member.reach.begin(), slot.pop_all(), again)
                member.leases += 1
        try:
            yield lease
        finally:
            if member:
                member.leases -= 1
            await lease.aclose()

    @asynccontextmanager
    async def visit(self, name: str | None) -> AsyncIterator[Lease]:
        """A lease without a slot, for preparing ahead of a run."""
        if not (name and self.is_ready(name)):
            raise Unavailable("Its machine takes no work now.")
        lease = Lease(name, await (self.members[name].reach if self.queues else self._own).begin())
        try:
            yield lease
        finally:
            await lease.aclose()

    def is_ready(self, name: str | None) -> bool:
        if self.queues is None:
            return name == LOCAL
        return name in self.members and not self.is_draining(self.members[name])

    def is_draining(self, member: Member) -> bool:
        return member.status.stopping or member.name in self.drained

    async def evict(self, conversation_id: str) -> None:
        await asyncio.gather(*(each.evict(conversation_id) for each in self._reaches()))

    async def renew(self, conversation_id: str) -> bool:
        return any([await each.renew(conversation_id) for each in self._reaches()])

    async def stop_engines(self) -> None:
        await asyncio.gather(*(each.stop_engines() for each in self._reaches()))

    async def set_drained(
        self, db: Database, name: str, drained: bool, by: Person | None = None
    ) -> None:
        await db.transact(store.set_drained, name, drained, by)
        self.drained = self.drained | {name} if drained else self.drained - {name}
        self.recount()

    @contextmanager
    def joined(self, name: str, reach: Reach, status: Status) -> Iterator[Dispatch]:
        """Counts the machine in, for as long as its connection lasts."""
        if name in self.members:
            raise Conflict(
                f"A machine named {name} is already connected. This one waits until that is gone. "
                "To use both, give each a token with a name of its own."
            )
        member = self.members[name] = Member(name, reach, status)
        log.info("machine joined", machine=name, slots=status.slots, labels=status.labels)
        self.recount()
        try:
            yield _Dispatch(self, member)
        finally:
            member.lost, left = True, member.status.stopping
            del self.members[name]
            self._awaited_since[name] = float("-inf") if left else time.monotonic()
            self.losses += not left
            log.info("machine left" if left else "machine disconnected", machine=name)
            self.recount()

    def recount(self) -> None:
        """A run that waits for a label that no machine has keeps no other run from starting."""
        working = [each for each in self.members.values() if not self.is_draining(each)]
        stuck = sum(
            bool(ticket.labels) and not any(each.has(ticket.labels) for each in working)
            for ticket in self.tickets.values()
        )
        added = sum(each.status.slots for each in working if each.name != LOCAL)
        before = self.capacity
        self.capacity = self._host.config.limits.concurrent_runs + added + stuck
        if self.capacity > before:
            self._grown.set()

    def orders_for(self, member: Member) -> Orders:
        assert self.queues
        projects = self._host.config.projects.values()
        asked = {frozenset(w.runs_on) for project in projects for w in project.workers.values()}
        suited = filter(member.has, asked | {frozenset()}) if not self.is_draining(member) else ()
        return Orders(self.queues.own(member.name), tuple(sorted(map(self.queues.shared, suited))))

    def _reaches(self) -> list[Reach]:
        others = (each.reach for each in self.members.values() if each.name != LOCAL)
        return [self._own, *others]

    @asynccontextmanager
    async def _slot(
        self, labels: Labels, wanted: Callable[[], str | None], waiting: Waiting
    ) -> AsyncIterator[Member]:
        async with AsyncExitStack() as tickets:
            with waiting() as explain:
                while True:
                    ticket = Ticket(labels(), wanted())
                    tickets.callback(ticket.done.set)
                    if member := await self._offer(ticket, labels, wanted, explain):
                        break
            yield member

    async def _offer(
        self,
        ticket: Ticket,
        labels: Labels,
        wanted: Callable[[], str | None],
        explain: Callable[[Sentence], None],
    ) -> Member | None:
        """None if the ticket is no longer what the job wants, or Temporal has forgotten it."""
        queues = self.queues
        assert queues
        self.tickets[ticket.id] = ticket
        self.recount()
        queue = queues.own(ticket.only) if ticket.only else queues.shared(ticket.labels)
        offer = asyncio.create_task(queues.offer(queue, ticket.id))
        try:
            while not offer.done() and (labels(), wanted()) == (ticket.labels, ticket.only):
                await asyncio.wait([ticket.taken], timeout=_LOOK_SECONDS)
                if ticket.taken.done():
                    return ticket.taken.result()
                explain(self._why_waiting(ticket))
            if offer.done():
                offer.result()
            return None
        finally:
            offer.cancel()
            self.tickets.pop(ticket.id, None)
            self.recount()

    def _if_available(self, name: str | None, labels: frozenset[str]) -> str | None:
        """A machine that has only just fallen silent counts, since it has the session."""
        queues = self.queues
        assert queues
        if name is None or name in self.drained or (name == LOCAL and not queues.local):
            return None
        if (member := self.members.get(name)) is None:
            since = self._awaited_since.get(name, self._started_at)
            return None if self._is_long_ago(since) else name
        leaving = member.status.stopping or self._stays_cut_off(member)
        return name if member.has(labels) and not leaving else None

    def _unless_lost(self, member: Member) -> str:
        """One that is cut off from Temporal gets no ticket, so its resting jobs must move."""
        if member.lost or self._stays_cut_off(member):
            raise MachineLost(member.name)
        return member.name

    def _stays_cut_off(self, member: Member) -> bool:
        """The time in which the runtime could not reach Temporal either does not count."""
        assert self.queues
        return self._is_long_ago(max(member.polled_at, self.queues.temporal.up_since))

    def _is_long_ago(self, moment: float) -> bool:
        assert self.queues
        return time.monotonic() - moment > self.queues.temporal.access.lost_seconds

    def _if_last_resort(self, name: str | None, labels: frozenset[str]) -> str | None:
        """A draining machine runs its jobs' checks if no other can, or its drain would not end."""
        member = self.members.get(name or "")
        if not (member and member.has(labels) and self.is_draining(member)):
            return None
        others = (each for each in self.members.values() if not self.is_draining(each))
        return None if any(m.has(labels) and m.status.reaches_temporal for m in others) else name

    def _why_waiting(self, ticket: Ticket) -> Sentence:
        assert self.queues
        if fault := self.queues.temporal.fault:
            return say("machine.waits.temporal", cause=fault)
        if name := ticket.only:
            if name in self.members and self.members[name].status.reaches_temporal:
                return say("machine.waits.busy", name=name)
            return say("machine.waits.away", name=name)
        suited = (m for m in self.members.values() if m.has(ticket.labels))
        if not (working := [each for each in suited if not self.is_draining(each)]):
            if ticket.labels:
                return say("machine.waits.labels", labels=sorted(ticket.labels))
            return say("machine.waits.none")
        if not any(each.status.reaches_temporal for each in working):
            return say("machine.waits.cut_off")
        return say("machine.waits.all_busy")

    async def _work_locally(self, queues: "Queues") -> None:
        from agent_runtime.machines.temporal.poller import Poller

        def status() -> Status:
            config = self._host.config
            assert config.machines
            return Status(slots=config.limits.concurrent_runs, labels=config.machines.labels)

        with self.joined(LOCAL, self._own, status()) as dispatch:
            async with Poller(queues.temporal, status) as poller:
                await poller.serve(dispatch)

    async def _wake_queue(self, db: Database) -> None:
        while True:
            await db.transact(notify, QUEUE)  # First, so that a restart repeats one that failed.
            await self._grown.wait()
            self._grown.clear()


@dataclass
class _Dispatch:
    pool: Pool
    member: Member

    async def report(self, status: Status) -> Orders:
        self.member.status = status
        if status.reaches_temporal:
            self.member.polled_at = time.monotonic()
        self.pool.recount()
        return self.pool.orders_for(self.member)

    async def take(self, ticket: str) -> bool:
        pool, member = self.pool, self.member
        if (found := pool.tickets.get(ticket)) is None:
            return True
        suited = member.has(found.labels) and not pool.is_draining(member)
        if not (found.only == member.name if found.only else suited):
            return False
        del pool.tickets[ticket]
        found.taken.set_result(member)
        member.busy += 1
        try:
            await found.done.wait()
        finally:
            member.busy -= 1
        return True

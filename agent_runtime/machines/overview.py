"""The pool as people see it."""

from collections.abc import Collection
from typing import Literal

from agent_runtime.core.config import Config
from agent_runtime.core.config.machines import LOCAL
from agent_runtime.core.database import Database
from agent_runtime.core.schema import Record
from agent_runtime.machines.members import Member
from agent_runtime.machines.pool import Pool
from agent_runtime.tokens import store as tokens

MachineState = Literal["ready", "draining", "drained", "cut_off", "offline"]


class MachineView(Record):
    name: str
    """Its token's name. `local` is the runtime's own host."""
    state: MachineState
    """`draining` still has work, and `drained` has none. `cut_off` cannot reach Temporal."""
    drained: bool
    """An admin has drained it. That lasts while it is offline, and through restarts."""
    slots: int = 0
    """0 while it is offline."""
    busy: int = 0
    """The slots in use."""
    jobs: int = 0
    """The jobs that its loss would interrupt. One whose checks run elsewhere has no slot here."""
    labels: tuple[str, ...] = ()


class TemporalView(Record):
    reachable: bool
    """From the runtime."""
    problem: str | None


class PoolView(Record):
    machines: list[MachineView]
    """Each that has a valid token, is connected or is drained, by name."""
    temporal: TemporalView
    slots: int
    """Those of the machines that are `ready`."""
    busy: int
    """How many of `slots` are in use."""
    waiting: int
    """The jobs of all projects that wait for a slot. Their runs are `running`."""
    capacity: int
    """How many runs may be in progress, whether they have a slot or wait. Further ones queue."""

    @property
    def hindrance(self) -> str | None:
        """Why no new work can start."""
        if not self.temporal.reachable:
            return "Temporal cannot be used."
        return None if self.slots else "No machine is ready."


async def overview(pool: Pool, db: Database, config: Config) -> PoolView | None:
    """None without `[machines]`."""
    if pool.queues is None:
        return None
    names = await db.read(tokens.machine_names)
    return _view(pool, [*names, LOCAL] if config.works_locally else names)


def _view(pool: Pool, expected: Collection[str]) -> PoolView:
    assert pool.queues
    temporal = pool.queues.temporal
    machines = [_machine(pool, name) for name in sorted({*expected, *pool.members, *pool.drained})]
    ready = [each for each in machines if each.state == "ready"]
    return PoolView(
        machines=machines,
        temporal=TemporalView(reachable=temporal.up.is_set(), problem=temporal.fault),
        slots=sum(each.slots for each in ready),
        busy=sum(each.busy for each in ready),
        waiting=len(pool.tickets),
        capacity=pool.capacity,
    )


def _machine(pool: Pool, name: str) -> MachineView:
    drained = name in pool.drained
    if (member := pool.members.get(name)) is None:
        return MachineView(name=name, state="offline", drained=drained)
    return MachineView(
        name=name,
        state=_state(pool, member),
        drained=drained,
        slots=member.status.slots,
        busy=member.busy,
        jobs=max(member.leases, member.busy),
        labels=member.status.labels,
    )


def _state(pool: Pool, member: Member) -> MachineState:
    if not pool.is_draining(member):
        return "ready" if member.status.reaches_temporal else "cut_off"
    # It can still take a ticket that was put on its own queue just before the drain.
    expects = any(ticket.only == member.name for ticket in pool.tickets.values())
    return "draining" if member.leases or member.busy or expects else "drained"

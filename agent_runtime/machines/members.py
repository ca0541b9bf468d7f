"""A machine as the pool knows it, and what the two tell each other."""

import time
from dataclasses import dataclass
from typing import Protocol

from pydantic import BaseModel, Field

from agent_runtime.core.config.base import Name
from agent_runtime.machines.host import Host
from agent_runtime.machines.local import LocalMachine
from agent_runtime.machines.protocol import Machine


class Status(BaseModel, frozen=True):
    """A machine reports it every few seconds."""

    slots: int = Field(ge=1, le=10_000)
    labels: tuple[Name, ...] = Field((), max_length=100)
    stopping: bool = False
    reaches_temporal: bool = False


@dataclass(frozen=True)
class Orders:
    own_queue: str
    shared_queues: tuple[str, ...]
    """Empty while it is drained."""


class Dispatch(Protocol):
    """The pool, as one machine sees it."""

    async def report(self, status: Status) -> Orders: ...

    async def take(self, ticket: str) -> bool:
        """Gives a slot to the ticket's job, until that is done with it.

        Returns at once for a ticket that is spent or withdrawn. False if another machine should
        take it.
        """


class Reach(Protocol):
    """How the runtime gets at a machine."""

    async def begin(self) -> Machine: ...

    async def evict(self, conversation_id: str) -> None:
        """Stops the conversation's warm engine, if it has one there."""

    async def renew(self, conversation_id: str) -> bool:
        """Starts its warm engine's idle time again. False if it has none there."""

    async def stop_engines(self) -> None:
        """Stops the warm ones, after the config was read again."""


@dataclass
class OwnHost:
    host: Host

    async def begin(self) -> Machine:
        return LocalMachine(self.host)

    async def evict(self, conversation_id: str) -> None:
        await self.host.engines.evict(conversation_id)

    async def renew(self, conversation_id: str) -> bool:
        return self.host.engines.renew(conversation_id)

    async def stop_engines(self) -> None:
        await self.host.engines.close()


class Member:
    """One connection of a machine. If it comes back, it is another member of the same name."""

    def __init__(self, name: str, reach: Reach, status: Status) -> None:
        self.name, self.reach, self.status = name, reach, status
        self.busy = 0
        """The slots in use."""
        self.leases = 0
        """The jobs that need it. One whose checks run elsewhere has no slot here meanwhile."""
        self.lost = False
        self.polled_at = time.monotonic()
        """When it last said that it reaches Temporal, or else when it joined."""

    def has(self, labels: frozenset[str]) -> bool:
        return labels.issubset(self.status.labels)

"""A job's hold on a machine, and the agents that it has started there."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from agent_runtime.core.schema import new_id
from agent_runtime.engines.protocol import TurnHandler
from agent_runtime.machines.protocol import AgentSpec, Machine, Message, Started


class Lease:
    """It has one of the machine's slots, except while it rests.

    A job rests its lease before it asks for another. So no job holds a slot while it waits for
    one, and a full pool cannot lock itself.
    """

    def __init__(
        self,
        name: str,
        machine: Machine,
        slot: AsyncExitStack | None = None,
        next_slot: Callable[[], AbstractAsyncContextManager[object]] | None = None,
    ) -> None:
        """Without `next_slot`, nothing counts the machine's slots."""
        self.name, self.machine = name, machine
        self._slot, self._next_slot = slot, next_slot
        self._rests = 0
        """An agent's tools run side by side, so there can be several."""
        self._asking = asyncio.Lock()

    @asynccontextmanager
    async def resting(self) -> AsyncIterator[None]:
        """Frees the slot, until the next `hold` after the block. Checkouts and agents stay open."""
        self._rests += 1
        try:
            await self._free()
            yield
        finally:
            self._rests -= 1

    async def hold(self) -> None:
        """Waits for a slot on the same machine, unless it has one or still rests."""
        async with self._asking, AsyncExitStack() as slot:
            if self._next_slot and not (self._slot or self._rests):
                await slot.enter_async_context(self._next_slot())
                if not self._rests:
                    self._slot = slot.pop_all()

    async def start_agent(self, spec: AgentSpec, thread: str | None = None) -> "OpenAgent":
        agent = new_id("agt")
        return OpenAgent(self, agent, spec, await self.machine.start_agent(agent, spec, thread))

    async def aclose(self) -> None:
        try:
            await self.machine.close()
        finally:
            await self._free()

    async def _free(self) -> None:
        if slot := self._slot:
            self._slot = None
            await slot.aclose()


@dataclass(frozen=True)
class OpenAgent:
    lease: Lease
    id: str
    spec: AgentSpec
    started: Started

    async def turn(self, message: Message, handler: TurnHandler) -> str:
        return await self.lease.machine.turn(self.id, message, handler)

    async def steer(self, text: str) -> bool:
        return await self.lease.machine.steer(self.id, text)

    async def stop(self, *, keep_warm: bool = False) -> None:
        await self.lease.machine.stop_agent(self.id, keep_warm)

    async def restarted(self) -> "OpenAgent":
        """Its successor, with a new thread."""
        await self.stop()
        return await self.lease.start_agent(self.spec)

"""How a job holds and gives up slots, and what a machine's faults may not hold up."""

import asyncio
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from agent_runtime.core.config import Config
from agent_runtime.core.errors import Unavailable
from agent_runtime.execution.endings import Pause
from agent_runtime.execution.placing import unless_edits_lost
from agent_runtime.machines import pool as pools
from agent_runtime.machines.lease import Lease
from agent_runtime.machines.members import Status
from agent_runtime.machines.protocol import MachineLost
from agent_runtime.machines.remote.served import Server
from agent_runtime.machines.temporal.client import Access, Temporal
from agent_runtime.runs.run import Memo
from tests.support.machine_rig import machine_rig


async def test_two_tools_that_each_need_the_only_slot_both_finish():
    slot, done = asyncio.Semaphore(1), []
    lease = Lease("one", None, None, lambda: slot)
    await lease.hold()

    async def tool(name, delay):
        for _ in range(delay):
            await asyncio.sleep(0)
        async with lease.resting(), slot:
            await asyncio.sleep(0)
        await lease.hold()
        done.append(name)

    for delay in range(6):
        await asyncio.wait_for(asyncio.gather(tool("a", 0), tool("b", delay)), 10)
        assert slot.locked()

    assert sorted(done) == ["a"] * 6 + ["b"] * 6
    async with lease.resting():
        assert not slot.locked()


class Closed:
    async def begin(self):
        return self

    async def close(self):
        pass


async def test_a_job_does_not_wait_for_ever_for_its_machine_to_reach_temporal(monkeypatch):
    monkeypatch.setattr(pools, "_LOOK_SECONDS", 0.01)
    pool, said, taking = pools.Pool(SimpleNamespace(config=Config())), [], []
    access = SimpleNamespace(lost_seconds=600)

    async def offer(queue, ticket):
        if not taking:  # Only the first ticket reaches the machine.
            taking.append(asyncio.create_task(dispatch.take(ticket)))
        await asyncio.Future()

    def explain(why):
        said.append(why.code)
        access.lost_seconds = 0

    @contextmanager
    def waiting():
        yield explain

    temporal = SimpleNamespace(access=access, fault=None, up_since=0)
    pool.queues = SimpleNamespace(temporal=temporal, offer=offer, own=str, shared=str, local=False)
    with pool.joined("one", Closed(), Status(slots=1)) as dispatch:
        async with pool.lease(frozenset, "one", waiting) as lease:
            async with lease.resting():
                await taking[0]
            with pytest.raises(MachineLost):
                await asyncio.wait_for(lease.hold(), 10)

    assert (said, pool.tickets) == (["machine.waits.away"], {})


async def test_a_machine_that_fails_to_tidy_up_costs_no_result_and_no_reload(tmp_path, monkeypatch):
    asked = []

    async def failing(self, what):
        asked.append(what)
        raise Unavailable("Its disk is full.")

    async with machine_rig(tmp_path, remote=True) as rig:
        for name in ("evict", "renew", "configure"):
            monkeypatch.setattr(Server, name, failing)
        rig.connection.warm |= {"cnv_a", "cnv_b"}
        rig.configure(limits={"check_seconds": 7})
        await rig.reach.evict("cnv_a")
        assert not await rig.reach.renew("cnv_b")
        await rig.reach.stop_engines()

    assert len(asked) == 3


async def test_an_address_that_temporals_client_refuses_is_given_as_the_reason():
    temporal = Temporal(Access("127.0.0.1 :1", "default", 30), "one")

    assert "invalid target URL" in await temporal.probe()


def test_a_pause_after_a_turn_whose_edits_never_arrived_ends_the_run():
    lost, between, within = Memo(machine="one", unsent_edits=True), Pause(False), Pause(True)

    assert unless_edits_lost(between, lost).code == "machine_lost"
    assert unless_edits_lost(within, lost) is within
    assert unless_edits_lost(between, Memo(machine="one")) is between

"""Firings under a clock that the test sets."""

import asyncio
from datetime import timedelta

import pytest

from agent_runtime.core.config import Config
from agent_runtime.core.errors import TooMany
from agent_runtime.deliveries import store as deliveries
from agent_runtime.features.schedules import actions, firing, store
from agent_runtime.policy.roles import discord_actor
from agent_runtime.runs import lifecycle
from agent_runtime.runs import store as runs
from agent_runtime.tokens import store as tokens
from tests.support.approvals import A_CHANGE
from tests.support.idle_runtime import ADA, idle_runtime
from tests.support.runtime import CHANNEL, MEMBER_ROLE

HOUR = timedelta(hours=1)


class Bench:
    def __init__(self, runtime, monkeypatch):
        self.runtime, self.db, self._patch = runtime, runtime.db, monkeypatch

    async def schedule(self, actor=ADA, **fields):
        usual = {"project": "payments", "kind": "chat", "prompt": "report", "cron": "0 * * * *"}
        asked = actions.ScheduleRequest(**usual | fields)
        return await self.db.transact(actions.create, self.runtime, actor, asked)

    async def tick(self, schedule, at):
        """Gives the schedule as it is afterwards."""
        for clock in (firing, tokens):
            self._patch.setattr(clock, "now", lambda: at)
        await self.db.transact(firing.fire_if_due, self.runtime, schedule.id)
        return await self.db.read(store.get, schedule.id)

    async def fired(self):
        return await self.db.read(runs.find, prompt="report")

    async def told(self, kind):
        return [d.payload for d in await deliveries.take(self.db, "discord", 0) if d.kind == kind]


@pytest.fixture
async def bench(tmp_path, database_url, monkeypatch):
    async with idle_runtime(tmp_path, database_url) as runtime:
        await runtime.db.transact(tokens.issue, runtime.config, "ada", ["member"])
        yield Bench(runtime, monkeypatch)


async def test_missed_firings_collapse_and_none_repeats_when_the_clock_goes_back(bench):
    made = await bench.schedule()
    assert (await bench.tick(made, made.next_at - HOUR / 60)).last_run_id is None

    late = made.next_at + 30.5 * HOUR
    after, _ = await asyncio.gather(bench.tick(made, late), bench.tick(made, late))
    assert after.next_at == made.next_at + 31 * HOUR
    await bench.runtime.finish(after.last_run_id)
    await bench.tick(made, made.next_at)

    assert [run.id for run in await bench.fired()] == [after.last_run_id]


async def test_a_firing_that_fails_midway_leaves_no_run_and_is_still_due(bench, monkeypatch):
    made = await bench.schedule()
    with monkeypatch.context() as broken:
        broken.setattr(firing.timing, "following", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            await bench.tick(made, made.next_at)
    assert await bench.fired() == []

    await bench.tick(made, made.next_at)
    assert len(await bench.fired()) == 1


async def test_firings_wait_as_one_behind_an_unfinished_run(bench):
    made = await bench.schedule()
    first = (await bench.tick(made, made.next_at)).last_run_id
    for hours in (1, 2, 3):
        assert (await bench.tick(made, made.next_at + hours * HOUR)).waits_for == first
    assert await bench.db.read(store.soonest) == {}

    await bench.runtime.finish(first)
    after = await bench.tick(made, made.next_at + 3.5 * HOUR)
    assert (len(await bench.fired()), after.next_at) == (2, made.next_at + 4 * HOUR)


async def test_neither_making_nor_firing_supersedes_a_land_card(bench):
    code = {"kind": "code", "worker": "wallet-api"}
    theirs = await bench.runtime.ask("a person's change", **code)
    await bench.db.transact(lifecycle.await_approval, bench.runtime.config, theirs, A_CHANGE)

    made = await bench.schedule(conversation_id=theirs.conversation_id, **code)
    assert (await bench.tick(made, made.next_at)).waits_for == theirs.id
    assert (await bench.db.read(runs.get, theirs.id)).state == "awaiting_approval"


@pytest.mark.parametrize("loss", ["revoked", "expired", "role"])
async def test_a_creator_without_rights_is_refused_aloud(bench, loss):
    made, config = await bench.schedule(), bench.runtime.config
    if loss == "role":
        bench.runtime.config = Config.model_validate(
            {"projects": dict(config.projects) | {"payroll": {"repo": "x"}}}
        )
    else:
        await bench.db.transact(tokens.revoke, "ada")
    if loss == "expired":
        await bench.db.transact(tokens.issue, config, "ada", ["member"], expires_at=made.next_at)

    after = await bench.tick(made, made.next_at)

    assert (after.state, await bench.fired()) == ("paused", [])
    assert (
        "None of your roles" if loss == "role" else "revoked or has expired"
    ) in after.last_error
    (notice,) = await bench.told("schedule")
    assert (notice["event"], notice["cause"]) == ("refused", after.last_error)


async def test_a_replaced_token_keeps_its_schedules_and_gives_them_its_roles(bench):
    made = await bench.schedule()
    await bench.db.transact(tokens.revoke, "ada")
    await bench.db.transact(tokens.issue, bench.runtime.config, "ada", ["lead"])
    await bench.tick(made, made.next_at)
    assert [run.roles for run in await bench.fired()] == [("lead",)]


async def test_a_limit_costs_one_firing_and_not_the_schedule(bench):
    def over_budget(*_):
        raise TooMany("The budget is spent.")

    made = await bench.schedule()
    bench.runtime.guards.append(over_budget)
    after = await bench.tick(made, made.next_at)

    assert (after.state, after.next_at) == ("active", made.next_at + HOUR)
    assert [notice["cause"] for notice in await bench.told("schedule")] == ["The budget is spent."]


async def test_a_discord_creators_firing_waits_for_the_bot_and_counts_one_answer(bench):
    ada = discord_actor(bench.runtime.config, "7", "Ada", [MEMBER_ROLE])
    made = await bench.schedule(ada, discord={"channel_id": CHANNEL, "thread_id": "70"})

    assert (await bench.tick(made, made.next_at)).waits_for == "bot"
    assert await bench.told("roll_call") == [{"schedule_id": made.id, "user_id": "7"}]
    assert await bench.fired() == []

    for _ in range(2):
        await bench.db.transact(firing.fire_with_roles, bench.runtime, made.id, [MEMBER_ROLE])
        await bench.runtime.finish((await bench.fired())[-1].id)
    assert [(run.requester.id, run.place.thread_id) for run in await bench.fired()] == [
        ("discord:7", "70")
    ]


async def test_resuming_drops_what_a_pause_missed(bench, monkeypatch):
    made, config = await bench.schedule(), bench.runtime.config
    await bench.db.transact(actions.pause, config, ADA, made.id)
    assert (await bench.tick(made, made.next_at)).last_run_id is None

    monkeypatch.setattr(actions, "now", lambda: made.next_at + 5.5 * HOUR)
    resumed = await bench.db.transact(actions.resume, config, ADA, made.id)
    assert (resumed.state, resumed.next_at) == ("active", made.next_at + 6 * HOUR)

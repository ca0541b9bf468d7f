"""Counting and budgets on a real database, with the clock in the test's hands."""

from datetime import UTC, date, datetime, timedelta

import pytest
from pydantic import ValidationError

from agent_runtime.core.config.budgets import Budget
from agent_runtime.core.errors import TooMany
from agent_runtime.features.usage import budgets, report, store
from agent_runtime.runs.results import Report, Usage
from agent_runtime.runs.run import Run
from approval_store import Person

MINA, JUN = Person(id="discord:1", name="민아"), Person(id="discord:2", name="Jun")
DAY = date(2026, 3, 7)
NOON = datetime(2026, 3, 7, 12, tzinfo=UTC)


async def spend(db, name, tokens, cost=None, *, by=MINA, day=DAY, state="finished", kind="code"):
    run = Run(
        id=name,
        conversation_id="cnv",
        project="payments",
        kind=kind,
        state=state,
        prompt="",
        requester=by,
        roles=(),
        step="code",
        created_at=NOON,
        report=Report(
            usage=Usage(input_tokens=tokens, cost_usd=cost, unpriced_tokens=0 if cost else tokens)
        ),
    )
    await db.transact(store.count, run, day)


async def used(db, days, now=NOON):
    found = await db.read(report.of_project, "payments", Budget(), days, now)
    return [(e.person.name, e.runs, e.tokens, e.cost_usd, e.unpriced_tokens) for e in found]


async def test_a_run_that_waits_overnight_is_counted_once_on_the_days_it_spent(db):
    await spend(db, "a", 100, 1.0, state="awaiting_approval")
    await spend(db, "a", 100, 1.0, state="awaiting_approval")
    await spend(db, "a", 130, 1.5, day=DAY + timedelta(days=1))

    tomorrow = NOON + timedelta(days=1)
    assert await used(db, 2, tomorrow) == [("민아", 1, 130, 1.5, 0)]
    assert await used(db, 1, tomorrow) == [("민아", 0, 30, 0.5, 0)]
    assert await db.read(lambda conn: conn.execute(store.usage_counted.select()).all()) == []


async def test_an_unknown_cost_is_never_zero(db):
    await spend(db, "a", 100)
    await spend(db, "b", 50, kind="handoff")
    assert await used(db, 1) == [("민아", 1, 150, None, 150)]
    (dollars,) = await db.read(budgets.standings, "payments", Budget(daily_usd=1), MINA, NOON)
    assert (dollars.spent, dollars.exhausted) == (None, False)

    await spend(db, "c", 10, 0.25)
    await spend(db, "d", 1, by=Person(id=MINA.id, name="Mina"))
    assert await used(db, 1) == [("Mina", 3, 161, 0.25, 151)]


async def test_a_budget_binds_until_midnight_in_its_time_zone(db):
    budget = Budget(person_daily_tokens=100, daily_usd=3, timezone="Asia/Seoul")

    async def ask(person, now=NOON):
        await db.read(budgets.require_room, "payments", budget, person, now)

    await spend(db, "a", 1200, 2.0)
    await ask(JUN)
    with pytest.raises(TooMany, match=r"Your .* 1,200 of 100 tokens.*Asia/Seoul\), in 3 h"):
        await ask(MINA)
    await spend(db, "b", 1, 1.0, by=JUN)
    with pytest.raises(TooMany, match=r"payments's daily budget is spent: \$3.00 of \$3.00"):
        await ask(JUN, NOON + timedelta(hours=3, seconds=-1))
    await ask(MINA, NOON + timedelta(hours=3))


@pytest.mark.parametrize("zone", ["Seoul", "Asia", "", "../x"])
def test_a_wrong_time_zone_is_named(zone):
    with pytest.raises(ValidationError, match="is not a time zone"):
        Budget(timezone=zone)

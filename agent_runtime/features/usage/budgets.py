"""How much of today's budgets is spent. A day runs from midnight in the project's time zone."""

from datetime import date, datetime, time, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from sqlalchemy import Connection

from agent_runtime.core import schema
from agent_runtime.core.config import Config
from agent_runtime.core.config.budgets import Budget
from agent_runtime.core.errors import TooMany
from agent_runtime.core.schema import Record
from agent_runtime.core.sentences import Sentence, say
from agent_runtime.features.usage import store
from agent_runtime.features.usage.store import Spending
from agent_runtime.policy.roles import Actor
from approval_store import Person

Unit = Literal["tokens", "usd"]


class Standing(Record):
    project: str
    person: Person | None
    """Null for the budget of the project as a whole."""
    unit: Unit
    limit: int | float
    spent: int | float | None
    """Null for dollars, if tokens were used and the cost of none is known."""
    unpriced_tokens: int
    exhausted: bool
    resets_at: datetime


def day_of(budget: Budget, moment: datetime) -> date:
    return moment.astimezone(ZoneInfo(budget.timezone)).date()


def standings(
    conn: Connection, project: str, budget: Budget, person: Person, now: datetime
) -> list[Standing]:
    """The state of each budget that applies to this person: the project's, then their own."""
    limits: list[tuple[Person | None, Unit, float | None]] = [
        (None, "tokens", budget.daily_tokens),
        (None, "usd", budget.daily_usd),
        (person, "tokens", budget.person_daily_tokens),
        (person, "usd", budget.person_daily_usd),
    ]
    if all(limit is None for _, _, limit in limits):
        return []
    today = day_of(budget, now)
    people = store.by_person(conn, project, today).values()
    midnight = datetime.combine(today + timedelta(days=1), time(), ZoneInfo(budget.timezone))

    def standing(whose: Person | None, unit: Unit, limit: float) -> Standing:
        used = sum((used for by, used in people if not whose or by.id == whose.id), Spending())
        dollars = used.cost_usd if used.tokens else used.cost_usd or 0.0
        spent = used.tokens if unit == "tokens" else dollars
        return Standing(
            project=project,
            person=whose,
            unit=unit,
            limit=limit,
            spent=spent,
            unpriced_tokens=used.unpriced_tokens,
            exhausted=(spent or 0) >= limit,
            resets_at=midnight,
        )

    return [standing(whose, unit, limit) for whose, unit, limit in limits if limit is not None]


def guard(conn: Connection, config: Config, actor: Actor, project: str) -> None:
    """Refuses a new run once a daily budget is spent."""
    require_room(conn, project, config.projects[project].budget, actor.person, schema.now())


def require_room(
    conn: Connection, project: str, budget: Budget, person: Person, now: datetime
) -> None:
    for each in standings(conn, project, budget, person, now):
        if each.exhausted:
            raise TooMany(
                _refusal(each, budget, now),
                code="budget_spent",
                budget=each.model_dump(mode="json"),
            )


def _refusal(standing: Standing, budget: Budget, now: datetime) -> Sentence:
    spent, limit = standing.spent, standing.limit
    whose = say(
        "refusal.budget.of_person" if standing.person else "refusal.budget.of_project",
        project=standing.project,
    )
    if spent is None:
        amounts = say("refusal.budget.usd_unknown", limit=limit)
    else:
        amounts = say(
            "refusal.budget.tokens" if standing.unit == "tokens" else "refusal.budget.usd",
            spent=spent,
            limit=limit,
        )
    hours, minutes = divmod(int((standing.resets_at.timestamp() - now.timestamp()) // 60) + 1, 60)
    wait = say(
        "refusal.budget.hours" if hours else "refusal.budget.minutes", hours=hours, minutes=minutes
    )
    return say(
        "refusal.budget.spent", whose=whose, amounts=amounts, timezone=budget.timezone, wait=wait
    )

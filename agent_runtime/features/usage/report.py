"""A project's usage, person by person."""

from collections import defaultdict
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from sqlalchemy import Connection

from agent_runtime.conversations import sessions
from agent_runtime.core.config.budgets import Budget
from agent_runtime.core.schema import Record
from agent_runtime.features.usage import budgets, store
from agent_runtime.features.usage.store import Spending
from approval_store import Person

_CONVERSATIONS_A_PERSON = 5
_CONVERSATIONS_A_PROJECT = 1000


class Context(Record):
    """How full the live session of one conversation is."""

    conversation_id: str
    title: str
    model: str | None
    usage_ratio: float
    context_window: int


class PersonUsage(Spending):
    project: str
    person: Person
    context_fill: float | None
    """The fullest of `contexts`, from 0 to 1."""
    contexts: tuple[Context, ...]
    """The latest conversations that this person began, newest first."""


def of_project(
    conn: Connection, project: str, budget: Budget, days: int, now: datetime
) -> list[PersonUsage]:
    """Whoever used most comes first. Today is one of the `days`."""
    first = budgets.day_of(budget, now) - timedelta(days=days - 1)
    contexts = _contexts(conn, project, datetime.combine(first, time(), ZoneInfo(budget.timezone)))
    found = [
        PersonUsage(
            **dict(spending),
            project=project,
            person=person,
            context_fill=max((each.usage_ratio for each in contexts[person.id]), default=None),
            contexts=tuple(contexts[person.id]),
        )
        for person, spending in store.by_person(conn, project, first).values()
    ]
    return sorted(found, key=lambda each: (-each.tokens, each.person.id))


def _contexts(conn: Connection, project: str, since: datetime) -> dict[str, list[Context]]:
    found: dict[str, list[Context]] = defaultdict(list)
    for row in sessions.context_usage(conn, project, since, _CONVERSATIONS_A_PROJECT):
        if len(theirs := found[row.created_by["id"]]) < _CONVERSATIONS_A_PERSON:
            theirs.append(Context.model_validate(row))
    return found

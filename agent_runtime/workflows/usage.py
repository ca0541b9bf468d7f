"""Counts what runs spend, and refuses new ones once a daily budget is spent."""

from sqlalchemy import Connection

from agent_runtime.core.config import Config
from agent_runtime.core.config.budgets import Budget
from agent_runtime.core.events import Event
from agent_runtime.core.schema import now
from agent_runtime.execution.feature import Feature
from agent_runtime.execution.runtime import Runtime
from agent_runtime.policy.roles import Actor
from agent_runtime.usage import budgets, store

# An approval can take days, and what a run spent before it must not hide that long.
_COUNTED_AT = ("run.awaiting_approval", "run.finished")


def _count(conn: Connection, runtime: Runtime, event: Event) -> None:
    if event.type in _COUNTED_AT:
        project = runtime.config.projects.get(event.project)
        day = budgets.day_of(project.budget if project else Budget(), event.at)
        store.count(conn, event.subject, day)


def _within_budget(conn: Connection, config: Config, actor: Actor, project: str) -> None:
    budgets.require_room(conn, project, config.projects[project].budget, actor.person, now())


FEATURE = Feature(guards=[_within_budget], reactions=[_count])

"""Counts what runs spend, and refuses new ones once a daily budget is spent."""

from sqlalchemy import Connection

from agent_runtime.core.config import Config
from agent_runtime.core.config.budgets import Budget
from agent_runtime.core.schema import now
from agent_runtime.execution.feature import Feature
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.usage import budgets, routes, store
from agent_runtime.policy.roles import Actor
from agent_runtime.runs.events import RunAwaitsApproval, RunFinished


def count_usage(conn: Connection, runtime: Runtime, event: RunAwaitsApproval | RunFinished) -> None:
    """Also before an approval, which can take days: a budget must see the spending sooner."""
    project = runtime.config.projects.get(event.run.project)
    day = budgets.day_of(project.budget if project else Budget(), event.logged.at)
    store.count(conn, event.run, day)


def _within_budget(conn: Connection, config: Config, actor: Actor, project: str) -> None:
    budgets.require_room(conn, project, config.projects[project].budget, actor.person, now())


FEATURE = Feature(
    guards=[_within_budget],
    reactions=[count_usage],
    routers=[routes.router],
)

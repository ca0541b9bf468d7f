"""Adds what runs spend to the daily rollup."""

from sqlalchemy import Connection

from agent_runtime.core.config.budgets import Budget
from agent_runtime.core.projects import ProjectRenamed
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.usage import budgets, store
from agent_runtime.runs.events import RunAwaitsApproval, RunFinished


def count_usage(conn: Connection, runtime: Runtime, event: RunAwaitsApproval | RunFinished) -> None:
    """Also counts when a run parks: an approval can take days, and budgets must not lag."""
    project = runtime.config.projects.get(event.run.project)
    day = budgets.day_of(project.budget if project else Budget(), event.logged.at)
    store.count(conn, event.run, day)


def move_usage(conn: Connection, runtime: Runtime, event: ProjectRenamed) -> None:
    store.move(conn, event.old, event.new)

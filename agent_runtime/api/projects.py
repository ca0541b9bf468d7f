from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field
from sqlalchemy import Connection

from agent_runtime.api.machines import VisiblePool
from agent_runtime.core.config import Config, EngineName, Project
from agent_runtime.core.config.projects import LandMode
from agent_runtime.core.errors import Invalid
from agent_runtime.core.pages import Page
from agent_runtime.deliveries import store as deliveries
from agent_runtime.features.pull_requests import threads
from agent_runtime.features.pull_requests.store import FollowedPull
from agent_runtime.http.access import Caller, Paging, Projects, TheRuntime
from agent_runtime.machines.overview import PoolView
from agent_runtime.policy import roles
from agent_runtime.policy.scopes import Scope, scope_for
from agent_runtime.runs import statistics, summaries, visibility
from agent_runtime.runs.run import UNFINISHED
from agent_runtime.runs.summaries import RunSummary
from agent_runtime.workflows.chat import configured_agent

router = APIRouter(tags=["projects"])

_EFFORTS = ("low", "medium", "high", "xhigh")


class WorkerView(BaseModel):
    name: str
    description: str
    engine: EngineName
    plan: bool
    """Every new task starts with a plan."""
    checks: tuple[str, ...]
    approvers: tuple[str, ...] = ()
    """Roles. Any change to its paths also needs the approval of one of them."""
    scope: Scope


class EngineView(BaseModel):
    """What a menu can offer. Other names may work too."""

    name: EngineName
    models: list[str]
    efforts: list[str]


class ProjectView(BaseModel):
    name: str
    branch: str
    land: LandMode
    quorum: int
    self_approval: bool
    review: bool
    approvers: list[str]
    channels: tuple[str, ...]
    forum_tag: str | None = None
    default_worker: str | None
    workers: list[WorkerView]
    engines: list[EngineView] = []


class Stuck(BaseModel):
    id: str
    destination: str
    kind: str
    error: str | None


class Status(BaseModel):
    runs: dict[str, int]
    """Unfinished runs, by state."""
    stuck_deliveries: list[Stuck]
    unreachable_pull_requests: list[FollowedPull] = []
    """Open ones that cannot be polled. Each has its `problem`."""
    pool: PoolView | None = Field(None, exclude_if=lambda pool: pool is None)
    """Left out without `[machines]`."""


def view_of(config: Config, name: str) -> ProjectView:
    project = config.projects[name]
    workers = []
    for worker, each in project.workers.items():
        with suppress(Invalid):  # It cannot run. The log and `doctor` say why.
            workers.append({**dict(each), "name": worker, "scope": scope_for(project, worker)})
    approvers = roles.approver_roles(config, project)
    shown = {**dict(project), "name": name, "workers": workers, "approvers": approvers}
    return ProjectView.model_validate(shown | {"engines": _engines(config, project)})


def _engines(config: Config, project: Project) -> list[EngineView]:
    """Those that the config sets up or the project uses, with each name that either gives."""
    agents = [configured_agent(config, project, name) for name in (None, *project.workers)]
    views = []
    for name in dict.fromkeys((*(each.engine for each in agents), *config.engines)):
        engine, own = config.engine(name), [each for each in agents if each.engine == name]
        models = (engine.model, *(each.model for each in own), *engine.models)
        efforts = (*_EFFORTS, engine.effort, *(each.effort for each in own))
        views.append(EngineView(name=name, models=_distinct(models), efforts=_distinct(efforts)))
    return views


def _distinct(names: Iterable[str | None]) -> list[str]:
    return [name for name in dict.fromkeys(names) if name]


@router.get("/projects")
async def list_projects(
    runtime: TheRuntime, projects: Projects, window: Paging
) -> Page[ProjectView]:
    start = window.cursor or 0
    end = start + window.limit
    items = [view_of(runtime.config, name) for name in projects[start:end]]
    return Page(items=items, next_cursor=str(end) if projects[end:] else None)


@router.get("/projects/{name}")
async def get_project(runtime: TheRuntime, caller: Caller, name: str) -> ProjectView:
    roles.require_visible(runtime.config, caller, name, "project")
    return view_of(runtime.config, name)


@router.get("/status")
async def get_status(runtime: TheRuntime, projects: Projects, pool: VisiblePool) -> Status:
    """The work in progress, the deliveries and polls that keep failing, and the machines."""

    def look(conn: Connection) -> Status:
        counts = dict.fromkeys(UNFINISHED, 0)
        for row in statistics.unfinished(conn, projects):
            counts[row.state] += row.count
        stuck = [Stuck(**each.model_dump()) for each in deliveries.stuck(conn, projects)]
        return Status(
            runs=counts,
            stuck_deliveries=runtime.masked(stuck),
            unreachable_pull_requests=threads.unreachable(conn, runtime.config, projects),
            pool=pool,
        )

    return await runtime.db.read(look)


@router.get("/status/runs")
async def list_run_summaries(
    runtime: TheRuntime,
    caller: Caller,
    projects: Projects,
    window: Paging,
    run_id: Annotated[list[str] | None, Query(max_length=50, description="Repeatable.")] = None,
) -> Page[RunSummary]:
    """The unfinished runs in brief, each with its thread. With `run_id`, those runs instead."""
    config = runtime.config
    as_guest = visibility.guest_projects(config, caller) if run_id else []

    def listed(conn: Connection) -> Page[RunSummary]:
        found = summaries.listed(conn, window, [*projects, *as_guest], run_id)
        found.items = [
            run
            for run in found.items
            if run.project in projects or visibility.decides_run(conn, config, caller, run.id)
        ]
        return found

    return await runtime.db.read(listed)

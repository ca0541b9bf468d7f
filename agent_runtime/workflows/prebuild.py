"""Builds each worker's environment when the branch moves, before a run has to wait for it."""

import asyncio

import structlog
from sqlalchemy import Connection

from agent_runtime.core.errors import SimdeongError
from agent_runtime.core.signals import notify
from agent_runtime.environments.recipes import Recipe
from agent_runtime.environments.setup import Watcher
from agent_runtime.execution.runtime import Runtime
from agent_runtime.policy.scopes import scope_for
from agent_runtime.runs.events import RunFinished

log = structlog.get_logger()

_LANDED = "landed"


async def build_ahead(runtime: Runtime) -> None:
    """Each project is watched apart, so that a remote that hangs delays no other."""
    await runtime.host.environments.cache.trim()
    building = asyncio.Lock()
    builds_here = runtime.host.sandbox.enabled and runtime.config.works_locally
    async with asyncio.TaskGroup() as watching:
        for name, project in runtime.config.projects.items():
            if builds_here and any(each.setup for each in project.workers.values()):
                watching.create_task(_watch(runtime, name, building))


async def _watch(runtime: Runtime, name: str, building: asyncio.Lock) -> None:
    """Tries each recipe once. After a failure, the run that needs it retries and reports why."""
    tried: set[str] = set()
    with runtime.db.signals.listen(_LANDED) as listener:
        while True:
            try:
                recipes = await _recipes_at_head(runtime, name)
            except SimdeongError as error:
                log.warning("no look at the branch", project=name, cause=str(error))
            else:
                for key in recipes.keys() - tried:
                    async with building:
                        await _build(runtime, name, recipes[key])
                tried = set(recipes)
            await runtime.host.environments.cache.trim()
            await listener.notified(runtime.config.limits.branch_poll_seconds)


def wake_prebuild(conn: Connection, runtime: Runtime, event: RunFinished) -> None:
    if event.run.report.commit:
        notify(conn, _LANDED)


async def _recipes_at_head(runtime: Runtime, name: str) -> dict[str, Recipe]:
    project, repository = runtime.config.projects[name], runtime.repositories[name]
    tree = await repository.tree_of(head := await repository.head())
    labels = set(runtime.config.machines.labels if runtime.config.machines else ())
    recipes = [
        await runtime.host.environments.recipes.of(
            repository, worker, scope_for(project, each), head, tree
        )
        for each, worker in project.workers.items()
        if worker.setup and set(worker.runs_on) <= labels
    ]
    return {recipe.key: recipe for recipe in recipes}


async def _build(runtime: Runtime, project: str, recipe: Recipe) -> None:
    watcher = Watcher(notice=lambda text: log.warning("setup", project=project, notice=text))
    try:
        async with runtime.host.environments.hold(recipe, watcher):
            log.info("environment ready", project=project, setup=recipe.worker.setup)
    except (SimdeongError, OSError) as error:
        log.warning("no environment", project=project, cause=str(error).partition("\n")[0])

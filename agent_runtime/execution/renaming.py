"""Carries a renamed project's work over to its new name, and finds work that has no project."""

from collections import Counter

import structlog
from sqlalchemy import Connection

from agent_runtime.core import projects
from agent_runtime.core.config import Config
from agent_runtime.core.schema import Record
from agent_runtime.execution.run_checkout import snapshot_after_crash
from agent_runtime.execution.runtime import Runtime
from agent_runtime.runs import store as runs
from agent_runtime.runs.run import UNFINISHED
from agent_runtime.workspace import relocation
from agent_runtime.workspace.repository import Repository

log = structlog.get_logger()


class Stranded(Record):
    """Stored work of a project that is not in the config."""

    project: str
    unfinished_runs: int


async def carry_over(runtime: Runtime) -> None:
    """No job of these projects may be running. If it is cut short, the next call finishes it."""
    config = runtime.config
    stored = await runtime.db.read(projects.stored_names)
    for new, project in config.projects.items():
        for old in stored.intersection(project.formerly):
            former = Repository.of(runtime.storage.repositories / old, project, config.environment)
            if former.root.exists():
                for run in await runtime.db.read(runs.find, project=old, held=True):
                    await snapshot_after_crash(runtime, former, run)
                await runtime.host.checkouts.discard_all(former)
                await relocation.move(former, runtime.repositories[new])
            await runtime.db.transact(projects.rename, old, new)
            log.info("project renamed", project=new, formerly=old)


def stranded(conn: Connection, config: Config) -> list[Stranded]:
    known = {old for name, each in config.projects.items() for old in (name, *each.formerly)}
    if not (names := projects.stored_names(conn) - known):
        return []
    waiting = Counter(run.project for state in UNFINISHED for run in runs.find(conn, state=state))
    return [Stranded(project=name, unfinished_runs=waiting[name]) for name in sorted(names)]

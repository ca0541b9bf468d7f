from typing import Annotated

from fastapi import APIRouter, Query
from sqlalchemy import Connection

from agent_runtime.core.pages import Page
from agent_runtime.core.schema import now
from agent_runtime.features.usage import budgets, report
from agent_runtime.features.usage.budgets import Standing
from agent_runtime.features.usage.report import PersonUsage
from agent_runtime.http.access import Caller, Projects, TheRuntime

router = APIRouter(tags=["usage"])


class UsageReport(Page[PersonUsage]):
    budgets: list[Standing]
    """Today's budgets that apply to the caller: each project's, and the caller's own in it."""


@router.get("/usage")
async def get_usage(
    runtime: TheRuntime,
    caller: Caller,
    projects: Projects,
    days: Annotated[int, Query(ge=1, le=366, description="Calendar days, today included.")] = 7,
) -> UsageReport:
    """Tokens, cost and context fill by project and person, all on one page."""

    def gather(conn: Connection) -> UsageReport:
        items, standings, moment = [], [], now()
        for project in projects:
            budget = runtime.config.projects[project].budget
            items += report.of_project(conn, project, budget, days, moment)
            standings += budgets.standings(conn, project, budget, caller.person, moment)
        return UsageReport(items=list(runtime.masked(items)), budgets=standings)

    return await runtime.db.read(gather)

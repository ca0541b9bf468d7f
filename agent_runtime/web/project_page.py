"""A project's page."""

from fastapi import APIRouter, Response

from agent_runtime.core.pages import Window
from agent_runtime.runs import listing
from agent_runtime.web.visits import Visit, number, signed

router = APIRouter(include_in_schema=False)

_RUNS_A_PAGE = 30


@signed(router, "project")
async def project_page(visit: Visit) -> Response:
    visit.require_project(visit.subject)
    window = Window(number(visit.request.query_params.get("cursor")), _RUNS_A_PAGE)
    found = await visit.runtime.db.read(
        listing.listed, window, [visit.subject], listing.RunFilter()
    )
    return await visit.show(
        "project",
        project=visit.subject,
        runs=found.items,
        older=found.next_cursor,
        newest=window.cursor is None,
    )

from typing import Annotated

from fastapi import APIRouter, Query

from agent_runtime.core.pages import Page
from agent_runtime.features.search import query
from agent_runtime.features.search.query import Hit
from agent_runtime.http.access import Caller, Paging, Projects, TheRuntime
from agent_runtime.policy import roles

router = APIRouter(tags=["search"])


@router.get("/search")
async def search_memory(
    runtime: TheRuntime,
    caller: Caller,
    projects: Projects,
    window: Paging,
    q: Annotated[str, Query(min_length=1, max_length=200, description="Each word must be there.")],
    project: str | None = None,
) -> Page[Hit]:
    """Past runs, decisions, pins and hand-off summaries of the caller's projects, newest first."""
    if project is not None:
        roles.require_visible(runtime.config, caller, project, "project")
    return await runtime.db.read(query.search, projects, q, window)

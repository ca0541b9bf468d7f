from datetime import UTC, datetime

from fastapi import APIRouter
from pydantic import BaseModel

from agent_runtime.core.schema import now
from agent_runtime.execution import links
from agent_runtime.execution.runtime import Runtime
from agent_runtime.http.access import Caller, TheRuntime, VisibleRun
from agent_runtime.policy import roles

router = APIRouter(tags=["pages"])


class PageLink(BaseModel):
    url: str
    expires_at: datetime
    public: bool
    """False without a `public_url`: the address then works on the runtime's machine alone."""


@router.get("/runs/{run_id}/link")
async def get_run_link(runtime: TheRuntime, run: VisibleRun) -> PageLink:
    """The run's page. Whoever holds the address can read the runs of its change, and no others."""
    return _link(runtime, "run", run.id)


@router.get("/projects/{name}/link")
async def get_project_link(runtime: TheRuntime, caller: Caller, name: str) -> PageLink:
    """The list of the project's runs. Whoever holds the address can read every one of them."""
    roles.require_visible(runtime.config, caller, name, "project")
    return _link(runtime, "project", name)


def _link(runtime: Runtime, page: str, subject: str) -> PageLink:
    expires = int(now().timestamp() + runtime.config.limits.link_seconds)
    url = links.link(runtime, page, subject, expires=expires)
    return PageLink(
        url=url,
        public=bool(runtime.config.public_url),
        expires_at=datetime.fromtimestamp(expires, UTC),
    )

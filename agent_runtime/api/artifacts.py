from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from agent_runtime.core.pages import Page
from agent_runtime.http.access import Projects, TheRuntime, VisibleRun
from agent_runtime.web import downloads

router = APIRouter(tags=["artifacts"])


class Link(BaseModel):
    url: str


class Preset(BaseModel):
    name: str
    description: str
    topic: str | None
    paths: tuple[str, ...] | None


def _download(media_type: str) -> dict[str, Any]:
    responses = {
        200: {"content": {media_type: {}}},
        206: {"description": "The bytes that `Range` asked for."},
        304: {"description": "`If-None-Match` has the current ETag."},
        416: {"description": "`Range` starts beyond the end."},
    }
    return {"response_class": Response, "responses": responses}


@router.head("/runs/{run_id}/artifacts/{path:path}", include_in_schema=False)
@router.get("/runs/{run_id}/artifacts/{path:path}", **_download("*/*"))
async def get_artifact(
    runtime: TheRuntime, request: Request, run: VisibleRun, path: str
) -> Response:
    """One of the run's `artifacts` or `evidence`, as that run made it."""
    return downloads.one_file(runtime.storage, request, run, path)


@router.head("/runs/{run_id}/artifacts.zip", include_in_schema=False)
@router.get("/runs/{run_id}/artifacts.zip", **_download("application/zip"))
async def get_artifacts_zip(runtime: TheRuntime, request: Request, run: VisibleRun) -> Response:
    return await downloads.all_files(runtime.storage, request, run)


@router.get("/runs/{run_id}/artifact-link")
async def get_artifact_link(runtime: TheRuntime, run: VisibleRun, path: str | None = None) -> Link:
    """An address that needs no token, and expires. Without `path`, it leads to the zip."""
    return Link(url=downloads.download_link(runtime, run, path))


@router.get("/writers")
async def list_writers(runtime: TheRuntime, projects: Projects) -> Page[Preset]:
    """What a write run can name as its `preset`. Empty for a caller who has no project."""
    writers = runtime.config.writers if projects else {}
    items = [Preset(name=name, **dict(writer)) for name, writer in writers.items()]
    return Page(items=items, next_cursor=None)

"""The HTTP application. The middleware asks for a token on /openapi.json and all under /v1."""

from collections.abc import Sequence
from importlib.metadata import version

from fastapi import FastAPI

from agent_runtime.api import (
    approvals,
    artifacts,
    attachments,
    branches,
    changes,
    conversations,
    desk,
    discord,
    events,
    links,
    machines,
    next_steps,
    openapi,
    operations,
    problems,
    projects,
    questions,
    reload,
    runs,
    snapshots,
    tokens,
)
from agent_runtime.api.middleware import RequestMiddleware
from agent_runtime.execution.feature import Feature
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.catalog import FEATURES
from agent_runtime.web import change_pages, downloads, previews, project_page, run_page, stray_links

_V1 = (
    runs,
    next_steps,
    attachments,
    approvals,
    branches,
    changes,
    questions,
    conversations,
    desk,
    projects,
    events,
    tokens,
    discord,
    artifacts,
    snapshots,
    links,
    reload,
    machines,
)


def create_app(runtime: Runtime, features: Sequence[Feature] = FEATURES) -> FastAPI:
    app = FastAPI(
        title="Simdeong",
        version=version("simdeong"),
        openapi_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.runtime, app.state.features = runtime, features
    problems.install(app)
    app.add_middleware(RequestMiddleware, runtime=runtime)
    of_features = (router for feature in features for router in feature.routers)
    for router in (*(module.router for module in _V1), *of_features):
        app.include_router(router, prefix="/v1")
    app.include_router(openapi.router)
    # These check access themselves: by a signed link, or route by route.
    for module in (operations, run_page, change_pages, previews, project_page, downloads):
        app.include_router(module.router)
    app.include_router(stray_links.router)
    return app

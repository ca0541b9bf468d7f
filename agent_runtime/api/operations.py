"""Routes for operators: liveness, readiness and metrics."""

from fastapi import APIRouter, Depends
from fastapi.responses import PlainTextResponse

from agent_runtime.api.machines import VisiblePool
from agent_runtime.core import events
from agent_runtime.core.errors import Unavailable
from agent_runtime.core.sentences import say
from agent_runtime.http.access import Projects, TheRuntime, authenticate
from agent_runtime.machines.overview import overview

router = APIRouter(tags=["operations"])


@router.get("/healthz")
async def health() -> dict[str, str]:
    """Answers while the process lives. It needs no token."""
    return {"status": "ok"}


@router.get("/readyz", dependencies=[Depends(authenticate)])
async def readiness(runtime: TheRuntime) -> dict[str, str]:
    """503 while the database does not answer, or the runtime is stopping.

    `degraded`, with a `cause`, while the pool can start no work. That is still a 200: a proxy that
    shut the runtime off would also keep its machines from coming back.
    """
    if runtime.stopping:
        raise Unavailable(say("refusal.stopping"), code="stopping")
    await runtime.db.read(events.latest)
    pool = await overview(runtime.machines, runtime.db, runtime.config)
    if pool and pool.hindrance:
        return {"status": "degraded", "cause": pool.hindrance}
    return {"status": "ready"}


@router.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(
    runtime: TheRuntime, projects: Projects, pool: VisiblePool
) -> PlainTextResponse:
    """Prometheus metrics: of the caller's projects alone, and of the pool."""
    from agent_runtime.api import metrics

    text = await runtime.db.read(metrics.exposition, projects, pool, runtime.machines.losses)
    return PlainTextResponse(text, media_type="text/plain; version=0.0.4")

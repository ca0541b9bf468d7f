"""Answers a page's link whose end was cut off or added to. Its routes must come last."""

import asyncio

from fastapi import APIRouter, Request, Response

from agent_runtime.web import rendering

router = APIRouter(include_in_schema=False)


@router.get("/run/{rest:path}")
@router.get("/project/{rest:path}")
async def stray_link(request: Request) -> Response:
    return await asyncio.to_thread(rendering.page, request, "refusal", 404, code="bad_link")

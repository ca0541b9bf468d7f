import errno

import httpx
import pytest
from fastapi import FastAPI

from agent_runtime.api import problems


@pytest.mark.parametrize(
    ("number", "expected"), [(errno.ENOSPC, (503, "disk")), (errno.EIO, (500, "internal"))]
)
async def test_a_full_disk_is_a_passing_problem(number, expected):
    problems.install(app := FastAPI())

    @app.get("/")
    async def failing():
        raise OSError(number, "It failed.")

    transport = httpx.ASGITransport(app, raise_app_exceptions=False)
    async with httpx.AsyncClient(transport=transport) as client:
        response = await client.get("http://runtime/")
    assert (response.status_code, response.json()["code"]) == expected

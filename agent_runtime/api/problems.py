"""The one place where errors become `application/problem+json`."""

import errno
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict
from starlette.exceptions import HTTPException

from agent_runtime.core.errors import Invalid, SimdeongError
from agent_runtime.core.faults import describe
from agent_runtime.core.sentences import Sentence, say

MEDIA_TYPE = "application/problem+json"

# Seconds by error code. Nobody knows when these conditions end, so this is only a hint.
_RETRY_AFTER = {"queue_full": 5, "database": 5, "disk": 30}


class Problem(BaseModel):
    """An error, as in RFC 9457. Some codes add fields."""

    model_config = ConfigDict(extra="allow", json_schema_serialization_defaults_required=True)

    type: str = "about:blank"
    title: str
    status: int
    code: str
    """A stable name for programs to test."""
    detail: str
    """What happened and what to do next, for people."""
    sentence: Sentence | None = None
    """The `detail` in each language. Errors that only programs can cause are in English alone."""


def problem(status: int, code: str, detail: Sentence | str, **extra: Any) -> JSONResponse:
    body = Problem(title=HTTPStatus(status).phrase, status=status, code=code, detail=str(detail))
    if isinstance(detail, Sentence):
        body.sentence = detail
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    if seconds := extra.get("retry_after", _RETRY_AFTER.get(code)):
        headers["Retry-After"] = str(seconds)
    return JSONResponse(body.model_dump() | extra, status, headers, MEDIA_TYPE)


def refusal(request: Request, error: SimdeongError) -> JSONResponse:
    detail = request.app.state.runtime.masked(error.message)
    return problem(error.status, error.code, detail, **error.extra)


def install(app: FastAPI) -> None:
    @app.exception_handler(SimdeongError)
    async def known(request: Request, error: SimdeongError) -> JSONResponse:
        return refusal(request, error)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> JSONResponse:
        if isinstance(error.body, bytes):
            return refusal(request, Invalid("Send JSON, with `Content-Type: application/json`."))
        faults = [{**fault, "loc": fault["loc"][1:] or fault["loc"]} for fault in error.errors()]
        return refusal(request, Invalid(describe(faults)))

    @app.exception_handler(HTTPException)
    async def plain(request: Request, error: HTTPException) -> JSONResponse:
        # An id that someone typed matches no route if it has a slash.
        detail = say("refusal.unknown_address") if error.status_code == 404 else error.detail
        response = problem(error.status_code, HTTPStatus(error.status_code).name.lower(), detail)
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(OSError)
    async def full(request: Request, error: OSError) -> JSONResponse:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise error
        return problem(503, "disk", say("refusal.disk_full"))

    @app.exception_handler(Exception)
    async def unexpected(request: Request, error: Exception) -> JSONResponse:
        return problem(500, "internal", say("refusal.internal"))

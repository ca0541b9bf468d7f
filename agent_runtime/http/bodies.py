"""Bounds a request's body, and refuses JSON that could not be stored or sent back."""

import asyncio
import codecs
import math
from contextlib import suppress
from itertools import repeat
from typing import Any, NamedTuple

from pydantic_core import from_json
from starlette.requests import Request
from starlette.types import Message, Receive

from agent_runtime.core.errors import Invalid, TooLarge, Unavailable
from agent_runtime.core.secrets import Secrets
from agent_runtime.core.sentences import Sentence, say

MAX_DEPTH = 32


class BodyLimits(NamedTuple):
    mebibytes: int
    values: int
    """Limited because each invalid value costs a validation error, far more than its two bytes."""


_USUAL = BodyLimits(1, 20_000)
_EVIDENCE = BodyLimits(10, 500_000)
FILE_ROUTES = ("/v1/attachments", "/v1/investigations/import")
"""These routes read a file from the body, with `read_file` and a limit of their own."""
_SMALL = 64 * 1024
_TOO_DEEP = f"The JSON nests deeper than {MAX_DEPTH} levels."


async def read_checked(request: Request, secrets: Secrets) -> Receive:
    """Reads and checks the body. The route gets it from the `receive` that this returns."""
    headers, path = request.headers, request.scope["path"]
    length = headers.get("content-length", "0")
    if (length == "0" and "transfer-encoding" not in headers) or path in FILE_ROUTES:
        return request.receive
    limits = _EVIDENCE if path.startswith("/v1/investigations") else _USUAL
    _require_fit(int(length), limits)
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        _require_fit(len(data), limits)
    body = bytes(data).removeprefix(codecs.BOM_UTF8)
    if body and "json" in headers.get("content-type", "").lower():
        if len(body) < _SMALL:
            _check_json(body, limits)
        else:
            await asyncio.to_thread(_check_json, body, limits)
        # A route masks inside its transaction, where it cannot wait for the scanner. Knowing the
        # body's secrets, it keeps them out of the search index, and cuts no title through one.
        if limits is _USUAL:
            with suppress(Unavailable, OSError):  # They are masked when they leave in any case.
                await secrets.learn(body.decode())
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def receive() -> Message:
        return unread.pop() if unread else await request.receive()

    return receive


async def read_file(request: Request, limit: int, name: Sentence | str) -> bytes:
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        if len(data) > limit:
            raise TooLarge(say("refusal.file_too_large", name=name, mebibytes=limit // 2**20))
    return bytes(data)


def _require_fit(size: int, limits: BodyLimits) -> None:
    if size > limits.mebibytes * 2**20:
        raise TooLarge(say("refusal.body_too_large", mebibytes=limits.mebibytes))


def _check_json(body: bytes, limits: BodyLimits) -> None:
    level, seen = [("body", _parse(body))], 0
    for depth in range(MAX_DEPTH + 1):
        below: list[tuple[str, Any]] = []
        for field, value in level:
            if "\0" in field or (isinstance(value, str) and "\0" in value):
                raise Invalid(say("refusal.nul_in_field", field=field[:100]), code="bad_json")
            if isinstance(value, float) and math.isinf(value):
                raise Invalid(f"{field[:100]}: the number is too large.", code="bad_json")
            if isinstance(value, list | dict):
                if depth == MAX_DEPTH:
                    raise Invalid(_TOO_DEEP, code="bad_json")
                if (seen := seen + len(value)) > limits.values:
                    raise TooLarge(f"The JSON has over {limits.values:,} values.")
                below += value.items() if isinstance(value, dict) else zip(repeat(field), value)
        if not (level := below):
            return


def _parse(body: bytes) -> Any:
    # Python's own parser would let NaN, UTF-16 and lone surrogates through.
    try:
        return from_json(body, allow_inf_nan=False)
    except ValueError as error:
        cause = f"The body is not strict JSON in UTF-8 (no NaN, no lone surrogate): {error}."
        raise Invalid(_TOO_DEEP if "recursion" in cause else cause, code="bad_json") from None

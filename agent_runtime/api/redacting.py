"""Masks secrets in every JSON answer of the API, so that no route can forget to."""

import asyncio

from pydantic_core import from_json, to_json
from starlette.datastructures import MutableHeaders
from starlette.types import Message, Send

from agent_runtime.core.redaction import Redactor

_JSON = ("application/json", "application/problem+json")
_SMALL = 256 * 1024


def redacting(send: Send, redactor: Redactor) -> Send:
    start: Message | None = None
    chunks: list[bytes] = []

    async def send_redacted(message: Message) -> None:
        nonlocal start
        if message["type"] == "http.response.start":
            if MutableHeaders(scope=message).get("content-type") in _JSON:
                start = message
                return
        elif start:
            chunks.append(message["body"])
            if message.get("more_body"):
                return
            if body := b"".join(chunks):
                body = await _redacted(body, redactor)
                MutableHeaders(scope=start)["content-length"] = str(len(body))
            await send(start)
            message = {**message, "body": body}
        await send(message)

    return send_redacted


async def _redacted(body: bytes, redactor: Redactor) -> bytes:
    def apply() -> bytes:
        shown = redactor.apply(value := from_json(body))
        return body if shown is value else to_json(shown)

    if len(body) < _SMALL and redactor.is_plainly_clean(from_json(body)):
        return body
    return await asyncio.to_thread(apply)

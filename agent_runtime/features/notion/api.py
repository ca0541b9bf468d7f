"""A client for Notion's API, which turns failures into readable errors."""

import logging
from collections.abc import AsyncIterator
from typing import Any

from agent_runtime.core.errors import ConfigError, MissingExtra, Unavailable
from agent_runtime.features.notion.blocks import Json

VERSION = "2026-03-11"

_DAY = 86_400
_HINTS = {
    401: " Check the token.",
    403: " Give the connection the rights to read, insert and update content.",
    404: " Share the page or database with the connection.",
}


class NotionError(Unavailable):
    def __init__(
        self, message: str, http_status: int | None = None, retry_after: float = 0
    ) -> None:
        super().__init__(message, code="notion")
        self.http_status, self.retry_after = http_status, retry_after


class Api:
    def __init__(self, token: str, base_url: str) -> None:
        try:
            from notion_client import AsyncClient, RetryOptions
        except ImportError:
            raise MissingExtra("Notion", "notion") from None
        if not (token.isascii() and token.isprintable()):
            raise ConfigError("Notion's token holds characters that no token has. Copy it again.")
        self._client = AsyncClient(
            auth=token,
            base_url=base_url.rstrip("/"),
            notion_version=VERSION,
            logger=logging.getLogger(__name__),
            log_level=logging.ERROR,
            # The library retries only safe requests. Its default cap would cut Retry-After short.
            retry=RetryOptions(max_retries=2, max_retry_delay_ms=_DAY * 1000),
        )
        self._me: str | None = None

    async def call(
        self, method: str, path: str, body: Json | None = None, **query: str | int
    ) -> Any:
        import httpx
        from notion_client.errors import HTTPResponseError, RequestTimeoutError

        try:
            return await self._client.request(path, method, query, body)
        except HTTPResponseError as error:
            wait = error.headers.get("retry-after", "")
            raise NotionError(
                f"Notion answered {error.status}: {error!s:.500}{_HINTS.get(error.status, '')}",
                error.status,
                min(float(wait), _DAY) if wait.isdecimal() else 0,
            ) from None
        except (RequestTimeoutError, httpx.HTTPError, ValueError) as error:
            raise NotionError(f"Notion gave no usable answer: {error!r:.300}") from None

    async def children(self, block_id: str) -> AsyncIterator[Json]:
        query: dict[str, Any] = {"page_size": 100}
        while True:
            page = await self.call("GET", f"blocks/{block_id}/children", **query)
            for child in page["results"]:
                yield child
            if not page["has_more"]:
                return
            query["start_cursor"] = page["next_cursor"]

    async def own_children(self, block_id: str, kind: str) -> list[Json]:
        """The child blocks that this connection created. What people wrote is never touched."""
        self._me = self._me or (await self.call("GET", "users/me"))["id"]
        return [
            child
            async for child in self.children(block_id)
            if child["type"] == kind and child["created_by"]["id"] == self._me
        ]

    async def page(self, page_id: str | None) -> Json | None:
        """Returns None if the page does not exist or is in the trash."""
        try:
            found = await self.call("GET", f"pages/{page_id}") if page_id else None
        except NotionError as error:
            if error.http_status != 404:
                raise
            return None
        return None if found is None or found["in_trash"] else dict(found)

    async def close(self) -> None:
        await self._client.aclose()

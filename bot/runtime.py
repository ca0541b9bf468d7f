"""The runtime's HTTP API, as the bot itself or on behalf of a person."""

from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import discord
import httpx
from msgspec import Struct, convert, json, to_builtins

from bot.models import Problem, Sentence

T = TypeVar("T")


class Page(Struct):
    """A page of any list, before its items are given their type."""

    items: list[object]
    next_cursor: str | None = None


class Refusal(Exception):
    """An error response. `code` is stable; `detail` is the runtime's English message."""

    def __init__(
        self, status: int, code: str, detail: str, sentence: Sentence | None = None
    ) -> None:
        super().__init__(detail)
        self.sentence = sentence
        self.status, self.code, self.detail = status, code, detail

    @property
    def is_unknown_place(self) -> bool:
        """Whether the channel or thread that was named is none of Simdeong's."""
        return self.status == 404 and self.code != "project_gone"


class Unreachable(Exception):
    """The runtime did not answer. A request that has an idempotency key can be repeated."""


class Token:
    """The bot's token for the runtime: a value, or a file that the runtime writes as it starts."""

    def __init__(self, source: str | Path) -> None:
        self._source = source
        self.value = source if isinstance(source, str) else ""

    def reload(self) -> None:
        if isinstance(self._source, str):
            return
        try:
            self.value = self._source.read_text().strip()
        except FileNotFoundError:
            self.value = ""
        if not self.value:
            raise Unreachable(f"the runtime has not written {self._source} yet")


@dataclass(frozen=True)
class Runtime:
    http: httpx.AsyncClient
    token: Token
    person: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def at(cls, url: str, token: str | Path) -> "Runtime":
        http = httpx.AsyncClient(
            base_url=url, timeout=httpx.Timeout(60, connect=5), trust_env=False
        )
        return cls(http, Token(token))

    def acting_for(self, user: discord.User | discord.Member) -> "Runtime":
        roles = user.roles if isinstance(user, discord.Member) else []
        person = {
            "X-Discord-User": str(user.id),
            "X-Discord-Roles": ",".join(str(role.id) for role in roles),
            "X-Discord-Name": quote(user.display_name, safe=""),
        }
        return replace(self, person=person)

    async def get(self, record: type[T], path: str, /, **query: Any) -> T:
        return json.decode(await self.download(path, **query), type=record)

    async def items(self, record: type[T], path: str, /, **query: Any) -> list[T]:
        """Every item of a list, through all its pages."""
        page = await self.get(Page, path, **query)
        found = page.items
        while page.next_cursor:
            page = await self.get(Page, path, **query, cursor=page.next_cursor)
            found += page.items
        return [convert(item, record) for item in found]

    async def download(self, path: str, /, **query: Any) -> bytes:
        return (await self.request("GET", path, query=query)).content

    async def download_within(self, limit: int, path: str, /) -> bytes | None:
        """None for a body of more than `limit` bytes, which is then left unread."""
        response = await self.request("GET", path, limit=limit)
        return None if _is_over(response, limit) else response.content

    async def post(self, path: str, body: Struct | None = None, /, *, key: object = None) -> None:
        """`key` is the idempotency key: the id of the message or interaction behind the request."""
        await self.request("POST", path, body, key=key)

    async def post_for(
        self, record: type[T], path: str, body: Struct | bytes | None = None, /, **query: Any
    ) -> T:
        """Posts, and reads the answer as a `record`."""
        response = await self.request("POST", path, body, query=query)
        return json.decode(response.content, type=record)

    async def request(
        self,
        method: str,
        path: str,
        body: Struct | bytes | None = None,
        *,
        query: Mapping[str, Any] | None = None,
        key: object = None,
        limit: int | None = None,
    ) -> httpx.Response:
        request = self.http.build_request(
            method,
            path,
            params={name: value for name, value in (query or {}).items() if value is not None},
            headers={**self.person, **({"Idempotency-Key": str(key)} if key else {})},
            content=body if isinstance(body, bytes) else None,
            json=None if isinstance(body, bytes) else to_builtins(body),
        )
        if not self.token.value:
            self.token.reload()
        response = await self._send(request, limit)
        if response.status_code == 401:
            # A restarted runtime may have written a new token.
            self.token.reload()
            response = await self._send(request, limit)
        if response.is_error:
            raise _error(response)
        return response

    async def _send(self, request: httpx.Request, limit: int | None) -> httpx.Response:
        request.headers["Authorization"] = f"Bearer {self.token.value}"
        try:
            async with aclosing(await self.http.send(request, stream=True)) as response:
                if response.is_error or not _is_over(response, limit):
                    await response.aread()
                return response
        except httpx.TransportError as error:
            raise Unreachable(f"no answer from {self.http.base_url}: {error!r}") from error


def segment(text: str) -> str:
    """A value that a person typed, as exactly one segment of a URL's path."""
    return quote(text, safe="").replace(".", "%2E")


def _is_over(response: httpx.Response, limit: int | None) -> bool:
    return limit is not None and int(response.headers.get("content-length", 0)) > limit


def _error(response: httpx.Response) -> Refusal | Unreachable:
    try:
        problem = json.decode(response.content, type=Problem)
        return Refusal(response.status_code, problem.code, problem.detail, problem.sentence)
    except ValueError:
        # No problem document: this is a proxy's page, or a crash.
        if response.status_code in (502, 503, 504):
            return Unreachable(f"{response.url} answered {response.status_code}")
        return Refusal(response.status_code, "error", response.reason_phrase)

"""The runtime's HTTP API, as the bot itself or on behalf of a person."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import discord
import httpx

Json = dict[str, Any]


class Refusal(Exception):
    """The runtime said no. `code` is stable; `detail` is its own English sentence."""

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(detail)
        self.status, self.code, self.detail = status, code, detail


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

    async def get(self, path: str, /, **query: Any) -> Json:
        return _json(await self.request("GET", path, query=query))

    async def items(self, path: str, /, **query: Any) -> list[Json]:
        """Every item of a list, through all its pages."""
        page = await self.get(path, **query)
        found: list[Json] = page["items"]
        while page.get("next_cursor"):
            page = await self.get(path, **query, cursor=page["next_cursor"])
            found += page["items"]
        return found

    async def download(self, path: str, /, **query: Any) -> bytes:
        return (await self.request("GET", path, query=query)).content

    async def post(
        self, path: str, body: Json | bytes | None = None, /, *, key: object = None, **query: Any
    ) -> Json:
        """`key` is the idempotency key: the id of the message or interaction behind the request."""
        return _json(await self.request("POST", path, body, query=query, key=key))

    async def put(self, path: str, body: Json) -> Json:
        return _json(await self.request("PUT", path, body))

    async def patch(self, path: str, body: Json) -> Json:
        return _json(await self.request("PATCH", path, body))

    async def request(
        self,
        method: str,
        path: str,
        body: Json | bytes | None = None,
        *,
        query: Json | None = None,
        key: object = None,
    ) -> httpx.Response:
        request = self.http.build_request(
            method,
            path,
            params={name: value for name, value in (query or {}).items() if value is not None},
            headers={**self.person, **({"Idempotency-Key": str(key)} if key else {})},
            content=body if isinstance(body, bytes) else None,
            json=None if isinstance(body, bytes) else body,
        )
        if not self.token.value:
            self.token.reload()
        response = await self._send(request)
        if response.status_code == 401:
            # A restarted runtime may have written a new token.
            self.token.reload()
            response = await self._send(request)
        if response.is_error:
            raise _error(response)
        return response

    async def _send(self, request: httpx.Request) -> httpx.Response:
        request.headers["Authorization"] = f"Bearer {self.token.value}"
        try:
            return await self.http.send(request)
        except httpx.TransportError as error:
            raise Unreachable(f"no answer from {self.http.base_url}: {error!r}") from error


def segment(text: str) -> str:
    """A value that a person typed, as exactly one segment of a URL's path."""
    return quote(text, safe="").replace(".", "%2E")


def _json(response: httpx.Response) -> Json:
    return response.json() if response.content else {}


def _error(response: httpx.Response) -> Refusal | Unreachable:
    try:
        problem = response.json()
        return Refusal(response.status_code, problem["code"], problem["detail"])
    except (ValueError, KeyError, TypeError):
        # No problem document: this is a proxy's page, or a crash.
        if response.status_code in (502, 503, 504):
            return Unreachable(f"{response.url} answered {response.status_code}")
        return Refusal(response.status_code, "error", response.reason_phrase)

"""How commands ask a running runtime."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import httpx

from agent_runtime.core.config import load_config
from agent_runtime.core.errors import ConfigError, Invalid, SimdeongError, Unavailable
from agent_runtime.core.storage import Storage

TOKEN = "SIMDEONG_TOKEN"


@dataclass(frozen=True)
class Api:
    url: str
    token: str = field(repr=False)

    @classmethod
    def with_token(cls, url: str | None, config: Path | None) -> Self:
        """As the token in the environment."""
        token = os.environ.get(TOKEN, "").strip()
        if not (token and token.isascii() and token.isprintable()):
            raise ConfigError(f"Set {TOKEN} to a token from `simdeong token create`.")
        return cls((url or load_config(config).local_url).rstrip("/"), token)

    @classmethod
    def on_host(cls, data_dir: Path) -> Self:
        """As the bot, at the address that the runtime left: `listen` may have been edited since."""
        storage = Storage(data_dir)
        try:
            return cls(storage.address.read_text(), storage.bot_token.read_text().strip())
        except FileNotFoundError:
            raise Unavailable(f"No runtime answers for {data_dir}.") from None
        except OSError as error:
            raise Invalid(
                f"{error.filename}: {error.strerror}. Run this as the runtime's user."
            ) from None

    def ask(self, method: str, path: str, *, seconds: float = 30, **query: str | int | None) -> str:
        """The answer's JSON. A refusal is raised with its code."""
        given = {name: value for name, value in query.items() if value is not None}
        url, headers = self.url + path, {"Authorization": f"Bearer {self.token}"}
        try:
            response = httpx.request(
                method, url, params=given, headers=headers, timeout=seconds, trust_env=False
            )
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise Unavailable(f"The runtime at {self.url} does not answer: {error}") from None
        kind = response.headers.get("content-type", "")
        if kind.startswith("application/problem+json"):
            problem = response.json()
            raise SimdeongError(problem["detail"], code=problem.get("code"))
        if not (response.is_success and kind.startswith("application/json")):
            raise Unavailable(f"{self.url} answered {response.status_code}, but not as Simdeong.")
        return response.text

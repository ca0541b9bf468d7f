"""The ChatGPT login that all Codex processes share.

A refresh token works only once, and Codex locks it only within one process. So engines never get
it: each gets only the access token, and asks the runtime when that has expired.
"""

import asyncio
import contextlib
import json
from pathlib import Path
from typing import Protocol
from weakref import WeakValueDictionary

from codex_cli_bin import bundled_codex_path

from agent_runtime.core.errors import ConfigError
from agent_runtime.core.sentences import say
from agent_runtime.core.view import Mount, View
from agent_runtime.engines import codex_settings
from agent_runtime.engines.channel import Json
from agent_runtime.engines.codex_rpc import ARGUMENTS, AppServer
from agent_runtime.engines.protocol import EngineError
from agent_runtime.engines.sandbox import Sandbox

_renewing: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()


class Login(Protocol):
    def tokens(self) -> Json: ...

    async def renewed(self, stale: Json) -> Json: ...


class CodexLogin:
    def __init__(self, folder: Path, environment: dict[str, str]) -> None:
        """`environment` is what Codex needs to reach the network."""
        self._folder = folder
        self._environment = {**environment, "HOME": str(folder), "CODEX_HOME": str(folder)}

    def command(self, *, browser: bool) -> tuple[list[str], dict[str, str]]:
        """With `browser`, the login returns to this machine's port 1455. Else it shows a code."""
        return [
            *self._codex(),
            "login",
            *(() if browser else ("--device-auth",)),
        ], self._environment

    def tokens(self) -> Json:
        try:
            saved = json.loads((self._folder / "auth.json").read_bytes())["tokens"]
            return {"accessToken": saved["access_token"], "chatgptAccountId": saved["account_id"]}
        except (OSError, ValueError, LookupError, TypeError):
            raise ConfigError(
                say("engine_error.codex_not_logged_in", remedy=say("engine_error.codex_login"))
            ) from None

    async def renewed(self, stale: Json) -> Json:
        """Returns tokens newer than `stale`. Concurrent callers share one refresh."""
        async with _renewing.setdefault(self._folder, asyncio.Lock()):
            if self.tokens() == stale:
                await self._refresh(stale)
            if (fresh := self.tokens()) == stale:
                raise ConfigError(
                    say("engine_error.codex_login_expired", remedy=say("engine_error.codex_login"))
                )
            return fresh

    async def _refresh(self, stale: Json) -> None:
        # No agent runs in this process, so it needs no sandbox.
        view = View((Mount(self._folder, "/login"),), cwd="/login", env=self._environment)
        process = await Sandbox(False).spawn(view, [*self._codex(), *ARGUMENTS], piped=True)
        server = AppServer(process, lambda _: None)
        try:
            # It can refresh and then fail at something else. The saved tokens tell.
            with contextlib.suppress(EngineError):
                await server.initialize()
                if self.tokens() == stale:  # On an Enterprise or Edu plan, its start refreshes.
                    await server.call("account/read", {"refreshToken": True})
        finally:
            await server.close()

    def _codex(self) -> list[str]:
        settings = codex_settings.assignments(codex_settings.QUIET)
        return [str(bundled_codex_path()), *(f"--config={setting}" for setting in settings)]

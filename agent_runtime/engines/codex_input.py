"""Sends people's words to a Codex thread: into its turn in progress, or as a new turn."""

import asyncio
from collections.abc import Sequence

from agent_runtime.engines.channel import Json
from agent_runtime.engines.codex_rpc import AppServer, Rejected


class CodexInput:
    """One turn of ours can take several of Codex's, as when an answer comes after its last word."""

    def __init__(self, server: AppServer, thread: str, cwd: str, options: Json) -> None:
        """`options` are the parameters that each `turn/start` gets."""
        self.turn_id: str | None = None
        """Codex's latest turn. None until the first has started."""
        self.idle = asyncio.Event()
        """Set while Codex has no turn, and has been asked for none."""
        self.idle.set()
        self._server, self._thread, self._cwd, self._options = server, thread, cwd, options
        self._started = asyncio.Event()
        self._sending = asyncio.Lock()

    def turn_started(self, turn_id: str) -> None:
        self.turn_id = turn_id
        self._started.set()

    def turn_ended(self) -> None:
        self._started.set()
        self.idle.set()

    async def send(self, text: str, images: Sequence[str] = ()) -> None:
        """`images` are URLs. With no text, a new turn just asks the model again.

        Raises `Rejected` if the turn in progress takes no input, as at its very end.
        """
        content = [{"type": "text", "text": text}] if text or images else []
        content += ({"type": "image", "url": url} for url in images)
        params = {"threadId": self._thread, "input": content}
        async with self._sending:
            await self._disable_skills(text)
            if not self.idle.is_set():
                await self._started.wait()
            if self.idle.is_set():
                await self._start(params)
            elif content:
                await self._server.call("turn/steer", {**params, "expectedTurnId": self.turn_id})

    async def _start(self, params: Json) -> None:
        self.idle.clear()
        self._started.clear()
        try:
            await self._server.call("turn/start", params | self._options)
        except Rejected:
            self.turn_ended()
            raise

    async def _disable_skills(self, text: str) -> None:
        """For `$name`, Codex would load that skill from the checkout, which an agent can edit."""
        if "$" not in text:
            return
        listed = await self._server.call("skills/list", {"cwds": [self._cwd], "forceReload": True})
        names = {skill["name"] for folder in listed["data"] for skill in folder["skills"]}
        if names:
            off = [{"name": name, "enabled": False} for name in sorted(names)]
            edit = {"keyPath": "skills.config", "value": off, "mergeStrategy": "replace"}
            await self._server.call(
                "config/batchWrite", {"edits": [edit], "reloadUserConfig": True}
            )

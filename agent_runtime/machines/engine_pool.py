"""Keeps a conversation's engine warm between its turns. No engine ever serves two conversations."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from weakref import WeakSet

from agent_runtime.core.config import Config
from agent_runtime.engines.codex_login import Login
from agent_runtime.engines.launch import start_engine
from agent_runtime.engines.protocol import Engine, Launch
from agent_runtime.engines.sandbox import Sandbox


@dataclass(frozen=True)
class OpenEngine:
    """A running engine, and the thread (the engine's session) that it has open."""

    engine: Engine
    launch: Launch
    thread: str
    unused: bool = False
    """True for a spare, whose thread has had no turn yet."""

    def fits(self, launch: Launch, thread: str | None) -> bool:
        same_process = replace(self.launch, instructions=launch.instructions) == launch
        return (
            same_process and thread == (None if self.unused else self.thread) and self.engine.alive
        )


class EnginePool:
    def __init__(self, config: Config, sandbox: Sandbox) -> None:
        self._config, self._sandbox = config, sandbox
        self._idle: dict[str, tuple[OpenEngine, asyncio.TimerHandle]] = {}
        self._current: WeakSet[Engine] = WeakSet()
        self._closing: dict[asyncio.Task[None], str] = {}
        self.login: Login | None = None
        """Stands for the ChatGPT login, on a machine that does not have it."""
        self.on_stop: Callable[[], None] = lambda: None
        """Called when a warm engine has been stopped."""

    def adopt(self, config: Config, sandbox: Sandbox) -> None:
        """No engine that was started under the old config is kept for a later run."""
        self._config, self._sandbox, self._current = config, sandbox, WeakSet()

    def is_warm(self, conversation_id: str) -> bool:
        return conversation_id in self._idle

    def renew(self, conversation_id: str) -> bool:
        """Starts a warm engine's idle time again. False if the conversation has none."""
        idle = self._idle.get(conversation_id)
        if idle is None or not idle[0].engine.alive:
            self._drop(conversation_id)
            return False
        opened, timer = self._idle.pop(conversation_id)
        timer.cancel()
        self.keep(conversation_id, opened)
        return True

    async def take(self, conversation_id: str, launch: Launch, thread: str | None) -> OpenEngine:
        """Reuses a matching warm engine, or starts one. If `thread` is lost, it has a new one."""
        if idle := self._idle.get(conversation_id):
            opened, timer = idle
            if opened.fits(launch, thread):
                timer.cancel()
                del self._idle[conversation_id]
                opened.engine.adopt(launch)
                return OpenEngine(opened.engine, launch, opened.thread)
        # Two processes cannot write one thread.
        await self.evict(conversation_id)
        return await self.start(launch, thread)

    async def start(self, launch: Launch, thread: str | None = None) -> OpenEngine:
        current = self._current
        engine = await start_engine(self._config, self._sandbox, launch, self.login)
        current.add(engine)
        try:
            return OpenEngine(engine, launch, await engine.open_thread(thread))
        except BaseException:
            await engine.close()
            raise

    def keep(self, conversation_id: str, opened: OpenEngine) -> None:
        limits = self._config.limits
        later = asyncio.get_running_loop().call_later
        timer = later(limits.idle_engine_seconds, self._drop, conversation_id)
        self._idle[conversation_id] = opened, timer
        if opened.engine not in self._current:
            self._drop(conversation_id)
        if len(self._idle) > limits.concurrent_runs:
            self._drop(next(iter(self._idle)))

    async def evict(self, conversation_id: str) -> None:
        self._drop(conversation_id)
        if closing := [task for task, owner in self._closing.items() if owner == conversation_id]:
            await asyncio.wait(closing)

    async def close(self) -> None:
        for conversation_id in list(self._idle):
            self._drop(conversation_id)
        await asyncio.gather(*self._closing)

    def _drop(self, conversation_id: str) -> None:
        if idle := self._idle.pop(conversation_id, None):
            opened, timer = idle
            timer.cancel()
            task = asyncio.create_task(opened.engine.close())
            self._closing[task] = conversation_id
            task.add_done_callback(self._closing.pop)
            task.add_done_callback(lambda _: self.on_stop())

"""The cache of built environments. Above its size cap, the least recently used are removed."""

import asyncio
import contextlib
import os
import secrets
import weakref
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import cached_property
from pathlib import Path

from agent_runtime.core.storage import remove_tree
from agent_runtime.environments.environment import Environment


class Cache:
    def __init__(self, root: Path, most_bytes: float) -> None:
        self._root, self.most_bytes = root.resolve(), most_bytes
        self._users: Counter[str] = Counter()
        self._locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self._to_remove: list[Path] = []

    def has(self, key: str) -> bool:
        return key in self._built

    @contextlib.asynccontextmanager
    async def hold(
        self, key: str, build: Callable[[Path], Awaitable[Environment]]
    ) -> AsyncIterator[Environment]:
        """Yields the key's environment, safe from eviction. Concurrent callers share one build."""
        self._users[key] += 1
        try:
            async with self._locks.setdefault(key, asyncio.Lock()):
                if not (self.has(key) and self._built[key].folder.is_dir()):
                    self._built[key] = await self._build(key, build)
                    await self.trim()
            os.utime((environment := self._built[key]).folder)
            yield environment
        finally:
            self._users -= Counter([key])

    async def trim(self) -> None:
        """Evicts down to the cap, but never an environment in use or the most recently used."""
        for key in [key for key, each in self._built.items() if not each.folder.is_dir()]:
            del self._built[key]
        size = sum(each.contents.size for each in self._built.values())
        by_age = sorted(self._built.items(), key=lambda pair: pair[1].last_used)
        for key, environment in by_age[:-1]:
            if size > self.most_bytes and not self._users[key]:
                size -= environment.contents.size
                self._built.pop(key).withdraw()
                self._to_remove.append(environment.folder)
        while self._to_remove:
            with contextlib.suppress(OSError):  # What is left is tried again after the next start.
                await asyncio.to_thread(remove_tree, self._to_remove.pop())

    async def _build(
        self, key: str, build: Callable[[Path], Awaitable[Environment]]
    ) -> Environment:
        # Each build gets a unique name: a checkout's overlay layers fit only the build under them.
        folder = self._root / f"{key}-{secrets.token_hex(4)}"
        folder.mkdir(parents=True)
        try:
            return await build(folder)
        except BaseException:
            await asyncio.to_thread(remove_tree, folder)
            raise

    @cached_property
    def _built(self) -> dict[str, Environment]:
        found = {}
        for folder in self._root.glob("*"):
            try:
                environment = Environment.load(folder)
                found[environment.contents.key] = environment
            except (OSError, ValueError):
                self._to_remove.append(folder)
        return found

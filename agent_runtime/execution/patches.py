"""Patches for people to read. Each is made once, however many people open it."""

import asyncio
import re
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from agent_runtime.core import secret_scanner
from agent_runtime.core.secrets import Secrets
from agent_runtime.workspace import leaks, trees
from agent_runtime.workspace.repository import Repository

KEPT_SECONDS = 600
_KEPT_PATCHES = 256
# A hunk's header quotes an earlier line, which git cuts at 80 bytes. Half a secret matches no rule.
_CUT_WORD = re.compile(rb"(\n@@ [^@\n]+ @@)(?= .{76})(.*) \S*(?=\n)")


class _Request(NamedTuple):
    repository: Repository
    base: str
    tree: str
    guarded: bool


class Patches:
    def __init__(self, secrets: Secrets, limit: int) -> None:
        """An unguarded patch is cut at `limit` bytes. Twice that much is kept for later views."""
        self._secrets, self._limit = secrets, limit
        self._kept: OrderedDict[_Request, bytes] = OrderedDict()
        self._making: dict[_Request, asyncio.Task[bytes]] = {}
        self._expiry: asyncio.TimerHandle | None = None
        # Separate, so that a guarded patch never waits for the scan of an unguarded one.
        self._large = {True: asyncio.Lock(), False: asyncio.Lock()}

    async def get(self, repository: Repository, base: str, tree: str, *, guarded: bool) -> bytes:
        """If `guarded`, the whole patch, with only our own secrets masked. Otherwise all are."""
        request = _Request(repository, base, tree, guarded)
        if request in self._kept:
            self._kept.move_to_end(request)
            return self._kept[request]
        if request not in self._making:
            self._making[request] = asyncio.create_task(self._make(request))
            self._making[request].add_done_callback(partial(self._keep, request))
        # A viewer who leaves must not cancel the patch that others wait for.
        return await asyncio.shield(self._making[request])

    async def is_cut(self, repository: Repository, base: str, tree: str) -> bool:
        """Whether the unguarded patch ends early. Masks change its length, so that cannot tell."""
        raw = await repository.patch(base, tree, binary=False, limit=self._limit + 1)
        return len(raw) > self._limit

    async def _make(self, request: _Request) -> bytes:
        repository, base, tree, guarded = request
        # A patch that has not passed the guard may be huge, or hide a secret in a binary file.
        read = partial(repository.patch, base, tree, binary=guarded)
        small = secret_scanner.LONG_TEXT
        raw = await read(limit=small if guarded else min(small, self._limit))
        if len(raw) < small:
            return await self._masked(request, raw)
        # Large patches are made one at a time, which bounds the memory that they take.
        async with self._large[guarded]:
            return await self._masked(request, await read(limit=None if guarded else self._limit))

    async def _masked(self, request: _Request, raw: bytes) -> bytes:
        if b"\nGIT binary patch\n" in raw and await self._own_secret_in_binary(request):
            raw = await request.repository.patch(request.base, request.tree, binary=False)
        text = await asyncio.to_thread(_decoded, raw)
        if request.guarded:
            text = await asyncio.to_thread(self._secrets.mask_own, text)
        else:
            text = await self._secrets.scrub(text)
        return text.encode(errors="surrogateescape")

    async def _own_secret_in_binary(self, request: _Request) -> bool:
        """A binary hunk holds the old file too, compressed, so it cannot be masked."""
        repository, mask = request.repository, self._secrets.mask_own
        edits = await trees.edits(repository.git, request.base, request.tree)
        sides = [side for edit in edits if edit.lines is None for side in (edit.old, edit.new)]
        contents = await trees.contents(repository.git, [s for s in sides if s.has_content])
        return await asyncio.to_thread(holds_secret, mask, contents)

    def _keep(self, request: _Request, task: asyncio.Task[bytes]) -> None:
        del self._making[request]
        if task.cancelled() or task.exception() or len(task.result()) > 2 * self._limit:
            return
        kept = self._kept
        kept[request] = task.result()
        while len(kept) > _KEPT_PATCHES or sum(map(len, kept.values())) > 2 * self._limit:
            kept.popitem(last=False)
        if self._expiry:
            self._expiry.cancel()
        self._expiry = task.get_loop().call_later(KEPT_SECONDS, kept.clear)


def _decoded(patch: bytes) -> str:
    return _CUT_WORD.sub(rb"\1\2", patch).decode(errors="surrogateescape")


def holds_secret(mask: Callable[[str], str], contents: list[bytes]) -> bool:
    return any(mask(text) != text for content in contents for text in leaks.readings(content))

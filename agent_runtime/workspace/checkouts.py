"""Gives each conversation a private checkout, from a pool of clean ones."""

import asyncio
import contextlib
import secrets
import weakref
from datetime import datetime
from pathlib import Path

from agent_runtime.core.errors import SimdeongError, Unavailable
from agent_runtime.core.schema import now
from agent_runtime.core.storage import remove_tree
from agent_runtime.policy.scopes import Scope
from agent_runtime.workspace.checkout import Checkout, State, kept_name
from agent_runtime.workspace.git import GitError
from agent_runtime.workspace.repository import Repository

__all__ = ["Checkout", "Checkouts"]

SPARES = 4
"""The most that are kept for one repository."""

_BEYOND_REPAIR = (GitError, OSError)


class Checkouts:
    def __init__(self, root: Path) -> None:
        root.mkdir(parents=True, exist_ok=True)
        self._root = root.resolve()
        self._held: dict[str, Checkout] = {}
        self._opened: dict[str, datetime] = {}
        self._spares: list[Checkout] = []
        self._broken: list[Path] = []
        self._locks: weakref.WeakValueDictionary[str | Path, asyncio.Lock]
        self._locks = weakref.WeakValueDictionary()
        for folder in self._root.iterdir():
            self._load(folder)

    def keys(self) -> list[str]:
        return list(self._held)

    def opened_since(self, key: str, moment: datetime) -> bool:
        """It counts from the call to `open`, which may still be under way."""
        return key in self._opened and self._opened[key] >= moment

    async def open(
        self, repository: Repository, key: str, base: str, tree: str | None, scope: Scope
    ) -> Checkout:
        """The key's checkout, with its files at `tree`, or at `base` without one.

        Straight after a snapshot the files are taken to be as it found them. Whatever was written
        since is in the next snapshot.
        """
        self._opened[key] = now()
        async with self._lock(key):
            if checkout := self._find(repository, key):
                with contextlib.suppress(*_BEYOND_REPAIR):
                    await checkout.show(key, base, tree, scope)
                    return checkout
            if old := self._held.pop(key, None):
                await self._discard(old)
            checkout = self._held[key] = self._take(repository, base)
            try:
                await checkout.show(key, base, tree, scope)
            except _BEYOND_REPAIR as error:
                await self._discard(self._held.pop(key))
                raise Unavailable(f"The checkout could not be prepared: {error}") from error
            return checkout

    async def reopen(self, repository: Repository, key: str) -> Checkout | None:
        """The key's checkout with its files as they were left, to take a snapshot of."""
        async with self._lock(key):
            checkout = self._find(repository, key)
            return checkout if checkout and checkout.state.ready else None

    async def release(self, key: str) -> None:
        """Stop the key's engine first: the folder goes to another conversation."""
        self._opened.pop(key, None)
        async with self._lock(key):
            checkout = self._held.pop(key, None)
        if checkout is None:
            return
        if checkout.state.base and self._has_room(checkout.repository):
            with contextlib.suppress(SimdeongError, *_BEYOND_REPAIR):
                await checkout.reset(checkout.state.base)
                await checkout.repository.forget(kept_name(checkout.folder))
                if self._has_room(checkout.repository):  # Others may have come back meanwhile.
                    self._spares.append(checkout)
                    return
        await self._discard(checkout)

    async def prepare(self, repository: Repository) -> None:
        """Readies a spare at the branch's head, so that the next new conversation need not wait."""
        async with self._lock(repository.root):
            head = await repository.head()
            if not any(s.state.ready and s.state.base == head for s in self._spares_of(repository)):
                spare = self._take(repository, head)
                try:
                    await spare.reset(head)
                finally:
                    self._spares.append(spare)
        while self._broken:
            await _delete(self._broken.pop())

    def _lock(self, name: str | Path) -> asyncio.Lock:
        return self._locks.setdefault(name, asyncio.Lock())

    def _load(self, folder: Path) -> None:
        try:
            state = State.model_validate_json((folder / "state.json").read_bytes())
        except (OSError, ValueError):
            self._broken.append(folder)
            return
        # Cleaning up needs no source. `_find` and `_take` put the caller's repository in its place.
        checkout = Checkout(folder, Repository(state.repository, "", "main", {}), state)
        if state.key is None:
            self._spares.append(checkout)
        elif self._held.setdefault(state.key, checkout) is not checkout:
            self._broken.append(folder)

    def _find(self, repository: Repository, key: str) -> Checkout | None:
        checkout = self._held.get(key)
        if checkout is None or checkout.state.repository != repository.root:
            return None
        checkout.repository = repository
        return checkout

    def _spares_of(self, repository: Repository) -> list[Checkout]:
        return [spare for spare in self._spares if spare.state.repository == repository.root]

    def _has_room(self, repository: Repository) -> bool:
        return len(self._spares_of(repository)) < SPARES

    def _take(self, repository: Repository, base: str) -> Checkout:
        if spares := self._spares_of(repository):
            spare = max(spares, key=lambda spare: (spare.state.ready, spare.state.base == base))
            self._spares.remove(spare)
            spare.repository = repository
            return spare
        folder = self._root / secrets.token_hex(6)
        folder.mkdir(mode=0o700)
        return Checkout(folder, repository, State(repository=repository.root))

    async def _discard(self, checkout: Checkout) -> None:
        (checkout.folder / "state.json").unlink(missing_ok=True)
        await _delete(checkout.folder)
        with contextlib.suppress(GitError):
            await checkout.repository.forget(kept_name(checkout.folder))


async def _delete(folder: Path) -> None:
    with contextlib.suppress(OSError):  # What is left is tried again after the next start.
        await asyncio.to_thread(remove_tree, folder)

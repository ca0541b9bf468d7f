"""Gives each conversation a private checkout, from a pool of clean ones."""

import asyncio
import contextlib
import os
import secrets
import subprocess
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from agent_runtime.core.errors import SimdeongError, Unavailable
from agent_runtime.core.schema import now
from agent_runtime.core.sentences import say
from agent_runtime.core.storage import remove_tree
from agent_runtime.policy.scopes import Scope
from agent_runtime.workspace.checkout import Checkout, State, kept_name
from agent_runtime.workspace.git import GitError
from agent_runtime.workspace.repository import Repository

__all__ = ["Checkout", "Checkouts"]

SPARES = 4
"""The most spare checkouts kept for one repository."""

COPY = "copy_"
"""The key prefix of a checkout that no conversation owns. It is in use until released."""

_BEYOND_REPAIR = (GitError, OSError)


@dataclass(frozen=True)
class DiskUse:
    folder: Path
    key: str | None
    """None for a spare."""
    size: int
    """In bytes, as last measured."""
    changed_at: datetime
    """When the checkout was last opened, moved to another tree, or made a spare."""


def copy_key() -> str:
    return COPY + secrets.token_hex(8)


class Checkouts:
    def __init__(self, root: Path) -> None:
        root.mkdir(parents=True, exist_ok=True)
        self._root = root.resolve()
        self._held: dict[str, Checkout] = {}
        self._opened: dict[str, datetime] = {}
        self._spares: list[Checkout] = []
        self._resetting: list[Checkout] = []
        self._broken: list[Path] = []
        self._locks: weakref.WeakValueDictionary[str | Path, asyncio.Lock]
        self._locks = weakref.WeakValueDictionary()
        self._sizes: dict[Path, int] = {}
        self._measured: set[Path] = set()
        """The folders that have not been used since they were measured."""
        self.on_change: Callable[[], None] = lambda: None
        """Called when a checkout has been opened, or has become a spare."""
        for folder in self._root.iterdir():
            self._load(folder)

    def keys(self) -> list[str]:
        """The keys of current and future conversations. Copies are left out."""
        return [key for key in self._held if not key.startswith(COPY)]

    def has(self, key: str) -> bool:
        return key in self._held

    def opened_since(self, key: str, moment: datetime) -> bool:
        """Counts from the call to `open`, which may still be running."""
        return key in self._opened and self._opened[key] >= moment

    async def open(
        self, repository: Repository, key: str, base: str, tree: str | None, scope: Scope
    ) -> Checkout:
        """The key's checkout, with its files at `tree`, or at `base` without one.

        Right after a snapshot, the files are assumed to still match it. Anything written since then
        is in the next snapshot.
        """
        self._opened[key] = now()
        async with self._lock(key):
            if checkout := self._find(repository, key):
                with contextlib.suppress(*_BEYOND_REPAIR):
                    await self._show(checkout, key, base, tree, scope)
                    return checkout
            if old := self._held.pop(key, None):
                await self._discard(old)
            checkout = self._held[key] = self._take(repository, base)
            try:
                await self._show(checkout, key, base, tree, scope)
            except _BEYOND_REPAIR as error:
                await self._discard(self._held.pop(key))
                raise Unavailable(
                    say("git_error.checkout_not_prepared", cause=str(error))
                ) from error
            return checkout

    async def reopen(self, repository: Repository, key: str) -> Checkout | None:
        """The key's checkout with its files as they were left, to take a snapshot of."""
        async with self._lock(key):
            checkout = self._find(repository, key)
            return checkout if checkout and checkout.state.ready else None

    async def is_untouched(self, key: str) -> bool:
        """Whether the checkout has only its base and `setup`'s files: no edits or ignored files."""
        async with self._lock(key):
            checkout = self._held.get(key)
            if checkout is None or not checkout.state.ready:
                return False
            try:
                base = await checkout.repository.tree_of(checkout.state.base)
                return await checkout.snapshot() == base and not await _has_extra_files(checkout)
            except (SimdeongError, OSError):
                return False

    async def release(self, key: str, *, reuse: bool = True) -> None:
        """Stop the key's engine first: the folder goes to another conversation, or is removed."""
        self._opened.pop(key, None)
        async with self._lock(key):
            checkout = self._held.pop(key, None)
        if checkout is None:
            return
        if reuse and checkout.state.base and self._has_room(checkout.repository):
            with contextlib.suppress(SimdeongError, *_BEYOND_REPAIR), self._place_for(checkout):
                try:
                    await checkout.reset(checkout.state.base)
                    await checkout.repository.forget(kept_name(checkout.folder))
                except asyncio.CancelledError:  # After a reload, nothing reads the disk again.
                    self._file(checkout)
                    raise
                self._add_spare(checkout)
                return
        await self._discard(checkout)

    def abandon(self, key: str) -> None:
        """Makes a copy a leftover, in case the task that is to release it gets cancelled."""
        self._opened.pop(key, None)

    async def release_leftover_copies(self) -> None:
        """Releases the abandoned copies, and those that an earlier process held when it died."""
        for key in list(self._held):
            if key.startswith(COPY) and key not in self._opened:
                await self.release(key)

    async def discard_all(self, repository: Repository) -> None:
        for key, checkout in self._all():
            if checkout.state.repository == repository.root:
                await (
                    self.release(key, reuse=False) if key else self.remove_spare(checkout.folder)
                )

    async def remove_spare(self, folder: Path) -> bool:
        """Returns False if the spare has been taken meanwhile."""
        spare = next((spare for spare in self._spares if spare.folder == folder), None)
        if spare:
            self._spares.remove(spare)
            await self._discard(spare)
        return spare is not None

    async def disk_use(self, in_use: Callable[[str], bool]) -> list[DiskUse]:
        """Measures only checkouts that have changed. One in use keeps its earlier size."""
        for key, checkout in self._all():
            folder = checkout.folder
            changing = key is not None and (key.startswith(COPY) or in_use(key))
            if folder in (self._sizes if changing else self._measured):
                continue
            if not changing:
                self._measured.add(folder)
            self._sizes[folder] = await _size_of(folder)
        present = {checkout.folder: key for key, checkout in self._all()}
        self._sizes = {folder: size for folder, size in self._sizes.items() if folder in present}
        self._measured.intersection_update(present)
        return [
            DiskUse(folder, present[folder], size, _changed_at(folder))
            for folder, size in self._sizes.items()
        ]

    async def prepare(self, repository: Repository) -> None:
        """Readies a spare at the branch's head, so that the next new conversation need not wait."""
        while self._broken:
            await _delete(self._broken.pop())
        async with self._lock(repository.root):
            head = await repository.head()
            spares = self._spares_of(repository)
            if any(all(_fitness(head, each)) for each in spares):
                return
            if spares or self._has_room(repository):
                with self._place_for(spare := self._take(repository, head)):
                    try:
                        await spare.reset(head)
                    finally:
                        self._add_spare(spare)

    @contextlib.contextmanager
    def _place_for(self, checkout: Checkout) -> Iterator[None]:
        """Counts it as a spare while it is reset, since it is one on disk if the runtime stops."""
        self._resetting.append(checkout)
        try:
            yield
        finally:
            self._resetting.remove(checkout)

    async def _show(
        self, checkout: Checkout, key: str, base: str, tree: str | None, scope: Scope
    ) -> None:
        try:
            await checkout.show(key, base, tree, scope)
        finally:
            self._changed(checkout)

    def _add_spare(self, checkout: Checkout) -> None:
        self._spares.append(checkout)
        self._changed(checkout)

    def _changed(self, checkout: Checkout) -> None:
        self._measured.discard(checkout.folder)
        self.on_change()

    def _all(self) -> list[tuple[str | None, Checkout]]:
        return [*self._held.items(), *((None, spare) for spare in self._spares)]

    def _lock(self, name: str | Path) -> asyncio.Lock:
        return self._locks.setdefault(name, asyncio.Lock())

    def _load(self, folder: Path) -> None:
        try:
            state = State.model_validate_json((folder / "state.json").read_bytes())
        except (OSError, ValueError):
            self._broken.append(folder)
            return
        # Cleaning up needs no source. `_find` and `_take` put the caller's repository in its place.
        self._file(Checkout(folder, Repository(state.repository, "", "main", {}), state))

    def _file(self, checkout: Checkout) -> None:
        """Puts it where its saved state says that it belongs."""
        if (key := checkout.state.key) is None:
            self._spares.append(checkout)
        elif self._held.setdefault(key, checkout) is not checkout:
            self._broken.append(checkout.folder)

    def _find(self, repository: Repository, key: str) -> Checkout | None:
        checkout = self._held.get(key)
        if checkout is None or checkout.state.repository != repository.root:
            return None
        checkout.repository = repository
        return checkout

    def _spares_of(self, repository: Repository) -> list[Checkout]:
        return [spare for spare in self._spares if spare.state.repository == repository.root]

    def _has_room(self, repository: Repository) -> bool:
        pooled = (*self._spares, *self._resetting)
        return sum(each.state.repository == repository.root for each in pooled) < SPARES

    def _take(self, repository: Repository, base: str) -> Checkout:
        if spares := self._spares_of(repository):
            spare = max(spares, key=partial(_fitness, base))
            self._spares.remove(spare)
            spare.repository = repository
            return spare
        return Checkout.create(self._root / secrets.token_hex(6), repository)

    async def _discard(self, checkout: Checkout) -> None:
        (checkout.folder / "state.json").unlink(missing_ok=True)
        await _delete(checkout.folder)
        with contextlib.suppress(GitError):
            await checkout.repository.forget(kept_name(checkout.folder))


def _fitness(base: str, spare: Checkout) -> tuple[bool, bool]:
    return spare.state.ready, spare.state.base == base


async def _has_extra_files(checkout: Checkout) -> bool:
    """Whether it has untracked files, ignored or not, that `setup` did not make."""
    others = ("--others", "--directory", "--no-empty-directory")
    listing = await checkout.git.run("ls-files", "-z", *others)
    found = {name.rstrip("/") for name in os.fsdecode(listing).split("\0") if name}
    return not found.issubset(checkout.state.set_aside)


async def _size_of(folder: Path) -> int:
    """Uses `du`, since a walk in Python would slow every reply. Unreadable files are skipped."""
    done = await asyncio.to_thread(
        lambda: subprocess.run(["du", "-sk", folder], capture_output=True, check=False)
    )
    return int(done.stdout.split()[0]) * 1024 if done.stdout else 0


def _changed_at(folder: Path) -> datetime:
    try:
        return datetime.fromtimestamp((folder / "state.json").stat().st_mtime, UTC)
    except OSError:  # It is still being made.
        return now()


async def _delete(folder: Path) -> None:
    with contextlib.suppress(OSError):  # What is left is tried again after the next start.
        # Shielded, since a cancelled call that has not got a thread yet would never run.
        await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, remove_tree, folder))

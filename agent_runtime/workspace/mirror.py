"""A machine's copy of a project's repository. It has no source: the runtime sends it all."""

import asyncio
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from agent_runtime.core.errors import Forbidden, Unavailable
from agent_runtime.core.sentences import say
from agent_runtime.core.storage import write_atomically
from agent_runtime.workspace import submodules, transfer
from agent_runtime.workspace.git import Git
from agent_runtime.workspace.repository import TIP, Repository
from agent_runtime.workspace.tags import oids_in
from agent_runtime.workspace.transfer import Cargo, Sink, Supplier, Want

_KEPT = "stock"


@dataclass(frozen=True)
class Branch:
    """The project's branch, as the runtime last fetched it."""

    name: str
    head: str
    tags: str
    """In `packed-refs` format."""
    shallow: str
    ignore: tuple[str, ...]

    @classmethod
    async def of(cls, repository: Repository) -> Self:
        head, tags = await repository.last_head(), repository.tags.packed
        return cls(repository.branch, head, tags, repository.shallow, repository.ignore)


@dataclass(frozen=True)
class History:
    """Supplies a branch's commits and tags."""

    repository: Repository
    branch: Branch
    scratch: Path

    async def send(self, want: Want, sink: Sink) -> None:
        if (want.kind, want.oid) != ("history", self.branch.head):
            raise Forbidden(say("machine.not_offered"))
        roots = [want.oid, *oids_in(self.branch.tags)]
        await transfer.send_pack(self.repository.git, roots, want.haves, sink, self.scratch)


class Mirror(Repository):
    def __init__(self, root: Path) -> None:
        super().__init__(root, "", "main", {})
        self._stocked: dict[str, Cargo] = {}
        """By key: the last cargo, whose objects are kept."""

    async def head(self) -> str:
        if not self._head:
            raise Unavailable(say("git_error.not_fetched"))
        return self._head

    async def follow(self, branch: Branch, supplier: Supplier, scratch: Path) -> None:
        """As after a fetch, what a forced push has dropped leaves the history."""
        async with self._fetching:
            history, before = self.history, self._take_only_tip()
            if before != branch.head or not oids_in(branch.tags) <= self.tags.oids:
                want = Want(kind="history", oid=branch.head, haves=(before,) if before else ())
                await _fetch_pack(history, want, supplier, scratch)
            _write_shallow(history, branch.shallow)
            self._share_shallow()
            (history.folder / f"{TIP}.lock").unlink(missing_ok=True)
            await history.run("update-ref", TIP, branch.head)
            self.tags.adopt(branch.tags)
            await self._keep_only(branch.head, await self._only_grew(before, branch.head))
            if self.ignore != branch.ignore:
                self._submodules = {}
            self._head, self.branch, self.ignore = branch.head, branch.name, branch.ignore
            await history.run("gc", "--auto", "--quiet")

    async def stock(self, key: str, cargo: Cargo, supplier: Supplier, scratch: Path) -> None:
        """Gets what it lacks of the cargo, and keeps it for this key."""
        if (last := self._stocked.get(key)) == cargo:
            return
        haves = (self._head, *((last.base, last.tree) if last else ()))
        await _stock(self, cargo, haves, (), supplier, scratch)
        await self.keep(f"{_KEPT}/{key}", cargo.base, cargo.tree)
        self._stocked[key] = cargo

    async def forget_unless(self, needed: Callable[[str], bool]) -> None:
        refs = await self.git.text("for-each-ref", "--format=%(refname)", f"refs/kept/{_KEPT}")
        for key in {ref.split("/")[3] for ref in refs.splitlines()}:
            if not needed(key):
                self._stocked.pop(key, None)
                await self.forget(f"{_KEPT}/{key}")


async def _stock(
    repository: Repository,
    cargo: Cargo,
    haves: tuple[str, ...],
    within: tuple[str, ...],
    supplier: Supplier,
    scratch: Path,
) -> None:
    git, commits = repository.git, (cargo.base, *cargo.also)
    here = await transfer.present(git, [*commits, cargo.tree])
    for commit in commits:
        if commit not in here:
            want = Want(kind="commit", oid=commit, haves=haves, within=within)
            await _fetch_pack(git, want, supplier, scratch)
        if within:  # As a submodule's commit is when it is fetched: pinned, and without parents.
            _write_shallow(git, f"{_shallow(git)}{commit}\n")
            await git.run("update-ref", f"refs/pinned/{commit}", commit)
    if cargo.tree not in here and cargo.tree != await repository.tree_of(cargo.base):
        want = Want(kind="tree", oid=cargo.tree, haves=(*haves, cargo.base), within=within)
        await _fetch_pack(git, want, supplier, scratch)
    absent = await asyncio.to_thread(
        lambda: [each for each in cargo.large if not repository.lfs.find(each.pointer)]
    )
    for large in absent:
        await transfer.fetch_large(repository, large, supplier, within, scratch)
    for module in cargo.modules:
        store, inner = repository.submodule(module.store, module.path), module.cargo
        await _stock(store, inner, (), (*within, module.path), supplier, scratch)
        await submodules.record(repository, store, inner.base, inner.tree)
    repository.failed_downloads.clear()


async def _fetch_pack(git: Git, want: Want, supplier: Supplier, scratch: Path) -> None:
    async with transfer.fetched(supplier, want, scratch) as pack:
        await git.run("index-pack", "--stdin", stdin=pack)


def _shallow(git: Git) -> str:
    return file.read_text() if (file := git.folder / "shallow").exists() else ""


def _write_shallow(git: Git, text: str) -> None:
    if lines := sorted(set(text.splitlines(keepends=True))):
        write_atomically(git.folder / "shallow", os.fsencode("".join(lines)), durable=False)
    else:
        (git.folder / "shallow").unlink(missing_ok=True)

"""A machine's copy of a project's repository. It has no source: the runtime sends it all."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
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
from agent_runtime.workspace.transfer import MOST_HAVES, Cargo, Sink, Supplier, Want

_KEPT = "stock"
_REFS = f"refs/kept/{_KEPT}"
_PINNED = "refs/pinned"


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
        offered = oids_in(self.branch.tags).issuperset(want.tags)
        if not offered or (want.kind, want.oid) != ("history", self.branch.head):
            raise Forbidden(say("machine.not_offered"))
        roots = [want.oid, *want.tags]
        await transfer.send_pack(self.repository.git, roots, want.haves, sink, self.scratch)


class Mirror(Repository):
    def __init__(self, root: Path) -> None:
        super().__init__(root, "", "main", {})
        self._stocked: dict[str, Cargo] = {}
        """By key: the last cargo, whose objects are kept."""
        self._stocking = asyncio.Lock()

    async def head(self) -> str:
        if not self._head:
            raise Unavailable(say("git_error.not_fetched"))
        return self._head

    async def follow(self, branch: Branch, supplier: Supplier, scratch: Path) -> None:
        """As after a fetch, what a forced push has dropped leaves the history."""
        async with self._fetching:
            history, before = self.history, self._take_only_tip()
            haves = (before,) if before else await _named_by(history, TIP)
            tags = tuple(oids_in(branch.tags) - self.tags.oids)
            if tags or branch.head not in haves:
                want = Want(kind="history", oid=branch.head, haves=haves, tags=tags)
                await _fetch_pack(history, want, supplier, scratch)
            _write_shallow(history, branch.shallow.split())
            self._share_shallow()
            await _set_refs(history, {TIP: branch.head})
            self.tags.adopt(branch.tags)
            await self._keep_only(branch.head, await self._only_grew(before, branch.head))
            if self.ignore != branch.ignore:
                self._submodules = {}
            self._head, self.branch, self.ignore = branch.head, branch.name, branch.ignore
            await history.run("gc", "--auto", "--quiet")

    async def stock(self, key: str, cargo: Cargo, supplier: Supplier, scratch: Path) -> None:
        """Gets what it lacks of the cargo, and keeps it for this key."""
        if self._stocked.get(key) == cargo:
            return
        async with self._stocking:
            own = await _named_by(self.git, f"{_REFS}/{key}")
            haves = (self._head, *own, *await _named_by(self.git, _REFS))
            await _stock(self, cargo, haves, (), supplier, scratch)
            await self.hold(key, cargo)

    async def hold(self, key: str, cargo: Cargo) -> None:
        """Keeps a cargo that is all here, in place of the key's last. Later packs build on it."""
        refs = {f"{_REFS}/{key}/base": cargo.base, f"{_REFS}/{key}/tree": cargo.tree}
        await _set_refs(self.git, refs)
        self._stocked[key] = cargo

    async def forget_unless(self, needed: Callable[[str], bool]) -> None:
        refs = await self.git.text("for-each-ref", "--format=%(refname)", _REFS)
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
    haves = tuple(dict.fromkeys(haves))[: MOST_HAVES - len(commits)]
    if cargo.shallow:
        _write_shallow(git, (*transfer.shallow_ends(git), *cargo.shallow))
    for commit in commits:
        if commit not in here:
            want = Want(kind="commit", oid=commit, haves=haves, within=within)
            await _fetch_pack(git, want, supplier, scratch)
        if within:  # As a submodule's commit is when it is fetched.
            await _set_refs(git, {f"{_PINNED}/{commit}": commit})
        haves += (commit,)
    if cargo.tree not in here and cargo.tree != await repository.tree_of(cargo.base):
        want = Want(kind="tree", oid=cargo.tree, haves=haves, within=within)
        await _fetch_pack(git, want, supplier, scratch)
    absent = await asyncio.to_thread(
        lambda: [each for each in cargo.large if not repository.lfs.find(each.pointer)]
    )
    for large in absent:
        await transfer.fetch_large(repository, large, supplier, within, scratch)
    for module in cargo.modules:
        store, inner = repository.submodule(module.store, module.path), module.cargo
        pinned = await _named_by(store.git, _PINNED)
        await _stock(store, inner, pinned, (*within, module.path), supplier, scratch)
        await submodules.record(repository, store, inner.base, inner.tree)


async def _fetch_pack(git: Git, want: Want, supplier: Supplier, scratch: Path) -> None:
    async with transfer.fetched(supplier, want, scratch) as pack:
        await git.run("index-pack", "--stdin", stdin=pack)


async def _named_by(git: Git, refs: str) -> tuple[str, ...]:
    return tuple((await git.text("for-each-ref", "--format=%(objectname)", refs)).split())


async def _set_refs(git: Git, refs: Mapping[str, str]) -> None:
    """Each has one writer at a time, so any lock was left by a crash."""
    for ref in refs:
        (git.folder / f"{ref}.lock").unlink(missing_ok=True)
    lines = "".join(f"update {ref} {oid}\n" for ref, oid in refs.items())
    await git.run("update-ref", "--stdin", stdin=lines.encode())


def _write_shallow(git: Git, ends: Iterable[str]) -> None:
    if text := "".join(f"{oid}\n" for oid in sorted(set(ends))):
        write_atomically(git.folder / "shallow", text.encode(), durable=False)
    else:
        (git.folder / "shallow").unlink(missing_ok=True)

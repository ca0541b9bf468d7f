"""Moves a tree between two hosts' copies of a repository: only what the receiver lacks.

The sender lists all that belongs to the tree as a `Cargo`, and hands out nothing that is not in it.
"""

import asyncio
import hashlib
import os
import re
import tempfile
from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Annotated, Literal, Protocol

from pydantic import BaseModel, Field

from agent_runtime.core.errors import Forbidden, NotFound, TooLarge
from agent_runtime.core.sentences import say
from agent_runtime.workspace import downloads, submodules, trees, worktree
from agent_runtime.workspace.downloads import Missing
from agent_runtime.workspace.git import Git, GitError
from agent_runtime.workspace.lfs import Pointer
from agent_runtime.workspace.repository import Repository

Oid = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]

MOST_HAVES = 100

_CHUNK = 2**20
# A snapshot's files, and room for their trees and for what does not compress.
_MOST_ACCEPTED = worktree.MOST_BYTES + 64 * 2**20
_MOST_ALLOCATED = 2 * worktree.MOST_BYTES
# The base may have a `.gitmodules` that git dislikes, and a snapshot's own is never read.
_STRICT = "--strict=" + ",".join(
    f"gitmodules{setting}=ignore" for setting in ("Name", "Path", "Update", "Url")
)


class Large(BaseModel, frozen=True):
    """A Git LFS object."""

    oid: str = Field(pattern=r"^[0-9a-f]{64}$")
    size: int = Field(ge=0)

    @property
    def pointer(self) -> Pointer:
        return Pointer(self.oid, self.size)


class Cargo(BaseModel, frozen=True):
    base: Oid
    tree: Oid
    also: tuple[Oid, ...] = ()
    """In a submodule: the commit that the parent's base has, if that is another."""
    shallow: tuple[Oid, ...] = ()
    """The commits whose parents the sender does not have, or does not send."""
    large: tuple[Large, ...] = ()
    modules: tuple["Module", ...] = ()


class Module(BaseModel, frozen=True):
    store: str = Field(pattern=r"^[0-9a-f]{16}$")
    path: str
    cargo: Cargo


class Want(BaseModel, frozen=True):
    kind: Literal["history", "commit", "tree", "large"]
    """A `commit` comes with its ancestors, unless it is a submodule's."""
    oid: str
    haves: tuple[Oid, ...] = Field((), max_length=MOST_HAVES)
    """Commits and trees that the receiver has whole."""
    tags: tuple[Oid, ...] = ()
    """With the `history`: the objects of the tags that the receiver lacks."""
    within: tuple[str, ...] = ()
    """The paths of the submodules that lead to it."""


class Sink(Protocol):
    async def write(self, data: bytes) -> None: ...


class Supplier(Protocol):
    async def send(self, want: Want, sink: Sink) -> None: ...


async def cargo_of(repository: Repository, base: str, tree: str) -> tuple[Cargo, list[Missing]]:
    """Downloads what the tree points to. What could not be had is left out, and listed."""
    found, layout = await downloads.fetch(repository, base, tree), await repository.layout(base)
    large: set[Pointer] = set()
    if layout.attributes.has_lfs:
        files = await trees.entries(repository.git, tree, mode=r"100\d+")
        pointers = (await repository.lfs_pointers(base, files)).values()
        large = await asyncio.to_thread(lambda: set(filter(repository.lfs.find, pointers)))
    modules = []
    for each in found.submodules:
        inner, _ = await cargo_of(each.repository, each.commit, each.tree)
        before = {e.oid for e in layout.submodules if e.path == each.path} - {each.commit}
        also = await present(each.repository.git, before)
        inner = inner.model_copy(update={"also": also, "shallow": (each.commit, *also)})
        modules.append(Module(store=each.repository.root.name, path=each.path, cargo=inner))
    listed = tuple(Large(oid=each.oid, size=each.size) for each in large)
    shallow = shallow_ends(repository.git)
    cargo = Cargo(base=base, tree=tree, shallow=shallow, large=listed, modules=tuple(modules))
    return cargo, found.missing


def shallow_ends(git: Git) -> tuple[str, ...]:
    return tuple(file.read_text().split()) if (file := git.folder / "shallow").exists() else ()


@dataclass(frozen=True)
class Source:
    """Supplies one cargo."""

    repository: Repository
    cargo: Cargo
    scratch: Path

    async def send(self, want: Want, sink: Sink) -> None:
        repository, cargo = self.repository, self.cargo
        for path in want.within:
            if (module := next((m for m in cargo.modules if m.path == path), None)) is None:
                raise Forbidden(say("machine.not_offered"))
            repository, cargo = repository.submodule(module.store, path), module.cargo
        large = next((each.pointer for each in cargo.large if each.oid == want.oid), None)
        if want.kind == "large" and large and (file := repository.lfs.find(large)):
            await _stream(file, sink)
        elif want.kind in ("commit", "tree") and want.oid in (cargo.base, cargo.tree, *cargo.also):
            alone = [want.oid] if want.within and want.oid != cargo.tree else []
            roots = [f"{want.oid}^{{tree}}" if alone else want.oid]
            await send_pack(repository.git, roots, want.haves, sink, self.scratch, *alone)
        else:
            raise Forbidden(say("machine.not_offered"))


async def send_pack(
    git: Git, oids: Sequence[str], haves: Collection[str], sink: Sink, scratch: Path, *also: str
) -> None:
    """Sends what `oids` reach and `haves` do not, and the single objects in `also`."""
    shared = await present(git, haves)
    # Git leaves a commit's files out only if it is the parent of one that is sent.
    left_out = (f"^{name}" for oid in shared for name in (oid, f"{oid}^{{tree}}"))
    listing = await git.run("rev-list", "--objects", "--stdin", stdin=_lines([*oids, *left_out]))
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        asked = _lines(also) + listing
        name = await git.text("pack-objects", "--quiet", f"{folder}/pack", stdin=asked)
        await _stream(Path(folder, f"pack-{name}.pack"), sink)


async def accept(
    repository: Repository, cargo: Cargo, supplier: Supplier, known: Collection[str], scratch: Path
) -> str:
    """Takes a snapshot from a host that is not trusted, and returns its tree.

    Git checks each object, and that all it names is there. No commit is taken.
    """
    await _Accepting(supplier, scratch, _MOST_ACCEPTED).take(repository, cargo, tuple(known), ())
    return cargo.tree


@dataclass
class _Accepting:
    supplier: Supplier
    scratch: Path
    room: int

    async def take(
        self, repository: Repository, cargo: Cargo, known: tuple[str, ...], within: tuple[str, ...]
    ) -> None:
        for module in cargo.modules:
            inner = module.cargo
            if not (repository.root / "submodules" / module.store).is_dir():
                raise NotFound(say("git_error.no_snapshot", commit=inner.base))
            store = repository.submodule(module.store, module.path)
            await self.take(store, inner, (inner.base,), (*within, module.path))
            await submodules.record(repository, store, inner.base, inner.tree)
        for large in cargo.large:
            if not repository.lfs.find(large.pointer):
                self.room -= await fetch_large(
                    repository, large, self.supplier, within, self.scratch, self.room
                )
        if not await present(repository.git, [cargo.tree]):
            want = Want(kind="tree", oid=cargo.tree, haves=known, within=within)
            async with fetched(self.supplier, want, self.scratch, self.room) as pack:
                await self._weigh(repository.git, pack)
                await repository.git.run("unpack-objects", "-q", _STRICT, stdin=pack)
        if await repository.tree_of(cargo.tree) != cargo.tree:
            raise NotFound(say("git_error.no_snapshot", commit=cargo.tree))

    async def _weigh(self, git: Git, pack: IO[bytes]) -> None:
        """Looks into it away from the repository, since a small pack can hold huge files."""
        folder = Path(pack.name).parent
        git = git.using(GIT_OBJECT_DIRECTORY=folder, GIT_ALLOC_LIMIT=str(_MOST_ALLOCATED))
        await git.run("index-pack", "--stdin", stdin=pack)
        os.lseek(pack.fileno(), 0, os.SEEK_SET)
        form = "--batch-check=%(objecttype) %(objectsize)"
        words = (await git.text("cat-file", "--batch-all-objects", form)).split()
        if set(words[::2]) - {"blob", "tree"}:
            raise Forbidden(say("machine.not_files"))
        self.room -= sum(map(int, words[1::2]))
        if self.room < 0:
            raise TooLarge(say("machine.too_large"))


async def fetch_large(
    repository: Repository,
    large: Large,
    supplier: Supplier,
    within: tuple[str, ...],
    scratch: Path,
    room: int | None = None,
) -> int:
    """Returns its size."""
    want = Want(kind="large", oid=large.oid, within=within)
    async with fetched(supplier, want, scratch, room) as file:
        digest = await asyncio.to_thread(hashlib.file_digest, file, "sha256")  # type: ignore[arg-type]
        if (digest.hexdigest(), file.tell()) != (large.oid, large.size):
            raise GitError(say("machine.damaged", oid=large.oid))
        path = large.pointer.path_in(repository.lfs.folder)
        path.parent.mkdir(parents=True, exist_ok=True)
        await asyncio.to_thread(os.fsync, file.fileno())
        Path(file.name).replace(path)
    return large.size


@asynccontextmanager
async def fetched(
    supplier: Supplier, want: Want, scratch: Path, room: int | None = None
) -> AsyncIterator[IO[bytes]]:
    """A temporary file with what the supplier sent."""
    with (
        tempfile.TemporaryDirectory(dir=scratch) as folder,
        tempfile.NamedTemporaryFile(dir=folder, delete=False) as file,
    ):
        await supplier.send(want, _FileSink(file, room))
        file.seek(0)
        yield file


async def present(git: Git, oids: Collection[str]) -> tuple[str, ...]:
    """Those that are commits or trees here."""
    if not oids:
        return ()
    form = "--batch-check=%(objectname) %(objecttype)"
    found = await git.text("cat-file", form, stdin=_lines(oids))
    return tuple(re.findall(r"(?m)^(\w+) (?:commit|tree)$", found))


@dataclass
class _FileSink:
    file: IO[bytes]
    room: int | None

    async def write(self, data: bytes) -> None:
        if self.room is not None and self.file.tell() + len(data) > self.room:
            raise TooLarge(say("machine.too_large"))
        await asyncio.to_thread(self.file.write, data)


def _lines(words: Iterable[str]) -> bytes:
    return "".join(f"{word}\n" for word in words).encode()


async def _stream(path: Path, sink: Sink) -> None:
    with path.open("rb") as file:
        while chunk := await asyncio.to_thread(file.read, _CHUNK):
            await sink.write(chunk)

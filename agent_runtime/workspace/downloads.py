"""Fetches what a tree only points to: its submodules' commits and its Git LFS objects."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import structlog
from pydantic import BaseModel

from agent_runtime.core.errors import SimdeongError, Unavailable
from agent_runtime.core.sentences import Sentence, first_few, joined, say, together
from agent_runtime.workspace import lfs, submodules, trees
from agent_runtime.workspace.repository import Repository
from agent_runtime.workspace.trees import Entry, printable

log = structlog.get_logger()

RETRY_SECONDS = 60.0

_NAMED = 5

T = TypeVar("T")


class Missing(BaseModel, frozen=True):
    path: str
    reason: Sentence | str
    """Text in a checkout that an earlier release made."""


@dataclass(frozen=True)
class Submodule:
    path: str
    repository: Repository
    commit: str
    tree: str
    """Differs from the commit's tree if the submodule's files were edited."""


@dataclass
class Downloads:
    gitlinks: list[Entry]
    submodules: list[Submodule] = field(default_factory=list)
    """The submodules that could be fetched."""
    missing: list[Missing] = field(default_factory=list)
    """Includes what is missing in nested submodules."""


async def fetch(repository: Repository, base: str, tree: str) -> Downloads:
    """URLs are read only from `base`. A failed download is listed in `missing`, not raised."""
    layout = await repository.layout(base)
    gitlinks = layout.submodules
    if tree != layout.tree:
        gitlinks = await trees.entries(repository.git, tree, mode=trees.SUBMODULE)
    found = Downloads(gitlinks)
    if layout.attributes.has_lfs:
        found.missing += await _large_files(repository, base, tree)
    declared = await submodules.declared(repository, base) if gitlinks else {}
    for link in gitlinks:
        try:
            if (module := declared.get(link.path)) is None:
                raise Unavailable(say("git_error.submodule_no_address"))
            if module.wanted:
                pinned = next((e.oid for e in layout.submodules if e.path == link.path), None)
                await _add_submodule(found, repository, module, link, pinned)
        except SimdeongError as error:
            reason = say("download.submodule", cause=error.message)
            found.missing.append(Missing(path=printable(link.path), reason=reason))
    return found


def explain(missing: Iterable[Missing]) -> Sentence | str:
    """A warning for people and for the agent. Empty if nothing is missing."""
    paths: dict[Sentence | str, list[str]] = {}
    for each in missing:
        paths.setdefault(each.reason, []).append(each.path)
    lines = [together([first_few(names, _NAMED), why], ": ") for why, names in paths.items()]
    return joined(say("download.missing"), *lines[:_NAMED], by="\n") if lines else ""


async def _add_submodule(
    found: Downloads,
    parent: Repository,
    module: submodules.Declared,
    link: Entry,
    on_base: str | None,
) -> None:
    edited = submodules.edited(parent, link)
    commit = edited.pinned if edited else link.oid
    fetching = partial(submodules.fetch, parent, module, commit)
    repository = await _unless_just_failed(parent, (module, commit), fetching)
    # A forge serves a fork's commits from the original's address, so anyone may have made it.
    if commit != on_base and (named := await _addresses(repository, commit)):
        before = on_base and await submodules.fetch(parent, module, on_base)
        if not (before and on_base and named == await _addresses(before, on_base)):
            raise Unavailable(say("untrusted.submodule"))
    tree = edited.tree if edited else await repository.tree_of(commit)
    inner = await fetch(repository, commit, tree)
    found.submodules.append(Submodule(link.path, repository, commit, tree))
    found.missing += [
        Missing(path=f"{printable(link.path)}/{each.path}", reason=each.reason)
        for each in inner.missing
    ]


async def _addresses(repository: Repository, commit: str) -> list[object]:
    """All in a commit that decides what is fetched for it."""
    texts = [await repository.read(commit, name) for name in (".gitmodules", ".lfsconfig")]
    return [*filter(None, texts), *(await repository.layout(commit)).submodules]


async def _large_files(repository: Repository, base: str, tree: str) -> list[Missing]:
    store, files = repository.lfs, await trees.entries(repository.git, tree, mode=r"100\d+")
    wanted = await repository.lfs_pointers(base, files)

    def absent() -> dict[str, lfs.Pointer]:
        return {path: pointer for path, pointer in wanted.items() if not store.find(pointer)}

    reason = say("download.pointer")
    if needed := frozenset((await asyncio.to_thread(absent)).values()):
        try:
            await _unless_just_failed(repository, needed, partial(store.fetch, base, needed))
        except SimdeongError as error:
            reason = joined(reason, error.message)
    if await repository.in_history(base):
        changed = await trees.edits(repository.git, await repository.tree_of(base), tree)
        ours = {edit.path for edit in changed}
        public = [pointer for path, pointer in wanted.items() if path not in ours]
        await asyncio.to_thread(store.share, public, repository.history.folder / "objects/lfs")
    return [Missing(path=printable(p), reason=reason) for p in await asyncio.to_thread(absent)]


async def _unless_just_failed(
    repository: Repository, what: object, fetching: Callable[[], Awaitable[T]]
) -> T:
    """Caches a failure, so a server that is down does not delay every turn; a slow one, longer."""
    async with repository.downloading:
        began, failures = time.monotonic(), repository.failed_downloads
        for old in [key for key, (until, _) in failures.items() if until <= began]:
            del failures[old]
        if what in failures:
            raise Unavailable(failures[what][1])
        try:
            return await fetching()
        except SimdeongError as error:
            if not repository.source:  # No server was asked, and the runtime may yet send it.
                raise
            log.warning("download failed", cause=str(error))
            ended = time.monotonic()
            failures[what] = ended + RETRY_SECONDS * max(1, (ended - began) / 5), error.message
            raise

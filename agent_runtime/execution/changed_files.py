"""One file of a change that has passed the diff guard, whole, as it was before or is after."""

import asyncio
from collections.abc import Callable
from typing import Literal

from agent_runtime.changes.store import Revision
from agent_runtime.core.errors import Conflict, NotFound, TooLarge
from agent_runtime.core.sentences import say
from agent_runtime.execution.patches import holds_secret
from agent_runtime.execution.runtime import Runtime
from agent_runtime.workspace import trees
from agent_runtime.workspace.lfs import Pointer
from agent_runtime.workspace.repository import Repository

Side = Literal["before", "after", "previous"]


async def of_card(
    runtime: Runtime, project: str, revision: Revision, path: str, side: Side
) -> bytes:
    """Only a path that the card changes, or that changed since the revision before it."""
    repository = runtime.repositories[project]
    sides = {"before": revision.base, "after": revision.tree}
    if revision.since_last:
        sides["previous"] = revision.since_last.tree
    if side not in sides:
        raise NotFound(say("changed_file.no_previous"))
    after = await repository.tree_of(revision.tree)
    for start in sides.values():
        before = await repository.tree_of(start)
        if name := (await trees.changed_paths(repository.git, before, after)).get(path):
            return await read(runtime, repository, sides[side], name)
    raise NotFound(say("changed_file.untouched", path=path))


async def read(runtime: Runtime, repository: Repository, tree: str, path: str) -> bytes:
    """A link gives its target, a submodule its commit, and an LFS pointer its content if kept."""
    shown, limit = trees.printable(path), runtime.config.limits.change_bytes

    def require_small(size: int) -> None:
        if size > limit:
            raise TooLarge(say("changed_file.too_large", path=shown, size=size, limit=limit))

    entry = await trees.entry(repository.git, await repository.tree_of(tree), path)
    if entry is None:
        raise NotFound(say("changed_file.absent", path=shown))
    if entry.mode == trees.SUBMODULE:
        return f"{entry.oid}\n".encode()
    require_small(*await trees.sizes(repository.git, [entry]))
    (content,) = await trees.contents(repository.git, [entry])
    if (pointer := Pointer.parse(content)) and repository.lfs.find(pointer):
        require_small(pointer.size)
        kept = await asyncio.to_thread(repository.lfs.read, pointer)
        content = kept or content
    return await asyncio.to_thread(_masked, runtime.secrets.mask_own, shown, content)


def _masked(mask: Callable[[str], str], path: str, content: bytes) -> bytes:
    if b"\0" not in content:
        return mask(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    # A mask would damage a binary file, and miss a secret in UTF-16.
    if holds_secret(mask, [content]):
        raise Conflict(say("changed_file.withheld", path=path), code="holds_secret")
    return content

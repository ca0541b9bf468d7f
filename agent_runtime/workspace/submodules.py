"""Where a submodule's commit comes from, and how an edit to its files is recorded.

The edit becomes a commit that only the runtime has, and a snapshot points the submodule at it. So
it is saved and restored like other work, and the guard knows not to let it land.
"""

import contextlib
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from agent_runtime.core.errors import SimdeongError, Unavailable
from agent_runtime.core.sentences import say
from agent_runtime.core.storage import write_atomically
from agent_runtime.workspace import git as plumbing
from agent_runtime.workspace import remote, trees
from agent_runtime.workspace.repository import Repository

EDITS = "submodule-edits"
_ANY_DATE = {"GIT_AUTHOR_DATE": "@0 +0000", "GIT_COMMITTER_DATE": "@0 +0000"}


@dataclass(frozen=True)
class Declared:
    """A section of `.gitmodules`."""

    name: str
    path: str
    url: str
    wanted: bool


class Edited(BaseModel, frozen=True):
    pinned: str
    """The submodule's real commit."""
    tree: str
    paths: list[str]


async def declared(repository: Repository, base: str) -> dict[str, Declared]:
    """The submodules in `.gitmodules`, by path. `base` must be a trusted commit."""
    settings = await repository.git.settings(f"{base}:.gitmodules")
    found = {}
    for key, path in settings.items():
        section, _, last = key.rpartition(".")
        if section.startswith("submodule.") and last == "path":
            url, update = settings.get(f"{section}.url", ""), settings.get(f"{section}.update")
            name, path = section.removeprefix("submodule."), path.rstrip("/")
            found[path] = Declared(name, path, url, wanted=update != "none")
    return found


async def fetch(parent: Repository, module: Declared, commit: str) -> Repository:
    """The submodule's own repository, with that commit in it."""
    store = short_name(module.url)
    # A person's clone already has its submodules, even those whose relative URLs fail from there.
    if (folder := remote.local_folder(parent.source)) and ".." not in Path(module.name).parts:
        cloned = folder / "modules" / module.name.lstrip("/")
        if os.path.isdir(cloned):  # noqa: PTH112 (this one never raises)
            with contextlib.suppress(SimdeongError):
                return await parent.submodule(store, module.path, str(cloned)).fetch_commit(commit)
    source = parent.source and remote.resolved(module.url, parent.source)
    try:
        return await parent.submodule(store, module.path, source).fetch_commit(commit)
    except SimdeongError as error:
        raise Unavailable(
            say("git_error.submodule_not_fetched", cause=error.message, commit=commit[:12])
        ) from error


async def record(parent: Repository, module: Repository, pinned: str, tree: str) -> str:
    """The commit that stands for the submodule with these files."""
    edits = await trees.edits(module.git, await module.tree_of(pinned), tree)
    if not edits:
        return pinned
    git = module.git.using(**plumbing.IDENTITY, **_ANY_DATE)
    commit = await git.text("commit-tree", "-m", "Edits", "-p", pinned, tree)
    if not (path := parent.root / EDITS / commit).exists():
        await module.keep("edits", commit)
        paths = []
        for edit in edits:
            inner = edited(module, edit.new)
            paths += [f"{edit.path}/{name}" for name in inner.paths] if inner else [edit.path]
        found = Edited(pinned=pinned, tree=tree, paths=list(map(trees.printable, paths)))
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, found.model_dump_json().encode())
    return commit


def edited(parent: Repository, entry: trees.Entry) -> Edited | None:
    """None unless the entry points at a commit that `record` made."""
    if entry.mode == trees.SUBMODULE and (path := parent.root / EDITS / entry.oid).exists():
        return Edited.model_validate_json(path.read_bytes())
    return None


def short_name(text: str) -> str:
    """A short hash of the text, for use as a folder name."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]

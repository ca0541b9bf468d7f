"""One private checkout: writes a tree to its files, and snapshots its files as a tree."""

import asyncio
import contextlib
import hashlib
import os
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from agent_runtime.core.errors import Invalid, SimdeongError
from agent_runtime.core.sentences import Sentence, say
from agent_runtime.core.storage import remove_tree, write_atomically
from agent_runtime.core.view import Mount
from agent_runtime.policy.scopes import Scope
from agent_runtime.workspace import (
    agent_git,
    downloads,
    files,
    ignores,
    isolation,
    submodules,
    trees,
    writing,
)
from agent_runtime.workspace.downloads import Downloads, Missing
from agent_runtime.workspace.git import Git, GitError
from agent_runtime.workspace.layout import Layout
from agent_runtime.workspace.repository import Repository
from agent_runtime.workspace.worktree import Worktree

PATIENCE_SECONDS = 10.0
"""How long git may scan a checkout before we suspect that it is blocked on a named pipe."""
ENVIRONMENT = "environment"
"""The folder, beside the files, for layers of what a `setup` made. Cleaning removes it."""

_IGNORES, _SET_ASIDE, _SUBMODULES = "ignores", "set-aside", "submodules"


class State(BaseModel, frozen=True):
    """Saved beside the checkout, where no sandbox can see it."""

    repository: Path
    key: str | None = None
    """None for a spare."""
    ready: bool = False
    """False while the files are being rewritten, so that a crash there is not taken for work."""
    scope: Scope = Scope()
    base: str = ""
    start: str = ""
    """The base's tree, or the part of it that a sparse checkout shows."""
    shown: str = ""
    """The tree in the index."""
    submodules: tuple[str, ...] = ()
    filled: tuple[str, ...] = ()
    """The submodules that have their files. Each is a checkout of its own."""
    missing: tuple[Missing, ...] = ()
    """The submodules and Git LFS files that could not be fetched."""
    set_aside: tuple[str, ...] = ()
    """The files and folders that a `setup` made."""
    attributes: str = ""
    """A digest of the git attributes that the files were written with."""
    settings: str = ""
    """A digest of the tags, the ignored globs and the commits that its `.git` was given."""


class Checkout:
    def __init__(
        self, folder: Path, repository: Repository, state: State, path: Path | None = None
    ) -> None:
        self.folder = folder
        self.path = path or folder / "files"
        self.repository = repository
        self.state = state
        self.fresh = False
        """Whether the last `open` left no ignored files, and so no environment."""
        self._lock = asyncio.Lock()
        self._last_snapshot: str | None = None
        """The last snapshot, unless the checkout has been opened since."""
        self._borrowed: set[str] = set()
        """The commit and the tags that the agent's `.git` names."""

    @classmethod
    def create(cls, folder: Path, repository: Repository) -> "Checkout":
        """An empty spare. Its state is saved at once, so that a stop leaves no stray folder."""
        state = State(repository=repository.root)
        folder.mkdir(mode=0o700)
        try:
            write_atomically(folder / "state.json", state.model_dump_json().encode(), durable=False)
        except OSError:
            remove_tree(folder)
            raise
        return cls(folder, repository, state)

    @property
    def warning(self) -> Sentence | str:
        """What could not be fetched and why, for people and the agent. Empty if nothing."""
        return downloads.explain(self.state.missing)

    @property
    def git(self) -> Git:
        """A git that compares the files with the runtime's own index."""
        index = self.folder / "index"
        return self.repository.git.using(GIT_WORK_TREE=self.path, GIT_INDEX_FILE=index)

    def mounts(self, writable: bool) -> tuple[Mount, ...]:
        history = self.repository.history.folder / "objects"
        return isolation.mounts(self.path, history, self.state.scope, writable)

    async def snapshot(self) -> str:
        """Saves the files as they are now, and returns a tree of the whole repository."""
        async with self._lock:
            self._last_snapshot = None
            self._last_snapshot = await self._snapshot()
            return self._last_snapshot

    def assume_tree(self, tree: str) -> str:
        """Replaces a snapshot, for a caller that opened the checkout at `tree` and ran nothing.

        If that is wrong, nothing slips through: only a snapshot's tree can ever land.
        """
        self._last_snapshot = tree
        return tree

    async def show(self, key: str, base: str, tree: str | None, scope: Scope) -> None:
        """Checks out `tree`. Ignored files stay, unless the checkout's sparse paths change."""
        self.repository.borrowers.add(self)
        async with self._lock:
            old, last, self._last_snapshot = self.state, self._last_snapshot, None
            if tree is None or tree != last:
                tree = await self.repository.tree_of(tree or base)
            same_view = old.scope.sparse_entries == scope.sparse_entries
            self.fresh = old.key is None or not same_view
            if old.key is None and old.ready:
                last = old.shown
                # A spare's files are unchanged since they were indexed. Touching the index stops
                # git from rereading, on every scan, those written in the same second as the index.
                os.utime(self.folder / "index")
            same = old.ready and same_view and old.base == base and await self._is_up_to_date()
            if same and await self._is_at(tree, last):
                self._save(key=key, scope=scope)
            else:
                await self._move(key, base, tree, scope, clean=not (old.key and same_view))
            isolation.make_folder(self.path / scope.cwd)
            sparse = scope.isolation == "sparse"
            self._borrowed = set() if sparse else {base, *self.repository.tags.oids}

    async def copy_borrowed(self, staying: set[str]) -> None:
        """Keeps git working for a running agent. The next `show` replaces its `.git` anyway."""
        async with self._lock:
            if leaving := self._borrowed - staying:
                revisions = [*leaving, *(f"^{oid}" for oid in staying)]
                with contextlib.suppress(GitError, OSError):  # An agent may have broken `.git`.
                    scratch = self.folder / "next.pack"
                    await agent_git.add_objects(self.repository.git, self.path, scratch, revisions)

    async def set_aside(self, paths: Collection[str]) -> None:
        """Ignores untracked files at or below these paths. Replaces the earlier list."""
        names = {path.rstrip("/") for path in paths}
        for name in names:
            if {"", ".", ".."}.intersection(name.split("/")):
                raise Invalid(say("git_error.cannot_set_aside", name=name))
        async with self._lock:
            await self._set_aside(names)

    async def reset(self, base: str) -> None:
        """Makes the checkout a spare: exactly `base`, with nothing left from its last user."""
        async with self._lock:
            self._last_snapshot, self._borrowed = None, set()
            await self._move(None, base, await self.repository.tree_of(base), Scope(), clean=True)

    def _worktree(self, layout: Layout) -> Worktree:
        state, index = self.state, self.folder / "index"
        names = (_IGNORES, _SET_ASIDE) if state.set_aside else (_IGNORES,)
        rules = tuple(self.folder / name for name in names)
        return Worktree(
            self.repository, layout, self.path, index, rules, state.submodules, state.filled
        )

    def _save(self, **changes: object) -> None:
        if (state := self.state.model_copy(update=changes)) != self.state:
            write_atomically(
                self.folder / "state.json", state.model_dump_json().encode(), durable=False
            )
            self.state = state

    async def _set_aside(self, names: set[str]) -> None:
        if (old := set(self.state.set_aside)) == names:
            return
        self._last_snapshot = None
        write_atomically(self.folder / _SET_ASIDE, ignores.literal(sorted(names)), durable=False)
        self._save(set_aside=tuple(sorted(names)))
        if not (state := self.state).ready:
            return
        worktree = self._worktree(await self.repository.layout(state.base))
        if await agent_git.negated(worktree, old ^ names):
            await self._install_git(worktree, state.base, state.start, state.shown, state.scope)
        else:
            await asyncio.to_thread(agent_git.renew_excludes, worktree)
        for name in self._present_submodules():
            await self._submodule(name)._set_aside(_below(name, names))

    async def _settings(self, base: str) -> str:
        repository = self.repository
        parts = [repository.tags.packed, *repository.ignore]
        # The commits after the fork point are copied, and those up to it are borrowed.
        if not repository.is_submodule and (fork := await repository.fork_point(base)) != base:
            parts.append(fork or "")
        return hashlib.sha256(os.fsencode("\0".join(parts))).hexdigest()[:16]

    async def _is_up_to_date(self) -> bool:
        """Whether a new checkout would get the same `.git` and downloads."""
        state = self.state
        if state.settings != await self._settings(state.base):
            return False
        if not state.missing:
            return True
        found = await downloads.fetch(self.repository, state.base, state.shown)
        if same := _paths(found.missing) == _paths(state.missing):
            self._save(missing=tuple(found.missing))  # The reasons may be new.
        return same

    async def _is_at(self, tree: str, last: str | None) -> bool:
        with contextlib.suppress(SimdeongError):
            return (last or await self._snapshot()) == tree
        return False

    async def _snapshot(self) -> str:
        state = self.state
        layout = await self.repository.layout(state.base)
        worktree = self._worktree(layout)
        try:
            seen = await replace(worktree, timeout=PATIENCE_SECONDS).capture(state.shown)
        except (GitError, OSError):
            try:
                await asyncio.to_thread(files.make_readable, self.path)
                seen = await worktree.capture(state.shown)
            except OSError as error:
                raise GitError(
                    say("git_error.checkout_not_saved", cause=str(error)[:300])
                ) from error
        return await self._reapply(state.start, await self._with_submodule_edits(seen), layout.tree)

    async def _with_submodule_edits(self, tree: str) -> str:
        changed = []
        for name in self._present_submodules():
            module = self._submodule(name)
            if (seen := await module.snapshot()) != module.state.shown:
                pinned = module.state.base
                commit = await submodules.record(self.repository, module.repository, pinned, seen)
                changed.append(trees.Entry(name, trees.SUBMODULE, commit))
        return await trees.graft(self.repository.git, tree, changed)

    async def _reapply(self, old: str, new: str, onto: str) -> str:
        """Applies the change `old` to `new` on `onto`: between a sparse tree and the whole one."""
        if old == onto:
            return new
        git = self.repository.git
        return await trees.graft(git, onto, [e.new for e in await trees.edits(git, old, new)])

    async def _move(self, key: str | None, base: str, tree: str, scope: Scope, clean: bool) -> None:
        old, repository = self.state, self.repository
        untouched = old.ready and not old.key
        layout = await repository.layout(base)
        start = await self._part(layout.tree, scope)
        shown = await self._reapply(layout.tree, tree, start)
        found = await downloads.fetch(repository, base, shown)
        # The key is saved last, so that after a crash its owner never gets another's ignored files.
        self._save(ready=False, key=None if clean else key)
        if clean:
            self._save(set_aside=())
            await asyncio.to_thread(remove_tree, self.folder / ENVIRONMENT)
        self._prepare_folder()
        (self.folder / _IGNORES).write_bytes(layout.ignores + ignores.of_globs(repository.ignore))
        await self._empty_submodules(but=[] if clean and not untouched else found.submodules)
        worktree, settings = self._worktree(layout), await self._settings(base)
        arrived = _paths(old.missing) - _paths(found.missing)
        if worktree.index.exists() and (arrived or old.attributes != layout.attributes.digest):
            # The same blobs now give different files. Clearing the index's mtimes forces a rewrite.
            await worktree.git.run("read-tree", await worktree.git.text("write-tree"))
        if clean:
            await writing.clean(worktree, shown, untouched=untouched)
        else:
            await writing.update(worktree, shown, scope, self.state.set_aside)
        await self._fill_submodules(found)
        await self._install_git(worktree, base, start, shown, scope)
        if shown != layout.tree:
            await repository.keep(kept_name(self.folder), start, shown)
        self._save(
            key=key,
            ready=True,
            scope=scope,
            base=base,
            start=start,
            shown=shown,
            missing=tuple(found.missing),
            attributes=layout.attributes.digest,
            settings=settings,
        )

    async def _install_git(
        self, worktree: Worktree, base: str, start: str, shown: str, scope: Scope
    ) -> None:
        set_aside = self.state.set_aside
        await agent_git.install(
            worktree, base=base, start=start, shown=shown, scope=scope, set_aside=set_aside
        )

    def _prepare_folder(self) -> None:
        self.path.mkdir(exist_ok=True)
        link = self.folder / agent_git.HISTORY
        if not (link.is_symlink() or self.repository.is_submodule):
            link.symlink_to(self.repository.history.folder / "objects")
        for lock in self.folder.glob("*.lock"):
            lock.unlink()

    def _present_submodules(self) -> list[str]:
        """The filled submodules, except those that an agent removed or replaced with a link."""
        return [name for name in self.state.filled if files.is_folder(self.path / name)]

    def _folder_of(self, submodule: str) -> Path:
        return self.folder / _SUBMODULES / submodules.short_name(submodule)

    def _submodule(self, name: str, repository: Repository | None = None) -> "Checkout":
        """The submodule's checkout. Without `repository`, it can be read but cannot fetch."""
        folder = self._folder_of(name)
        if repository and not (folder / "state.json").exists():
            folder.mkdir(parents=True, exist_ok=True)
            return Checkout(folder, repository, State(repository=repository.root), self.path / name)
        state = State.model_validate_json((folder / "state.json").read_bytes())
        repository = repository or self.repository.submodule(state.repository.name, name)
        return Checkout(folder, repository, state, self.path / name)

    async def _empty_submodules(self, but: list[downloads.Submodule]) -> None:
        staying = {module.path for module in but}.intersection(self._present_submodules())
        for name in set(self.state.filled) - staying:
            if files.is_direct((self.path / name).parent):
                await asyncio.to_thread(remove_tree, self.path / name)
            await asyncio.to_thread(remove_tree, self._folder_of(name))
        self._save(filled=tuple(sorted(staying)))

    async def _fill_submodules(self, found: Downloads) -> None:
        self._save(
            submodules=tuple(link.path for link in found.gitlinks),
            filled=tuple(module.path for module in found.submodules),
        )
        for module in found.submodules:
            if not isolation.make_folder(self.path / module.path):
                raise GitError(say("git_error.file_in_the_way", path=trees.printable(module.path)))
            checkout = self._submodule(module.path, module.repository)
            if checkout.state.repository != module.repository.root:  # Its address has changed.
                await asyncio.to_thread(remove_tree, checkout.folder)
                checkout = self._submodule(module.path, module.repository)
            await checkout.show(module.path, module.commit, module.tree, Scope())
            await checkout._set_aside(_below(module.path, self.state.set_aside))

    async def _part(self, whole: str, scope: Scope) -> str:
        if scope.isolation != "sparse":
            return whole
        listing = await trees.entries(self.repository.git, whole)
        shown = await asyncio.to_thread(lambda: [e for e in listing if scope.shows(e.path)])
        return await trees.graft(self.repository.git, trees.EMPTY_TREE, shown)


def kept_name(folder: Path) -> str:
    return f"checkouts/{folder.name}"


def _paths(missing: Iterable[Missing]) -> set[str]:
    return {each.path for each in missing}


def _below(folder: str, paths: Collection[str]) -> set[str]:
    """The paths that lie in `folder`, relative to it. `EVERYTHING` if one covers the folder."""
    if {ignores.EVERYTHING, folder, *trees.folders([folder])}.intersection(paths):
        return {ignores.EVERYTHING}
    return {path.removeprefix(f"{folder}/") for path in paths if path.startswith(f"{folder}/")}

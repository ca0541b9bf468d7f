"""The runtime's own copy of a project's repository.

It is two git directories. `history` holds only the project's branch, so that a sandbox may read it.
`work` borrows those objects, and adds the snapshots and what forced pushes dropped. No sandbox
sees it.
"""

import asyncio
import posixpath
import re
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Protocol, Self

from agent_runtime.core.config.projects import Project
from agent_runtime.core.errors import ConfigError, Invalid, NotFound, Unavailable
from agent_runtime.core.secrets import Secrets
from agent_runtime.core.sentences import Sentence, say
from agent_runtime.core.storage import write_atomically
from agent_runtime.forges.credentials import Credentials
from agent_runtime.workspace import git as plumbing
from agent_runtime.workspace import lfs, merge, purge, remote, trees
from agent_runtime.workspace.git import Git, GitError
from agent_runtime.workspace.layout import Layout
from agent_runtime.workspace.lfs import Pointer
from agent_runtime.workspace.merge import MergeConflict
from agent_runtime.workspace.remote import Remote
from agent_runtime.workspace.tags import Tags
from agent_runtime.workspace.trees import Change, Entry

__all__ = ["Change", "MergeConflict", "Repository"]

# Snapshots and checkouts borrow from the history, so only `purge` may remove objects from it.
_NEVER_PRUNE = "[gc]\n    pruneExpire = never\n"
TIP = "refs/heads/main"
_ONLY = "only"
"""A file in the history that names a tip, while the history holds no commit outside that tip."""
_CACHED = 2048
_CACHED_BLOBS = 16
_CACHED_LAYOUTS = 64


class Borrower(Protocol):
    async def copy_borrowed(self, staying: set[str]) -> None:
        """Called before the history loses every object that `staying` does not reach."""


class Repository:
    def __init__(
        self,
        root: Path,
        source: str,
        branch: str,
        environment: Mapping[str, str],
        credentials: Credentials | None = None,
        ignore: Iterable[str] = (),
    ) -> None:
        self.root = root.absolute()
        self.branch = branch
        self.environment = environment
        self.ignore = tuple(ignore)
        """Globs of untracked files that neither land nor block."""
        self.is_submodule = False
        self.downloading = asyncio.Lock()
        self.failed_downloads: dict[object, tuple[float, Sentence | str]] = {}
        """For each failed download, when it may be retried and why it failed."""
        self.borrowers: weakref.WeakSet[Borrower] = weakref.WeakSet()
        """The checkouts in which an agent may be reading the history."""
        credentials = credentials or Credentials(Project(repo=source or "."), environment)
        self.remote = Remote(source, branch, environment, credentials)
        self._fetching = asyncio.Lock()
        self._head = ""
        self._stamp: object = None
        self._fetches = 0
        self._failure: Exception | None = None
        self._objects: dict[str, tuple[str, str] | None] = {}
        self._blobs: dict[tuple[str, int], bytes] = {}
        self._listed: dict[str, str] = {}
        self._layouts: dict[str, Layout] = {}
        self._submodules: dict[tuple[str, str, str], Repository] = {}

    @classmethod
    def of(
        cls,
        root: Path,
        project: Project,
        environment: Mapping[str, str],
        secrets: Secrets | None = None,
    ) -> Self:
        credentials, ignore = Credentials(project, environment, secrets), ignored_globs(project)
        return cls(root, project.repo, project.branch, environment, credentials, ignore)

    def adopt(self, project: Project, environment: Mapping[str, str], secrets: Secrets) -> None:
        """Takes new credentials and globs to ignore. The source and the branch stay."""
        self.environment, self.ignore = environment, tuple(ignored_globs(project))
        credentials = Credentials(project, environment, secrets)
        self.remote = replace(self.remote, environment=environment, credentials=credentials)
        self._submodules = {}
        vars(self).pop("lfs", None)

    @property
    def source(self) -> str:
        return self.remote.source

    @cached_property
    def history(self) -> Git:
        plumbing.create(self.root / "history", plumbing.CONFIG + _NEVER_PRUNE, {})
        return Git(self.root / "history")

    @cached_property
    def git(self) -> Git:
        borrowed = {"objects/info/alternates": f"../../{self.history.folder.name}/objects\n"}
        plumbing.create(self.root / "work", plumbing.CONFIG, borrowed)
        return Git(self.root / "work")

    @cached_property
    def tags(self) -> Tags:
        plumbing.create(self.root / "tags", plumbing.CONFIG, {})
        objects, shallow = self.git.folder / "objects", self.git.folder / "shallow"
        git = Git(self.root / "tags").using(GIT_OBJECT_DIRECTORY=objects, GIT_SHALLOW_FILE=shallow)
        return Tags(git)

    @cached_property
    def lfs(self) -> lfs.Store:
        return lfs.Store(self.git, self.history, self.remote)

    def submodule(self, store: str, path: str, source: str = "") -> "Repository":
        """The repository of the submodule at `path`, kept in a folder named `store`."""
        if (key := (store, path, source)) not in self._submodules:
            root = self.root / "submodules" / store
            inside = (glob.removeprefix(f"{path}/") for glob in self.ignore)
            ignore = [g for g in inside if g.startswith("**/") or g not in self.ignore]
            module = Repository(
                root, source, "main", self.environment, self.remote.credentials, ignore
            )
            module.is_submodule = True
            module.remote = replace(module.remote, branch=None)
            self._submodules[key] = module
        return self._submodules[key]

    async def fetch_commit(self, commit: str) -> Self:
        await self.remote.pin(self.git, commit)
        return self

    async def layout(self, commit: str) -> Layout:
        if (tree := await self.tree_of(commit)) not in self._layouts:
            found = await Layout.read(self.git, tree, self.root / "attributes", self.lfs.folder)
            self._layouts = dict([*self._layouts.items(), (tree, found)][-_CACHED_LAYOUTS:])
        return self._layouts[tree]

    async def lfs_pointers(self, base: str, blobs: list[Entry]) -> dict[str, Pointer]:
        """The pointers among the blobs whose paths `base` tracks with Git LFS."""
        attributes = (await self.layout(base)).attributes
        kinds = await attributes.conversions([b.path for b in blobs if attributes.has_lfs])
        return await lfs.pointers(self.git, [b for b in blobs if kinds.get(b.path) == "lfs"])

    async def head(self) -> str:
        """The commit at the tip of the project's branch, as of now."""
        asked, failure = self._fetches, self._failure
        async with self._fetching:
            # Or each caller in the line would wait for a remote that hangs to time out again.
            if self._failure and self._failure is not failure:
                raise self._failure
            stamp = remote.local_stamp(self.source, self.branch)
            # A fetch that began after this call is recent enough to share.
            current = stamp == self._stamp if stamp else self._fetches > asked
            if not (self._head and current):
                self._fetches += 1
                self._head = ""
                try:
                    self._head, self._stamp = await self._fetch(), stamp
                except (Unavailable, GitError) as error:
                    self._failure = error
                    raise
            return self._head

    async def tree_of(self, commit: str) -> str:
        if found := await self._look_up(f"{commit}^{{tree}}"):
            return found[0]
        raise NotFound(say("git_error.no_snapshot", commit=commit))

    async def read(self, commit: str, path: str, limit: int = 2**20) -> bytes | None:
        """A file's first `limit` bytes. Links are followed only within the commit."""
        found = await self._at(commit, path)
        if not found or found[1] != "blob":
            return None
        # Each turn reads the same few guides.
        if (key := (found[0], limit)) not in self._blobs:
            content = await self.git.run("cat-file", "blob", found[0], limit=limit)
            self._blobs = dict([*self._blobs.items(), (key, content)][-_CACHED_BLOBS:])
        return self._blobs[key]

    async def is_folder(self, commit: str, path: str) -> bool:
        found = await self._at(commit, path)
        return found is not None and found[1] == "tree"

    async def changes(self, base: str, tree: str) -> list[Change]:
        return [edit.change for edit in await trees.edits(self.git, await self.tree_of(base), tree)]

    async def patch(
        self, base: str, tree: str, *, binary: bool = True, limit: int | None = None
    ) -> bytes:
        """For `git apply`. Turn `binary` off if secrets will be masked: binary hunks cannot be."""
        form = "--binary" if binary else "--patch"
        return await self.git.run("diff-tree", "-r", "-M", form, base, tree, limit=limit)

    async def reapply(self, old_base: str, tree: str, new_base: str) -> str:
        """Applies the change from `old_base` to `tree` on `new_base`, and returns the tree."""
        sides = [await self.tree_of(side) for side in (old_base, tree, new_base)]
        return await merge.reapply(self.git, *sides)

    async def keep(self, name: str, *oids: str) -> None:
        """Protects trees or commits from garbage collection. A name may have parts: `a/b`."""
        lines = "".join(f"update {_kept(name)}/{oid} {oid}\n" for oid in set(oids))
        await self.git.run("update-ref", "--stdin", stdin=lines.encode())

    async def forget(self, prefix: str) -> None:
        """Releases what `keep` protected under this name, or under `prefix/...`."""
        if lines := await self.git.run("for-each-ref", "--format=delete %(refname)", _kept(prefix)):
            await self.git.run("update-ref", "--stdin", stdin=lines)
            await self.git.run("gc", "--auto", "--quiet")

    async def branch_names(self) -> set[str]:
        return {
            ref.removeprefix("refs/heads/")
            for ref in await self.remote.refs(self.git, "refs/heads/*")
        }

    async def listed(self, branch: str) -> str | None:
        """The current commit of another branch in the source. None if it has no such branch."""
        return (await self.remote.refs(self.git, ref := f"refs/heads/{branch}")).get(ref)

    async def tip_of(self, branch: str) -> str | None:
        """Like `listed`, but also fetches the commit, to where no sandbox sees it."""
        if branch == self.branch:
            return await self.head()
        return await self.remote.fetch_tip(self.git, f"refs/heads/{branch}")

    async def pull_head(self, number: int) -> str | None:
        return await self.remote.fetch_tip(self.git, f"refs/pull/{number}/head")

    async def push(self, commit: str, branch: str, expected: str | None = None) -> None:
        """Never forced. Git LFS objects go first, so that no pointer dangles.

        With `expected`, the branch moves only from exactly that commit, and `commit` may be
        several commits ahead of it. With "", the branch must be new. One that is already at
        `commit` is no error. Raises `PushRefused`, or `Unavailable`, after which the push may
        have been taken.
        """
        # A lease alone would let git force the push.
        if expected and not await self.git.contains(commit, expected):
            remedy = say("git_error.push.not_forced", commit=commit[:8], expected=expected[:8])
            raise remote.PushRefused(branch, remedy=remedy)
        own = ("--first-parent", f"{expected}..{commit}") if expected else ("-1", commit)
        for line in (await self.git.text("rev-list", "--parents", *own)).splitlines():
            each, *parents = line.split()
            for parent in parents:  # Either side of a merge may be the one that tracks a file.
                await self._upload(each, await self.tree_of(parent), branch)
        await self.remote.push(self.git, commit, branch, expected)

    async def in_history(self, commit: str) -> bool:
        """Whether the commit was on the project's branch at the last fetch."""
        return commit == self._head or await self.history.contains(TIP, commit)

    async def fork_point(self, commit: str) -> str | None:
        """The newest commit that `commit` shares with the project's branch, as last fetched."""
        if commit == self._head:
            return commit
        return await self.git.merge_base(commit, await self.last_head())

    async def last_head(self) -> str:
        """The tip of the project's branch, as last fetched."""
        return self._head or await self.history.text("rev-parse", "--verify", TIP)

    @property
    def shallow(self) -> str:
        """The commits at which a shallow source's history ends."""
        path = self.history.folder / "shallow"
        return path.read_text() if path.exists() else ""

    async def _fetch(self) -> str:
        if not re.fullmatch(r"[^\s~^:?*\[\\]+", self.branch):
            raise ConfigError(say("git_error.bad_branch", branch=self.branch))
        ref = f"refs/heads/{self.branch}"
        asked = ("ls-remote", "--heads", "--tags", "--", self.source, ref, "refs/tags/*")
        rows = re.findall(r"(?m)^(\w+)\t(.+)$", await self.remote.text(self.history, *asked))
        listed: dict[str, str] = {name: oid for oid, name in rows}
        if ref in listed and listed == self._listed:
            return listed[ref]
        self._listed = {}
        # Fetches run one at a time, so any lock here was left by a crash.
        (self.history.folder / f"{TIP}.lock").unlink(missing_ok=True)
        before = self._take_only_tip()
        await self.remote.fetch(self.history, f"+{ref}:{TIP}")
        self._share_shallow()
        head = await self.history.text("rev-parse", "--verify", TIP)
        clean = await self._only_grew(before, head)
        fetch = partial(self.remote.fetch, self.history)
        has_tags = await self.tags.follow(listed, self.history, fetch, None if clean else head)
        await self._keep_only(head, clean)
        if has_tags:
            self._listed = listed | {ref: head}
        return head

    async def _only_grew(self, before: str | None, head: str) -> bool:
        return before in ("", head) or bool(before and await self.history.contains(head, before))

    async def _keep_only(self, head: str, clean: bool) -> None:
        if not clean:
            await self._purge({head, *self.tags.oids})
        write_atomically(self.history.folder / _ONLY, head.encode(), durable=False)

    def _take_only_tip(self) -> str | None:
        """The tip that reaches all of the history's commits: "" if it has none, None if unknown.

        The record is removed, so that a fetch or a purge that is cut short leaves it unknown.
        """
        record, objects = self.history.folder / _ONLY, self.history.folder / "objects"
        if not record.exists():
            return None if any(objects.glob("*/*")) else ""
        tip = record.read_text()
        record.unlink()
        return tip or None

    def _share_shallow(self) -> None:
        """Older entries stay, since dropped commits end at them."""
        if ends := self.shallow.splitlines(keepends=True):
            file = self.git.folder / "shallow"
            ends += file.read_text().splitlines(keepends=True) if file.exists() else []
            write_atomically(file, "".join(sorted(set(ends))).encode(), durable=False)

    async def _purge(self, staying: set[str]) -> None:
        async def warn_borrowers() -> None:
            for borrower in list(self.borrowers):
                await borrower.copy_borrowed(staying)

        await purge.purge(self.history, self.git, staying, warn_borrowers)

    async def _upload(self, commit: str, parent: str, branch: str) -> None:
        if (await self.layout(parent)).attributes.has_lfs:
            edits = await trees.edits(self.git, parent, commit)
            found = await self.lfs_pointers(parent, [e.new for e in edits if e.new.has_content])
            try:
                await self.lfs.upload(parent, found.values())
            except (Invalid, Unavailable) as error:
                cause = say("git_error.lfs.not_uploaded", cause=error.message)
                if isinstance(error, Invalid):
                    raise remote.PushRefused(branch, remedy=cause) from error
                raise Unavailable(
                    say("git_error.push.later", branch=branch, cause=cause)
                ) from error

    async def _at(self, commit: str, path: str) -> tuple[str, str] | None:
        path = posixpath.normpath(path)
        if path.split("/")[0] in ("", "..") or re.search(r"[\0\n\r]", path):
            return None
        return await self._look_up(f"{commit}:{'' if path == '.' else path}")

    async def _look_up(self, name: str) -> tuple[str, str] | None:
        """An object's id and type. What a full id leads to never changes, so it is cached."""
        if name in self._objects:
            return self._objects[name]
        form = "--batch-check=%(objectname) %(objecttype)"
        stdin = f"{name}\n".encode(errors="surrogateescape")
        answer = await self.git.text("cat-file", form, "--follow-symlinks", stdin=stdin)
        match = re.fullmatch(r"([0-9a-f]{40}) (blob|tree)", answer)
        found = (match[1], match[2]) if match else None
        if re.match(r"[0-9a-f]{40}:" if found is None else r"[0-9a-f]{40}\W", name):
            if len(self._objects) >= _CACHED:
                self._objects.clear()
            self._objects[name] = found
        return found


def ignored_globs(project: Project) -> list[str]:
    reports = (glob for worker in project.workers.values() for glob in worker.reports)
    return list(dict.fromkeys((*project.ignore, *reports)))


def _kept(name: str) -> str:
    escaped = re.sub(r"[^\w/-]", lambda match: f"%{ord(match[0]):x}", name.strip("/"))
    return f"refs/kept/{escaped}"

"""The runtime's own copy of a project's repository.

It is two git directories. `history` holds only what was fetched, so that a sandbox may read it.
`work` borrows those objects and adds the snapshots, which no sandbox sees.
"""

import asyncio
import posixpath
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Self

from agent_runtime.core.config.projects import GitHub, Project
from agent_runtime.core.errors import ConfigError, NotFound, Unavailable
from agent_runtime.core.storage import write_whole
from agent_runtime.workspace import git as plumbing
from agent_runtime.workspace import merge, remote, trees
from agent_runtime.workspace.git import Git, without_credentials
from agent_runtime.workspace.merge import MergeConflict
from agent_runtime.workspace.trees import Change

__all__ = ["Change", "MergeConflict", "Repository"]

_CONFIG = """\
[core]
    bare = true
    hooksPath = /dev/null
    fsmonitor = false
    quotePath = false
    protectNTFS = false
    bigFileThreshold = 32m
    fsync = objects,reference
    fsyncMethod = batch
[gc]
    autoDetach = false
[http]
    lowSpeedLimit = 1
    lowSpeedTime = 120
[maintenance]
    autoDetach = false
"""
# Snapshots and checkouts borrow from the history, even from commits that a forced push dropped.
_NEVER_PRUNE = "[gc]\n    pruneExpire = never\n"
_TIP = "refs/heads/main"
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--update-shallow", "--")
_CACHED = 2048
_CACHED_BLOBS = 16


class Repository:
    def __init__(
        self,
        root: Path,
        source: str,
        branch: str,
        environment: Mapping[str, str],
        github: GitHub | None = None,
    ) -> None:
        """With `github`, its token also serves for fetching and pushing over HTTPS."""
        self.root = root.absolute()
        self.source = source
        self.branch = branch
        self.environment = environment
        self.merging = asyncio.Lock()
        """Held while landing on the branch itself, so that our own pushes do not race."""
        self._credentials = remote.credentials(source, environment, github or GitHub())
        self._fetching = asyncio.Lock()
        self._head = ""
        self._stamp: object = None
        self._fetches = 0
        self._objects: dict[str, tuple[str, str] | None] = {}
        self._blobs: dict[tuple[str, int], bytes] = {}

    @classmethod
    def of(cls, root: Path, project: Project, environment: Mapping[str, str]) -> Self:
        return cls(root, project.repo, project.branch, environment, project.github)

    @cached_property
    def history(self) -> Git:
        plumbing.create(self.root / "history", _CONFIG + _NEVER_PRUNE, {})
        return Git(self.root / "history")

    @cached_property
    def git(self) -> Git:
        borrowed = {"objects/info/alternates": f"../../{self.history.folder.name}/objects\n"}
        plumbing.create(self.root / "work", _CONFIG, borrowed)
        return Git(self.root / "work")

    async def head(self) -> str:
        """The commit at the tip of the project's branch, as of now."""
        asked = self._fetches
        async with self._fetching:
            stamp = remote.local_stamp(self.source, self.branch)
            # A fetch that began after this call did is as good as one of its own.
            current = stamp == self._stamp if stamp else self._fetches > asked
            if not (self._head and current):
                self._fetches += 1
                self._head = ""
                self._head, self._stamp = await self._fetch(), stamp
            return self._head

    async def tree_of(self, commit: str) -> str:
        if found := await self._look_up(f"{commit}^{{tree}}"):
            return found[0]
        raise NotFound(f"The repository has no commit or snapshot {commit}.")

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
        """For `git apply`. Secrets in binary files cannot be masked: leave those files out then."""
        form = "--binary" if binary else "--patch"
        return await self.git.run("diff-tree", "-r", "--no-renames", form, base, tree, limit=limit)

    async def reapply(self, old_base: str, tree: str, new_base: str) -> str:
        """The tree that has, on `new_base`, what `tree` changed on `old_base`."""
        sides = [await self.tree_of(side) for side in (old_base, tree, new_base)]
        return await merge.reapply(self.git, *sides)

    async def keep(self, name: str, *oids: str) -> None:
        """Protects trees or commits from garbage collection. A name may have parts: `a/b`."""
        lines = "".join(f"update {_kept(name)}/{oid} {oid}\n" for oid in set(oids))
        await self.git.run("update-ref", "--stdin", stdin=lines.encode())

    async def forget(self, prefix: str) -> None:
        """Lets go of what was kept under this name, or under names that go on with a slash."""
        if lines := await self.git.run("for-each-ref", "--format=delete %(refname)", _kept(prefix)):
            await self.git.run("update-ref", "--stdin", stdin=lines)
            await self.git.run("gc", "--auto", "--quiet")

    async def listed(self, branch: str) -> str | None:
        """Another branch's commit, as the source names it now. None without that branch."""
        found = await self._reach(self.git, "ls-remote", "--", self.source, f"refs/heads/{branch}")
        return found.split()[0] if found else None

    async def tip_of(self, branch: str) -> str | None:
        """As `listed`, and fetched where no sandbox sees it."""
        if tip := await self.listed(branch):
            await self._reach(self.git, *_FETCH, self.source, f"refs/heads/{branch}")
        return tip

    async def push(self, commit: str, branch: str) -> None:
        """Never forced."""
        git = Git(self.git.folder, self._credentials)
        output = await git.attempt("push", "--", self.source, f"{commit}:refs/heads/{branch}")
        if output.status:
            raise remote.PushRefused(branch, output.stderr)

    async def in_history(self, commit: str) -> bool:
        if commit == self._head:
            return True
        return not (await self.history.attempt("cat-file", "-e", commit)).status

    @property
    def shallow(self) -> str:
        """The commits at which a shallow source's history ends."""
        path = self.history.folder / "shallow"
        return path.read_text() if path.exists() else ""

    async def _fetch(self) -> str:
        if not re.fullmatch(r"[^\s~^:?*\[\\]+", self.branch):
            raise ConfigError(f"{self.branch!r} is not a branch name. Check the project's branch.")
        # Fetches run one at a time, so a lock here is a crash's.
        (self.history.folder / f"{_TIP}.lock").unlink(missing_ok=True)
        spec = f"+refs/heads/{self.branch}:{_TIP}"
        await self._reach(self.history, *_FETCH, self.source, spec)
        if shallow := self.shallow:
            write_whole(self.git.folder / "shallow", shallow.encode(), durable=False)
        return await self.history.text("rev-parse", "--verify", _TIP)

    async def _reach(self, git: Git, *arguments: str) -> str:
        output = await Git(git.folder, self._credentials).attempt(*arguments)
        if not output.status:
            return output.stdout.decode(errors="replace")
        source = without_credentials(self.source)
        if "couldn't find remote ref" in output.stderr:
            raise ConfigError(
                f"{source} has no branch {self.branch!r} with a commit on it. "
                "Set the project's `branch` in simdeong.toml."
            )
        if "does not appear to be a git repository" in output.stderr:
            raise ConfigError(
                f"{source} is not a git repository. Check the project's `repo` in simdeong.toml."
            )
        raise Unavailable(f"Could not fetch from {source}. git said: {output.stderr}")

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


def _kept(name: str) -> str:
    escaped = re.sub(r"[^\w/-]", lambda match: f"%{ord(match[0]):x}", name.strip("/"))
    return f"refs/kept/{escaped}"

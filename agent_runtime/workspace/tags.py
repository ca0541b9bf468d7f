"""The source's tags that name commits of the fetched branch."""

import os
import re
from collections.abc import Awaitable, Callable, Mapping

import structlog

from agent_runtime.core.errors import SimdeongError
from agent_runtime.core.storage import write_atomically
from agent_runtime.workspace import git as plumbing
from agent_runtime.workspace.git import Git

log = structlog.get_logger()

_AT_ONCE = 1000


class Tags:
    def __init__(self, git: Git) -> None:
        """`git` has the repository's objects, and these tags as its only refs."""
        self._git, self._file = git, git.folder / "packed-refs"
        self.packed = os.fsdecode(self._file.read_bytes()) if self._file.exists() else ""
        """The tags in `packed-refs` format."""

    @property
    def oids(self) -> set[str]:
        return oids_in(self.packed)

    def adopt(self, packed: str) -> None:
        if packed != self.packed:
            write_atomically(self._file, os.fsencode(packed), durable=False)
            self.packed = packed

    async def follow(
        self,
        listed: Mapping[str, str],
        history: Git,
        fetch: Callable[..., Awaitable[object]],
        within: str | None = None,
    ) -> bool:
        """`listed` is from `git ls-remote`. `fetch` brings objects into the history by their ids.
        Returns whether every tag could be fetched.

        Tags of commits outside the history are left out: fetching one would bring its commit too.
        `within` is the branch's tip, for when the history may still hold commits outside it.
        """
        names = [n for n in listed if re.fullmatch(r"refs/tags/[^\s^]+", n, re.ASCII)]
        targets = {name: listed.get(f"{name}^{{}}", listed[name]) for name in names}
        types = await _types(history, {*targets.values(), *(listed[name] for name in names)})
        names = [name for name in names if types[targets[name]] == "commit"]
        if within and names:
            on_branch = set((await history.text("rev-list", within)).split())
            names = [name for name in names if targets[name] in on_branch]
        absent = sorted({listed[name] for name in names if types[listed[name]] == "missing"})
        try:
            while absent:
                await fetch(*absent[:_AT_ONCE])
                del absent[:_AT_ONCE]
        except SimdeongError as error:
            log.warning("tags not fetched", cause=str(error))
            names = [name for name in names if types[listed[name]] != "missing"]
        self.adopt("".join(f"{listed[name]} {name}\n" for name in names))
        return not absent

    async def stand_in(self, base: str, tree: str, message: str) -> tuple[str, dict[str, str]]:
        """Makes a commit of `tree` without `base`'s history, for which `git describe` finds the
        same tag as for `base`. Returns the commit, and that tag's ref if there is one."""
        git = self._git.using(**plumbing.IDENTITY)
        commit = await git.text("commit-tree", "-m", message, tree)
        asked = ("describe", "--tags", "--long", base)
        described = os.fsdecode((await git.attempt(*asked)).stdout) if self.packed else ""
        match = re.fullmatch(r"(.+)-(\d+)-g\w+\n", described)
        # `git describe` prints the name inside the tag object, which may not be a valid ref name.
        if not (match and f" refs/tags/{match[1]}\n" in self.packed):
            return commit, {}
        name, distance = match[1], int(match[2])
        tagger = "Simdeong <simdeong@localhost> 0 +0000"
        text = f"object {commit}\ntype commit\ntag {name}\ntagger {tagger}\n\n{name}\n"
        tag = await git.text("mktag", stdin=os.fsencode(text))
        if distance:
            commit = await git.text("commit-tree", "-m", message, "-p", commit, tree)
        return commit, {f"refs/tags/{name}": tag}


def oids_in(packed: str) -> set[str]:
    return {line.split()[0] for line in packed.splitlines()}


async def _types(git: Git, oids: set[str]) -> dict[str, str]:
    if not oids:
        return {}
    form, asked = "--batch-check=%(objectname) %(objecttype)", "\n".join(oids).encode() + b"\n"
    words = (await git.text("cat-file", form, stdin=asked)).split()
    return dict(zip(words[::2], words[1::2], strict=True))

"""Reads many files of one commit at once. Links are followed only within the commit."""

import io
import os
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass

from agent_runtime.workspace import trees
from agent_runtime.workspace.repository import Repository

_INSIDE = re.compile(r"(?!/|\.\.(/|$))[^\0\n\r]+")


@dataclass(frozen=True)
class Text:
    content: str
    cut: bool
    """Whether `content` is truncated."""


@dataclass(frozen=True)
class _Object:
    oid: str
    size: int


@dataclass(frozen=True)
class CommitFiles:
    """Paths are relative to the repository's root. Missing ones are left out of each result."""

    repository: Repository
    commit: str

    async def texts(self, paths: Iterable[str], limit: int) -> dict[str, Text]:
        """The first `limit` bytes of each. Binary files are left out."""
        found = await self._look_up(paths, "blob")
        small = [trees.Entry(p, trees.FILE, o.oid) for p, o in found.items() if o.size <= limit]
        contents = await trees.contents(self.repository.git, small)
        whole = {entry.path: content for entry, content in zip(small, contents, strict=True)}
        texts = {}
        for path in found:
            cut = path not in whole
            raw = await self.repository.read(self.commit, path, limit) if cut else whole[path]
            if raw is not None and b"\0" not in raw:
                content = raw.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
                texts[path] = Text(content.strip(), cut)
        return texts

    async def folders(self, paths: Iterable[str]) -> list[str]:
        return list(await self._look_up(paths, "tree"))

    async def listed(self, folders: Iterable[str], *, deep: bool = False) -> list[str]:
        """The paths of the folders' entries. With `deep`, those of their files at any depth."""
        paths: list[str] = []
        command = ("ls-tree", "-z", "--name-only", *(("-r",) if deep else ()))
        for folder, tree in (await self._look_up(folders, "tree")).items():
            listing = (await self.repository.git.run(*command, tree.oid)).decode(errors="replace")
            paths += [f"{folder}/{name}" for name in listing.split("\0") if name]
        return paths

    async def _look_up(self, paths: Iterable[str], kind: str) -> dict[str, _Object]:
        names = [p for p in dict.fromkeys(map(posixpath.normpath, paths)) if _INSIDE.fullmatch(p)]
        if not names:
            return {}
        asked = "".join(f"{self.commit}:{name}\n" for name in names).encode(errors="replace")
        command = ("cat-file", "--batch-check", "--follow-symlinks")
        answers = io.BytesIO(await self.repository.git.run(*command, stdin=asked))
        found = {}
        for name in names:
            match os.fsdecode(answers.readline()).split():
                case [oid, type, size] if type == kind and size.isdigit():
                    found[name] = _Object(oid, int(size))
                case ["symlink" | "dangling" | "loop" | "notdir", length]:
                    answers.read(int(length) + 1)  # Skips the link's target, which can span lines.
        return found


def in_ancestors(cwd: str, *names: str) -> list[str]:
    """These names joined to the root, to each ancestor of `cwd`, and to `cwd`."""
    folders = ["", *sorted(trees.folders([f"{cwd}/"]) - {"."}, key=len)]
    return [posixpath.join(folder, name) for folder in folders for name in names]

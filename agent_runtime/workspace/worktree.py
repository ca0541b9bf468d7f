"""Compares a folder with a tree, trusting nothing that is in the folder.

Git is only asked which paths may differ. It goes by an index that no agent could touch, and by the
base commit's ignore rules. The files are then read as bytes, so that no filter ever runs.
"""

import asyncio
import os
import secrets
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from agent_runtime.core.errors import TooLarge
from agent_runtime.workspace import files, trees
from agent_runtime.workspace.git import Git, GitError

MOST_BYTES = 256 * 2**20
MOST_FILES = 100_000

# The engines' sandboxes mount over these names, and leave an empty file where there was none.
_PLACEHOLDERS = frozenset(
    {".agents", ".aws", ".claude", ".codex", ".mcp.json", ".gitconfig", ".gitmodules", ".idea"}
    | {".vscode", ".bashrc", ".bash_profile", ".profile", ".zprofile", ".zshrc", ".ripgreprc"}
)


@dataclass(frozen=True)
class Survey:
    suspects: list[str]
    """Tracked paths that may have changed."""
    untracked: list[str]
    nested: list[str]
    """Folders that git would not enter by itself: repositories, and submodules with files."""


@dataclass(frozen=True)
class Worktree:
    store: Git
    path: Path
    index: Path
    ignores: tuple[Path, ...]
    """Files of rules. A later one outranks an earlier one."""
    submodules: tuple[str, ...] = ()

    @property
    def git(self) -> Git:
        return self.store.using(GIT_WORK_TREE=self.path, GIT_INDEX_FILE=self.index)

    async def capture(self, indexed: str) -> str:
        """The tree of the folder's files. `indexed` is the tree that the index holds."""
        survey = await self.survey()
        if not (survey.suspects or survey.untracked):
            return indexed
        with trees.Draft(indexed) as draft:
            await asyncio.to_thread(self._read, survey, draft)
            return await draft.write(self.store)

    async def survey(self) -> Survey:
        changed, untracked = await asyncio.gather(
            _names(self.git, "diff-files", "-z", "--name-only", "--ignore-submodules=all"),
            self._untracked(self.git),
            return_exceptions=True,
        )
        if isinstance(changed, BaseException):
            raise changed
        if isinstance(untracked, BaseException):
            raise untracked
        suspects = changed + [name for name in self.submodules if not self._is_empty(name)]
        closed = [name for name in suspects if os.path.isdir(self.path / name)]  # noqa: PTH112
        closed = [name for name in closed if files.is_direct(self.path / name)]
        nested: list[str] = []
        while closed := closed + [name[:-1] for name in untracked if name.endswith("/")]:
            nested += closed
            untracked, closed = await self._untracked_within(nested), []
        if len(untracked) > MOST_FILES:
            raise TooLarge(
                f"{len(untracked):,} new files are too many to save. "
                "Have them deleted, or add them to the repository's .gitignore."
            )
        return Survey(suspects, untracked, nested)

    async def _untracked(self, git: Git) -> list[str]:
        rules = (f"--exclude-from={file}" for file in self.ignores)
        return await _names(git, "ls-files", "-z", "--others", *rules)

    async def _untracked_within(self, nested: list[str]) -> list[str]:
        """Git enters a folder that it tracks a file in, so a copy of the index pretends to."""
        copy = self.index.with_name("index-nested")
        shutil.copyfile(self.index, copy)
        git = replace(self, index=copy).git
        decoy = secrets.token_hex(8)
        rows = "".join(f"{trees.FILE} {trees.EMPTY_TREE}\t{name}/{decoy}\0" for name in nested)
        await git.run("update-index", "-z", "--index-info", stdin=os.fsencode(rows))
        found = await self._untracked(git)
        return [name for name in found if not (name.endswith("/") and name[:-1] in nested)]

    def _is_empty(self, name: str) -> bool:
        return files.is_folder(self.path / name) and not any((self.path / name).iterdir())

    def _read(self, survey: Survey, draft: trees.Draft) -> None:
        for name in survey.suspects:
            draft.remove(name)
        room, tracked = MOST_BYTES, set(survey.suspects)
        for name in (*survey.suspects, *survey.untracked):
            if found := files.read(self.path, name, room):
                mode, data = found
                room -= len(data)
                if _can_be_stored(name, mode) and (data or name in tracked or not _is_stub(name)):
                    draft.add(name, mode, data)


async def _names(git: Git, *arguments: str) -> list[str]:
    output = await git.attempt(*arguments)
    # Git only warns about a folder that it cannot open, and goes on without its files.
    if output.status or output.stderr:
        raise GitError(f"Some files of the checkout cannot be read. git said: {output.stderr}")
    return os.fsdecode(output.stdout).split("\0")[:-1]


def _is_stub(name: str) -> bool:
    *_, parent, last = ("", *name.split("/"))
    return last in _PLACEHOLDERS or parent == ".claude"


def _can_be_stored(name: str, mode: str) -> bool:
    """Git refuses to check out a tree with these names."""
    parts = name.lower().split("/")
    return ".git" not in parts and not (mode == trees.LINK and ".gitmodules" in parts)

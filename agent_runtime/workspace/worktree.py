"""Compares a folder with a tree, trusting nothing that is in the folder.

Git is only asked which paths may differ. It goes by an index that no agent could touch, and by the
base commit's ignore rules. The files are then read as bytes, so that no filter ever runs.
"""

import asyncio
import contextlib
import os
import re
import secrets
import shutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from agent_runtime.core.errors import TooLarge
from agent_runtime.core.sentences import say
from agent_runtime.workspace import attributes, files, ignores, lfs, trees
from agent_runtime.workspace.git import Git, GitError
from agent_runtime.workspace.layout import Layout
from agent_runtime.workspace.repository import Repository
from agent_runtime.workspace.trees import Entry

MOST_BYTES = 256 * 2**20
MOST_FILES = 100_000

_MOST_RULE_BYTES = 2**16
_MOST_PATHSPECS = 100
_ABOUT_ATTRIBUTES = re.compile(
    r".*\.gitattributes(:\d+|': Too many levels of symbolic links)"
    r"|.* ignored in git attributes|.* literal leading exclamation\.|.* long attributes line \d+"
)
# The engines' sandboxes mount over these names, and leave an empty file where there was none.
_PLACEHOLDERS = frozenset(
    {".agents", ".aws", ".claude", ".codex", ".mcp.json", ".gitconfig", ".gitmodules", ".idea"}
    | {".vscode", ".bashrc", ".bash_profile", ".profile", ".zprofile", ".zshrc", ".ripgreprc"}
)


@dataclass(frozen=True)
class Survey:
    suspects: dict[str, Entry | None]
    """Tracked paths that may have changed, each with its blob in the index."""
    untracked: list[str]
    nested: list[str]
    """Folders that git would not descend into: nested repositories, and submodules with files."""


@dataclass(frozen=True)
class Worktree:
    repository: Repository
    layout: Layout
    path: Path
    index: Path
    ignores: tuple[Path, ...]
    """Files of ignore rules. A later one outranks an earlier one."""
    submodules: Collection[str] = ()
    filled: Collection[str] = ()
    """The submodules that are checkouts of their own. The others should be empty."""
    timeout: float = Git.timeout

    @property
    def git(self) -> Git:
        git = replace(self.layout.attributes.git, timeout=self.timeout)
        return git.using(
            GIT_WORK_TREE=self.path, GIT_INDEX_FILE=self.index, GIT_LITERAL_PATHSPECS="1"
        )

    async def capture(self, indexed: str) -> str:
        """The tree of the folder's files. `indexed` is the tree that the index holds."""
        survey, store = await self.survey(), self.repository.git
        if not (names := [*survey.suspects, *survey.untracked]):
            return indexed
        conversions = await self.layout.attributes.conversions(names)
        with trees.Draft(indexed) as draft:
            with_crlf = await asyncio.to_thread(self._read, survey, conversions, draft)
            olds = [old for name, _, _ in with_crlf if (old := survey.suspects.get(name))]
            texts = zip(olds, await trees.contents(store, olds), strict=True)
            committed_so = {old.path for old, text in texts if attributes.is_crlf_text(text)}
            for name, mode, data in with_crlf:
                draft.add(
                    name, mode, data if name in committed_so else data.replace(b"\r\n", b"\n")
                )
            return await draft.write(store)

    async def survey(self) -> Survey:
        changed, untracked = await asyncio.gather(
            _names(self.git, "diff-files", "-z", "--raw", "--ignore-submodules=all"),
            self._untracked(self.git),
            return_exceptions=True,
        )
        if isinstance(changed, BaseException):
            raise changed
        if isinstance(untracked, BaseException):
            raise untracked
        suspects: dict[str, Entry | None] = {}
        for row, name in zip(changed[::2], changed[1::2], strict=True):
            mode, _, oid, *_ = row[1:].split()
            suspects[name] = None if mode == trees.SUBMODULE else Entry(name, mode, oid)
        suspects |= {name: None for name in self.submodules if not self._is_in_place(name)}
        closed = [name for name in suspects if os.path.isdir(self.path / name)]  # noqa: PTH112
        closed = [name for name in closed if files.is_direct(self.path / name)]
        nested: list[str] = []
        while closed := closed + [name[:-1] for name in untracked if name.endswith("/")]:
            nested += closed
            untracked, closed = await self._untracked_within(nested), []
        if len(untracked) > MOST_FILES:
            raise TooLarge(say("git_error.too_many_files", count=len(untracked)))
        for name in set(nested).intersection(self.submodules):
            if not any(new.startswith(f"{name}/") and not _is_stub(new) for new in untracked):
                suspects.pop(name, None)  # It holds only ignored files, and so is not deleted.
        return Survey(suspects, untracked, nested)

    async def _untracked(self, git: Git) -> list[str]:
        """The untracked files, less those that a new folder's self-ignoring `.gitignore` hides."""
        listing = ["ls-files", "-z", "--others", *(f"--exclude-from={f}" for f in self.ignores)]
        names = await _names(git, *listing)
        texts = await self._rules_of_new_folders(names)
        file = self.index.with_name("ignores-of-new-folders")
        while texts:
            file.write_bytes(ignores.flattened(texts))
            within = tuple(f"{folder}/" for folder in texts if len(texts) <= _MOST_PATHSPECS)
            left = set(await _names(git, *listing, f"--exclude-from={file}", "--", *within))
            ordinary = [folder for folder in texts if f"{folder}/.gitignore" in left]
            if not ordinary:
                return [n for n in names if n in left or not n.startswith(within or "")]
            for folder in ordinary:
                del texts[folder]
        return names

    async def _rules_of_new_folders(self, untracked: list[str]) -> dict[str, bytes]:
        folders = [n.removesuffix("/.gitignore") for n in untracked if n.endswith("/.gitignore")]
        if not folders:
            return {}
        git = self.repository.git.using(GIT_LITERAL_PATHSPECS="1")
        within = folders if len(folders) <= _MOST_PATHSPECS else []
        listing = ("ls-tree", "-r", "-d", "-z", "--name-only", self.layout.tree, "--", *within)
        texts = {}
        for folder in set(folders).difference(await _names(git, *listing)):
            with contextlib.suppress(TooLarge):
                found = files.read(self.path, f"{folder}/.gitignore", _MOST_RULE_BYTES)
                if found and found[0] != trees.LINK:
                    texts[folder] = found[1]
        return texts

    async def _untracked_within(self, nested: list[str]) -> list[str]:
        """Git only descends into folders with a tracked file, so an index copy gets decoys."""
        copy = self.index.with_name("index-nested")
        shutil.copyfile(self.index, copy)
        git = replace(self, index=copy).git
        decoy = secrets.token_hex(8)
        rows = "".join(f"{trees.FILE} {trees.EMPTY_TREE}\t{name}/{decoy}\0" for name in nested)
        await git.run("update-index", "-z", "--index-info", stdin=os.fsencode(rows))
        found = await self._untracked(git)
        return [name for name in found if not (name.endswith("/") and name[:-1] in nested)]

    def _is_in_place(self, submodule: str) -> bool:
        path = self.path / submodule
        return files.is_folder(path) and (submodule in self.filled or not any(path.iterdir()))

    def _read(
        self, survey: Survey, conversions: Mapping[str, attributes.Conversion], draft: trees.Draft
    ) -> list[tuple[str, str, bytes]]:
        """Fills the draft. Returns the CRLF text files, whose conversion depends on old blobs."""
        for name in survey.suspects:
            draft.remove(name)
        room, with_crlf = MOST_BYTES, []
        for name in (*survey.suspects, *survey.untracked):
            conversion, old = conversions.get(name), survey.suspects.get(name)
            if conversion == "lfs" and old and (same := self._with_same_content(old)):
                draft.put(same)
            elif found := files.read(self.path, name, room):
                mode, data = found
                room -= len(data)
                is_stub = not data and name not in survey.suspects and _is_stub(name)
                if is_stub or not _can_be_stored(name, mode):
                    continue
                if mode == trees.LINK or conversion is None:
                    draft.add(name, mode, data)
                elif conversion == "lfs":
                    draft.add(name, mode, self.repository.lfs.add(data))
                elif attributes.is_crlf_text(data):
                    with_crlf.append((name, mode, data))
                else:
                    draft.add(name, mode, data)
        return with_crlf

    def _with_same_content(self, old: Entry) -> Entry | None:
        """Compares in chunks, since an LFS file that was only touched may be of any size."""
        with files.opened(self.path, old.path) as found:
            is_file = found and trees.LINK not in (found.mode, old.mode)
            if found and is_file and lfs.is_content_of(found.file, found.size, old.oid):
                return replace(old, mode=found.mode)
        return None


async def _names(git: Git, *arguments: str) -> list[str]:
    output = await git.attempt(*arguments)
    # Git only warns about a folder that it cannot open, and continues without its files. Its
    # warnings about a checkout's attributes do not matter, since ours override them.
    if output.status or not all(map(_ABOUT_ATTRIBUTES.fullmatch, output.stderr.splitlines())):
        raise GitError(say("git_error.files_unreadable", output=output.stderr))
    return os.fsdecode(output.stdout).split("\0")[:-1]


def _is_stub(name: str) -> bool:
    *_, parent, last = ("", *name.split("/"))
    return last in _PLACEHOLDERS or parent == ".claude"


def _can_be_stored(name: str, mode: str) -> bool:
    """Git refuses to check out a tree with these names."""
    parts = name.lower().split("/")
    return ".git" not in parts and not (mode == trees.LINK and ".gitmodules" in parts)

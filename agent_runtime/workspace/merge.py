"""Moves a change from one base to another.

It follows no renames, so a change never ends up at a path other than the one that was approved.
"""

import tempfile
from pathlib import Path

from agent_runtime.core.errors import Conflict
from agent_runtime.core.sentences import first_few, say
from agent_runtime.workspace import trees
from agent_runtime.workspace.git import Git
from agent_runtime.workspace.trees import ABSENT, EXECUTABLE, FILE, Entry

_NOT_TEXT = 128
"""An exit status of `git merge-file` below this is the number of conflicts."""


class MergeConflict(Conflict):
    code = "merge_conflict"

    def __init__(self, paths: list[str], tree: str) -> None:
        """`tree` is the partial merge, for someone to finish. Text files hold conflict markers;
        other conflicting paths keep the newer base's version."""
        self.tree = tree
        self.paths = sorted(map(trees.printable, paths))
        listed = first_few(self.paths, 10)
        super().__init__(say("git_error.merge_conflict", paths=listed), paths=self.paths)


async def reapply(git: Git, old_base: str, tree: str, new_base: str) -> str:
    """Applies the change from `old_base` to `tree` on `new_base`. All three are trees."""
    if old_base == new_base:
        return tree
    theirs = {edit.path: edit.new for edit in await trees.edits(git, old_base, new_base)}
    merged, conflicts = [], []
    for edit in await trees.edits(git, old_base, tree):
        other = theirs.get(edit.path)
        if other in (None, edit.new):
            merged.append(edit.new)
        elif other:
            entry, clean = await _merge_file(git, edit.old, edit.new, other)
            merged.append(entry)
            if not clean:
                conflicts.append(edit.path)
    blocked, done = _collisions(merged, list(theirs.values())), set(theirs.values())
    result = await trees.graft(
        git,
        new_base,
        (
            entry
            for entry in merged
            if entry not in done and blocked.isdisjoint({entry.path, *trees.folders([entry.path])})
        ),
    )
    if conflicts or blocked:
        raise MergeConflict([*conflicts, *blocked], result)
    return result


async def _merge_file(git: Git, base: Entry, ours: Entry, theirs: Entry) -> tuple[Entry, bool]:
    """The merged file, and whether it merged cleanly."""
    sides = [ours, theirs] if base.mode == ABSENT else [ours, theirs, base]
    if any(side.mode not in (FILE, EXECUTABLE) for side in sides):
        return theirs, False
    mode = theirs.mode if ours.mode == base.mode else ours.mode
    if base.oid in (ours.oid, theirs.oid):
        return Entry(ours.path, mode, theirs.oid if ours.oid == base.oid else ours.oid), True
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("yours", "base", "newer")]
        yours, newer, *common = await trees.contents(git, sides)
        for file, data in zip(files, (yours, b"".join(common), newer), strict=True):
            file.write_bytes(data)
        labels = [f"-L{file.name}" for file in files]
        status = (await git.attempt("merge-file", "--quiet", *labels, *map(str, files))).status
        if not 0 <= status < _NOT_TEXT:
            return theirs, False
        entry = Entry(ours.path, mode, await git.text("hash-object", "-w", str(files[0])))
    return entry, status == 0 and bool(common)


def _collisions(ours: list[Entry], theirs: list[Entry]) -> set[str]:
    """Paths where one side has a file and the other a folder."""
    mine, other = ({e.path for e in side if e.mode != ABSENT} for side in (ours, theirs))
    return (mine & trees.folders(other)) | (other & trees.folders(mine))

"""Looks for secrets in the lines that a change adds."""

import asyncio
import itertools
import re

from agent_runtime.core.secrets import Hit, Secrets
from agent_runtime.workspace.git import Git, GitError
from agent_runtime.workspace.trees import Edit

_HUNK = re.compile(rb"@@ -\S+ \+(\d+)")


async def find(
    git: Git, base: str, tree: str, edits: list[Edit], secrets: Secrets
) -> list[tuple[str, Hit]]:
    """Returns each hit with its path, and its line number in that file."""
    # Diff every file as text: one NUL byte would otherwise exempt it.
    options = ("-r", "--no-renames", "--text", "--unified=0", "--irreversible-delete")
    patch = await git.run("diff-tree", *options, base, tree)
    return await asyncio.to_thread(_scan, patch, edits, secrets)


def _scan(patch: bytes, edits: list[Edit], secrets: Secrets) -> list[tuple[str, Hit]]:
    sections = [part.split(b"\n") for part in (b"\n" + patch).split(b"\ndiff --git ")[1:]]
    # A file that became a link, or the reverse, has two sections under one header.
    files = [list(group)[-1] for _, group in itertools.groupby(sections, lambda lines: lines[0])]
    if len(files) != len(edits):
        raise GitError("The change could not be scanned for secrets: its patch is incomplete.")
    existing = {edit.old.oid for edit in edits}
    places, added = [], []
    for edit, lines in zip(edits, files, strict=True):
        if edit.new.oid in existing:  # It was only moved.
            continue
        number = 0
        for line in lines:
            if number and line.startswith(b"+"):
                places.append((edit.path, number))
                added.append(line[1:])
                number += 1
            elif hunk := _HUNK.match(line):
                number = int(hunk[1])
    data = b"\n".join(added)
    # Dropping NULs reads UTF-16; turning them into spaces reads the strings of a binary file.
    readings = {data.replace(b"\0", b""), data.replace(b"\0", b" ")}
    hits = {
        hit.line: hit for text in readings for hit in secrets.find(text.decode(errors="replace"))
    }
    return [
        (places[line - 1][0], hit.model_copy(update={"line": places[line - 1][1]}))
        for line, hit in sorted(hits.items())
    ]

"""Looks for secrets in the lines that a change adds."""

import asyncio
import bisect
import hashlib
import itertools
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from pydantic import BaseModel

from agent_runtime.core.secrets import MASK, Finding, Secrets
from agent_runtime.core.sentences import say
from agent_runtime.workspace import trees
from agent_runtime.workspace.git import Git, GitError
from agent_runtime.workspace.trees import Edit, printable

_HUNK = re.compile(rb"\n@@ -\S+ \+(\d+)")


class Suspect(BaseModel, frozen=True):
    path: str
    line: int
    rule: str
    excerpt: str
    """The line around the value, with the value masked."""
    fingerprint: str
    """Stands for this value in this file. Never show it: a weak value can be guessed from it."""
    own: bool
    """It is one of the runtime's own secrets, which cannot be waived."""


class Leak(NamedTuple):
    suspect: Suspect
    masked: str
    """The value as a violation names it."""


class _Hunk(NamedTuple):
    edit: Edit
    line: int
    """Where its added lines begin in the file."""
    scanned_line: int
    """Where they begin in the text that is scanned."""


async def find(git: Git, base: str, tree: str, edits: list[Edit], secrets: Secrets) -> list[Leak]:
    """One leak for each value that is new to its file, or is our own, at its first line."""
    hunks, texts = await _added_text(git, base, tree, edits)
    by_file: dict[Edit, list[tuple[int, Finding]]] = {edit: [] for edit in edits}
    for text in texts:
        for finding in await secrets.find_all(text):
            line = finding.hit.line
            hunk = hunks[bisect.bisect_right(hunks, line, key=lambda h: h.scanned_line) - 1]
            by_file[hunk.edit].append((hunk.line + line - hunk.scanned_line, finding))
    leaks = []
    for edit, found in by_file.items():
        if found:
            old = await trees.contents(git, [edit.old] if edit.old.has_content else [])
            leaks += await asyncio.to_thread(_new_leaks, edit.path, b"".join(old), found)
    return leaks


def readings(data: bytes) -> list[str]:
    """Dropping NULs reads UTF-16; turning them into spaces reads the strings of a binary file."""
    forms = [data.replace(b"\0", b" "), data.replace(b"\0", b"")] if b"\0" in data else [data]
    return [form.decode(errors="replace") for form in forms]


def _new_leaks(path: str, old: bytes, found: list[tuple[int, Finding]]) -> list[Leak]:
    before = readings(old)
    leaks: dict[str, Leak] = {}
    for line, finding in sorted(found, key=lambda each: each[0]):
        value = finding.value
        if value in leaks or (not finding.own and any(value in text for text in before)):
            continue
        suspect = Suspect(
            path=printable(path),
            line=line,
            rule=finding.hit.rule,
            excerpt=finding.excerpt,
            fingerprint=hashlib.sha256(os.fsencode(path) + b"\0" + value.encode()).hexdigest(),
            own=finding.own,
        )
        leaks[value] = Leak(suspect, MASK if finding.own else finding.hit.masked)
    return list(leaks.values())


async def _added_text(
    git: Git, base: str, tree: str, edits: list[Edit]
) -> tuple[list[_Hunk], list[str]]:
    # Diff every file as text: one NUL byte would otherwise exempt it.
    options = ("-r", "--no-renames", "--text", "--unified=0", "--irreversible-delete")
    patch = await git.run("diff-tree", *options, base, tree)
    return await asyncio.to_thread(_join_hunks, patch, edits)


def _join_hunks(patch: bytes, edits: list[Edit]) -> tuple[list[_Hunk], list[str]]:
    sections = (b"\n" + patch).split(b"\ndiff --git ")[1:]
    # A file that became a link, or the reverse, has two sections under one header.
    groups = itertools.groupby(sections, lambda section: section[: section.find(b"\n")])
    files = [list(group)[-1] for _, group in groups]
    if len(files) != len(edits):
        raise GitError(say("git_error.patch_incomplete"))
    existing = {edit.old.oid for edit in edits}
    hunks, parts, scanned_line = [], [], 1
    for edit, section in zip(edits, files, strict=True):
        if edit.new.oid in existing:  # It was only moved.
            continue
        for line, added in _additions(section):
            hunks.append(_Hunk(edit, line, scanned_line))
            parts.append(added)
            scanned_line += added.count(b"\n") + 1
    return hunks, readings(b"\n".join(parts))


def _additions(section: bytes) -> Iterator[tuple[int, bytes]]:
    """Each hunk's first line number and added lines. With no context, those lines come last."""
    parts = _HUNK.split(section)
    for line, hunk in zip(parts[1::2], parts[2::2], strict=True):
        if (start := hunk.find(b"\n+")) >= 0:
            added = hunk[start + 2 :].removesuffix(b"\n").partition(b"\n\\")[0]
            yield int(line), added.replace(b"\n+", b"\n")

"""A commit's ignore rules as one file, so that nothing in a checkout has a say in them."""

import codecs
import os
import re
from collections.abc import Iterable

from agent_runtime.workspace import trees
from agent_runtime.workspace.git import Git


async def rules_of(git: Git, commit: str) -> bytes:
    files = await trees.entries(git, commit, mode=r"100\d+", name=".gitignore")
    # The last rule that matches wins, and a deeper file outranks those above it.
    files.sort(key=lambda file: file.path.count("/"))
    return b"".join(
        _from_root(file.path.rpartition("/")[0], line) + b"\n"
        for file, text in zip(files, await trees.contents(git, files), strict=True)
        for line in text.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").split(b"\n")
        if line.strip(b" /!") and not line.startswith(b"#")
    )


def literal(paths: Iterable[str]) -> bytes:
    """Rules for exactly these files or folders."""
    return b"".join(b"/%b\n" % _escaped(path) for path in paths)


def _escaped(path: str) -> bytes:
    return re.sub(rb"[\r\n]", b"?", re.sub(rb"[*?\[\\ ]", rb"\\\g<0>", os.fsencode(path)))


def _from_root(folder: str, line: bytes) -> bytes:
    if not folder:
        return line
    negation, pattern = (b"!", line[1:]) if line.startswith(b"!") else (b"", line)
    anchored = b"/" in pattern.rstrip(b" ").removesuffix(b"/")
    below = pattern.removeprefix(b"/") if anchored else b"**/" + pattern
    return b"%b/%b/%b" % (negation, _escaped(folder), below)

"""Builds ignore rules as one file relative to the root, which no file in a checkout can alter."""

import codecs
import os
import re
from collections.abc import Iterable, Iterator, Mapping

import bracex

from agent_runtime.core.errors import ConfigError
from agent_runtime.core.sentences import say

EVERYTHING = "."
"""A path for `literal` that matches every file."""


def flattened(texts: Mapping[str, bytes]) -> bytes:
    """The rules of these `.gitignore` files, each given by its folder."""
    return b"".join(
        (b"!" + from_root(folder, line[1:]) if line[:1] == b"!" else from_root(folder, line))
        + b"\n"
        for folder, line in lines(texts)
        if line.strip(b" /!") and not line.startswith(b"#")
    )


def literal(paths: Iterable[str]) -> bytes:
    """Rules for exactly these files or folders."""
    return b"".join(b"/%b\n" % (b"*" if p == EVERYTHING else _escaped(p)) for p in paths)


def of_globs(globs: Iterable[str]) -> bytes:
    """Rules for the config's globs. Braces are expanded, since git's syntax lacks them."""
    rules = b""
    for glob in globs:
        try:
            choices = bracex.expand(glob, keep_escapes=True)
        except bracex.ExpansionLimitException:
            raise ConfigError(say("git_error.glob_too_wide", glob=glob[:80])) from None
        for choice in map(os.fsencode, choices):
            rules += b"/%b\n" % re.sub(rb"[\r\n]", b"?", re.sub(rb" \Z", b"[ ]", choice))
        if "[" in glob:  # A name such as `app/[id].tsx` also stands for itself.
            rules += literal([glob])
    return rules


def lines(texts: Mapping[str, bytes]) -> Iterator[tuple[str, bytes]]:
    """Yields (folder, line). The last matching rule wins, so deeper files come later."""
    for folder in sorted(texts, key=len):
        text = texts[folder].removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
        yield from ((folder, line) for line in text.split(b"\n"))


def from_root(folder: str, pattern: bytes) -> bytes:
    """The pattern that matches, from the root, what this one matches in the folder."""
    if not folder:
        return pattern
    anchored = b"/" in pattern.rstrip(b" ").removesuffix(b"/")
    below = pattern.removeprefix(b"/") if anchored else b"**/" + pattern
    return b"/%b/%b" % (_escaped(folder), below)


def _escaped(path: str) -> bytes:
    return re.sub(rb"[\r\n]", b"?", re.sub(rb"[*?\[\\ ]", rb"\\\g<0>", os.fsencode(path)))

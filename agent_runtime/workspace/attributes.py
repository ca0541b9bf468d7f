"""The attributes that make a file differ from its blob: line endings and Git LFS.

A commit's `.gitattributes` files become one `info/attributes`, which outranks any in a checkout.
Nothing else is taken from them, so no filter or driver that they name can run.
"""

import hashlib
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from agent_runtime.workspace import git as plumbing
from agent_runtime.workspace import ignores, lfs_filter
from agent_runtime.workspace.git import Git

Conversion = Literal["text", "lfs"]

# `text` is read as `text=auto`: git then leaves alone a file that was committed with CRLF, which
# would otherwise always show as changed.
_KEPT = {
    **dict.fromkeys((b"text", b"text=auto", b"crlf"), b"text=auto"),
    **dict.fromkeys((b"text=input", b"crlf=input"), b"text=auto eol=lf"),
    **dict.fromkeys((b"-text", b"-crlf"), b"-text"),
    **dict.fromkeys((b"-eol", b"!eol"), b"!eol"),
    **{same: same for same in (b"!text", b"eol=lf", b"eol=crlf", b"-filter", b"!filter")},
    b"filter=lfs": b"filter=lfs -text",
}
_LINE = re.compile(rb'\s*(?:"((?:[^"\\]|\\.)*)"|([^\s#]\S*))(.*)', re.DOTALL)
_ESCAPES = {b"t": b"\t", b"n": b"\n", b"r": b"\r"}
_CONTROLS = bytes({*range(32), 127} - set(b"\b\t\n\f\r\x1b"))


@dataclass(frozen=True)
class Attributes:
    rules: str
    """The content of `info/attributes`."""
    git: Git
    """A git that has the store's objects, and writes files by these rules."""
    digest: str = ""
    """Empty if no file is converted."""

    @classmethod
    def of(cls, texts: Mapping[str, bytes], store: Git, folder: Path, lfs: Path) -> Self:
        """`texts` are `.gitattributes` files, by folder. A git directory is made in `folder`."""
        found = _flattened(texts)
        if not re.search(rb" (text=|eol=|filter=)", found):
            return cls(plumbing.PLAIN_ATTRIBUTES, store)
        rules = plumbing.PLAIN_ATTRIBUTES + os.fsdecode(found)
        digest = hashlib.sha256(found).hexdigest()[:16]
        files = {"info/attributes": rules, lfs_filter.NAME: lfs_filter.SCRIPT}
        plumbing.create(folder / digest, plumbing.CONFIG, files)
        git = Git(folder / digest).using(GIT_OBJECT_DIRECTORY=store.folder / "objects")
        smudge = lfs_filter.smudge_command(git.folder, lfs)
        return cls(rules, git.configured({"filter.lfs.smudge": smudge}), digest)

    @property
    def has_lfs(self) -> bool:
        return " filter=lfs" in self.rules

    async def conversions(self, paths: Collection[str]) -> dict[str, Conversion]:
        """The conversion for each path. Paths with none are left out."""
        if not (self.digest and paths):
            return {}
        names = os.fsencode("".join(f"{path}\0" for path in paths))
        asked = ("check-attr", "-z", "--stdin", "filter", "text", "eol")
        values = os.fsdecode(await self.git.run(*asked, stdin=names)).split("\0")[2::3]
        found: dict[str, Conversion] = {}
        for number, path in enumerate(paths):
            driver, text, eol = values[3 * number : 3 * number + 3]
            if driver == "lfs":
                found[path] = "lfs"
            elif text == "auto" or (text == "unspecified" and eol != "unspecified"):
                found[path] = "text"
        return found


def is_crlf_text(data: bytes) -> bool:
    """Whether it has CRLF, and is text by the test that git makes for `text=auto`."""
    pairs = data.count(b"\r\n")
    if not pairs or b"\0" in data or data.count(b"\r") != pairs:
        return False
    controls = len(data) - len(data.translate(None, _CONTROLS))
    printable = len(data) - controls - pairs - data.count(b"\n")
    return printable >> 7 >= controls - data.endswith(b"\x1a")


def _flattened(texts: Mapping[str, bytes]) -> bytes:
    macros = {b"binary": [b"-text"]}
    lines: list[tuple[bytes, list[bytes]]] = []
    for folder, line in ignores.lines(texts):
        if match := _LINE.match(line):
            pattern, words = match[2] or _unquoted(match[1]), match[3].split()
            if pattern.startswith(b"[attr]"):
                if not folder:
                    macros[pattern.removeprefix(b"[attr]")] = words
            elif pattern and not pattern.startswith(b"!"):
                lines.append((plumbing.quoted(ignores.from_root(folder, pattern)), words))
    rules = [(pattern, b" ".join(_kept(words, dict(macros)))) for pattern, words in lines]
    # `eol` makes a file text, unless another line says what it is.
    implied = [(pattern, b"text=auto") for pattern, kept in rules if b"eol=" in kept]
    return b"".join(b"%b %b\n" % rule for rule in (*implied, *rules) if rule[1])


def _kept(words: Iterable[bytes], macros: dict[bytes, list[bytes]]) -> Iterator[bytes]:
    """Each macro is expanded only once, so that a recursive one terminates."""
    for word in words:
        if word in _KEPT:
            yield _KEPT[word]
        elif word.startswith(b"filter="):
            yield b"-filter"
        else:
            yield from _kept(macros.pop(word), macros) if word in macros else ()


def _unquoted(text: bytes) -> bytes:
    def plain(match: re.Match[bytes]) -> bytes:
        return bytes([int(match[1], 8)]) if match[1] else _ESCAPES.get(match[2], match[2])

    return re.sub(rb"\\(?:([0-3][0-7]{2})|(.))", plain, text)

"""Turns the paths and file links in an agent's words into paths from the repository's root."""

import re
from functools import cache
from pathlib import Path
from typing import TypeVar, cast
from urllib.parse import unquote

from pydantic import BaseModel

from agent_runtime.core import markdown
from agent_runtime.core.view import WORKSPACE

T = TypeVar("T")

# Names such as `app/(auth)/[id].tsx` put one level of brackets in both halves of a link.
_LINK = (
    r"(?<![\w\]])!?\[(?P<label>(?:[^\[\]\n]|\[[^\[\]\n]{0,80}\]){1,300})\]"
    r"\((?:<(?P<spaced>[^<>\n]{1,500})>|(?P<target>(?:[^()\n]|\([^()\n]{0,80}\)){1,500}))\)"
)
_CODE_OR_LINK = re.compile(f"{markdown.CODE_SPAN}|{_LINK}")
_RELATIVE_FILE = re.compile(r"(?!www\.)[\w.@-][^\s:#]*[./][^\s:#]*(:\d[\d:-]*|#L[\dLC-]+)?")
_LINE_ANCHOR = re.compile(r"#L(\d+)(?:C\d+)?(?:(-)L?(\d+)(?:C\d+)?)?$")


def rewritten(said: T, checkouts: Path) -> T:
    """Each string of an answer by itself, so that its structure stays whole."""
    result: object = said
    if isinstance(said, str):
        result = from_the_root(said, checkouts)
    elif isinstance(said, BaseModel):
        result = said.model_copy(update={name: rewritten(part, checkouts) for name, part in said})
    elif isinstance(said, list | tuple):
        result = type(said)(rewritten(part, checkouts) for part in said)
    return cast(T, result)


def from_the_root(words: str, checkouts: Path) -> str:
    """With the sandbox off, an agent knows the repository by its real path, under `checkouts`."""
    root = _root(checkouts)

    def plain(path: re.Match[str]) -> str:
        return "" if path["inside"] else "."

    def unlinked(link: re.Match[str]) -> str:
        target = link["spaced"] or link["target"]
        if not (target and (root.match(target) or _RELATIVE_FILE.fullmatch(target))):
            return link[0]
        path = _LINE_ANCHOR.sub(r":\1\2\3", unquote(root.sub(plain, target)))
        label = root.sub(plain, link["label"]).strip("`")
        return f"`{path}`" if label in path else f"{link['label']} (`{path}`)"

    if "](" in words:
        words = "".join(
            line if fenced else _CODE_OR_LINK.sub(unlinked, line)
            for line, fenced in markdown.lines(words)
        )
    return root.sub(plain, words)


@cache
def _root(checkouts: Path) -> re.Pattern[str]:
    roots = rf"{re.escape(WORKSPACE)}|{re.escape(str(checkouts.resolve()))}/\w+/files"
    inside = r"(?P<inside>/(?=[\w@(\[*%]|\.[\w.]))"
    return re.compile(rf"(?<![\w./~-])(?:file://)?(?:{roots})(?:{inside}|(?![\w-]|\.\w))")

"""Rewrites paths and file links in an agent's text as paths from the repository's root."""

import re
from functools import cache
from pathlib import Path
from typing import TypeVar, cast
from urllib.parse import unquote

from pydantic import BaseModel

from agent_runtime.core import markdown
from agent_runtime.core.storage import Storage
from agent_runtime.core.view import OUTBOX, WORKSPACE

T = TypeVar("T")

# Names such as `app/(auth)/[id].tsx` put one level of brackets in both halves of a link.
_LINK = (
    r"(?<![\w\]])!?\[(?P<label>(?:[^\[\]\n]|\[[^\[\]\n]{0,80}\]){0,300})\]"
    r"\((?:<(?P<spaced>[^<>\n]{1,500})>|(?P<target>(?:[^()\n]|\([^()\n]{0,80}\)){1,500}))\)"
)
_CODE_OR_LINK = re.compile(f"{markdown.CODE_SPAN}|{_LINK}")
_RELATIVE_FILE = re.compile(r"(?!www\.)[\w.@-][^\s:#]*[./][^\s:#]*(:\d[\d:-]*|#L[\dLC-]+)?")
_LINE_ANCHOR = re.compile(r"#L(\d+)(?:C\d+)?(?:(-)L?(\d+)(?:C\d+)?)?$")


def rewritten(value: T, storage: Storage) -> T:
    """Rewrites each string in a structured answer separately, so that the structure is kept."""
    result: object = value
    if isinstance(value, str):
        result = from_the_root(value, storage)
    elif isinstance(value, BaseModel):
        result = value.model_copy(update={name: rewritten(part, storage) for name, part in value})
    elif isinstance(value, list | tuple):
        result = type(value)(rewritten(part, storage) for part in value)
    return cast(T, result)


def from_the_root(text: str, storage: Storage) -> str:
    """`storage` is needed because, with the sandbox off, an agent sees the real host path."""
    root = _root(storage.checkouts, storage.conversations)

    def plain(path: re.Match[str]) -> str:
        return "" if path["inside"] else "."

    def unlinked(link: re.Match[str]) -> str:
        target = link["spaced"] or link["target"]
        if not (target and (root.match(target) or _RELATIVE_FILE.fullmatch(target))):
            return link[0]
        path = _LINE_ANCHOR.sub(r":\1\2\3", unquote(root.sub(plain, target)))
        label = root.sub(plain, link["label"]).strip("`")
        return f"`{path}`" if label in path else f"{link['label']} (`{path}`)"

    if "](" in text:
        text = "".join(
            line if fenced else _CODE_OR_LINK.sub(unlinked, line)
            for line, fenced in markdown.lines(text)
        )
    return root.sub(plain, text)


@cache
def _root(checkouts: Path, conversations: Path) -> re.Pattern[str]:
    roots = rf"{WORKSPACE}|{OUTBOX}|{re.escape(str(checkouts.resolve()))}/\w+/files"
    roots += rf"|{re.escape(str(conversations.resolve()))}/\w+/outbox"
    inside = r"(?P<inside>/(?=[\w@(\[*%]|\.[\w.]))"
    return re.compile(rf"(?<![\w./~-])(?:file://)?(?:{roots})(?:{inside}|(?![\w-]|\.\w))")

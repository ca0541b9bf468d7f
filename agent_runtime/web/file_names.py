"""What a file's name tells a page."""

from pathlib import PurePosixPath
from typing import Literal, NamedTuple

Kind = Literal["markdown", "table", "text", "html", "svg", "image"]

_KINDS: dict[str, Kind] = {
    **dict.fromkeys((".md", ".markdown"), "markdown"),
    **dict.fromkeys((".csv", ".tsv"), "table"),
    **dict.fromkeys((".txt", ".log", ".json"), "text"),
    **dict.fromkeys((".html", ".htm"), "html"),
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".gif", ".webp"), "image"),
    ".svg": "svg",
}


def kind_of(path: str) -> Kind | None:
    return _KINDS.get(PurePosixPath(path).suffix.lower())


class Parts(NamedTuple):
    """A name as `start{old → new}end`. A file that kept its name has only a `start` and `end`."""

    start: str
    old: str
    new: str
    end: str


def parts(path: str, old_path: str | None) -> Parts:
    old, new = (old_path or path).split("/"), path.split("/")
    start = end = ""
    while len(old) > 1 and len(new) > 1 and old[0] == new[0]:
        start, old, new = f"{start}{new[0]}/", old[1:], new[1:]
    if old == new:
        return Parts(start, "", "", new[0])
    while len(old) > 1 and len(new) > 1 and old[-1] == new[-1]:
        end, old, new = f"/{new[-1]}{end}", old[:-1], new[:-1]
    return Parts(start, "/".join(old), "/".join(new), end)

"""What a file's name tells a page."""

from pathlib import PurePosixPath
from typing import Literal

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


def parts(path: str, old_path: str | None) -> tuple[str, str, str]:
    """The folder that both names share, and the rest of the old name and of the new one."""
    folders = (f"{each}/" for each in PurePosixPath(path).parents)
    folder = next((each for each in folders if (old_path or path).startswith(each)), "")
    return folder, (old_path or "").removeprefix(folder), path.removeprefix(folder)

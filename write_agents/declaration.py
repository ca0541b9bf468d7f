"""The outputs of a run, checked before any agent starts."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

DEFAULT_EXTENSIONS = ("md", "html", "json", "svg", "csv", "txt")
MAX_PATHS = 50
MAX_TOPIC_BYTES = 200
MAX_NAME_BYTES = 255
MAX_PATH_BYTES = 512

_DEVICE = re.compile(r"(con|prn|aux|nul|com[0-9]|lpt[0-9]) *(\..*)?", re.I)
# Letters and marks that draw nothing; Unicode files them apart from its format characters.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\uffa0]")


class DeclarationError(ValueError):
    def __init__(self, field: str, entry: str, reason: str) -> None:
        shown = repr(entry if len(entry) <= 120 else entry[:120] + "…")
        super().__init__(f"The {field} {shown} {reason}.")
        self.field = field
        self.entry = entry


@dataclass(frozen=True)
class Declaration:
    """The topic and paths are in Unicode's composed form (NFC), however they were typed."""

    topic: str
    paths: tuple[str, ...]


def declare(
    topic: str, paths: Sequence[str] | None, extensions: Iterable[str] = DEFAULT_EXTENSIONS
) -> Declaration:
    allowed = [extension.lower().removeprefix(".") for extension in extensions]
    name = unicodedata.normalize("NFC", topic)
    if reason := _topic_fault(name):
        raise DeclarationError("topic", topic, reason)
    if paths is None:
        paths = [f"{name}.md"]
    if not paths:
        raise DeclarationError("topic", topic, "has an empty list of paths; declare at least one")
    if len(paths) > MAX_PATHS:
        raise DeclarationError("path", paths[MAX_PATHS], f"is over the limit of {MAX_PATHS} paths")
    accepted: list[str] = []
    for entry in paths:
        path = unicodedata.normalize("NFC", entry)
        if reason := _path_fault(path, allowed) or _clash(path, accepted):
            raise DeclarationError("path", entry, reason)
        accepted.append(path)
    return Declaration(name, tuple(accepted))


def _topic_fault(topic: str) -> str | None:
    if "/" in topic:
        return "has a slash; a topic is the name of one folder"
    return _name_fault(topic, MAX_TOPIC_BYTES)


def _path_fault(path: str, extensions: list[str]) -> str | None:
    if path.startswith(("/", "~/")) or re.match(r"[A-Za-z]:[/\\]", path):
        return "is absolute; give a path inside the topic's folder"
    if _size(path) > MAX_PATH_BYTES:
        return f"is longer than {MAX_PATH_BYTES} bytes"
    for name in path.split("/"):
        if reason := _name_fault(name, MAX_NAME_BYTES):
            return reason
    if PurePosixPath(path).suffix[1:].lower() not in extensions:
        return f"needs one of the allowed extensions: {', '.join(extensions)}"
    return None


def _name_fault(name: str, most_bytes: int) -> str | None:
    if not name:
        return "has an empty name"
    if _size(name) > most_bytes:
        return f"has a name longer than {most_bytes} bytes (a Korean letter takes 3)"
    if "\\" in name:
        return "has a backslash; folders are separated by /"
    if name in (".", ".."):
        return f"has {name!r} as a name"
    for letter in name:
        if not letter.isprintable() or _BLANK.match(letter):
            return f"has the control or invisible character U+{ord(letter):04X}"
    if name.startswith("."):
        return "has a hidden name, which starts with a dot"
    if name != name.strip() or name.endswith("."):
        return "has a name that starts or ends with a space, or ends with a dot"
    if _DEVICE.fullmatch(name):
        return "has a name that Windows reserves for a device"
    return None


def _clash(path: str, earlier: list[str]) -> str | None:
    """Why the path collides with an earlier one on a disk that ignores case and Unicode form."""
    key = _folded(path)
    for other in earlier:
        other_key = _folded(other)
        if key == other_key:
            return f"is a duplicate of {other!r}"
        if key.startswith(f"{other_key}/") or other_key.startswith(f"{key}/"):
            return f"clashes with {other!r}: one name cannot be both a file and a folder"
    return None


def _folded(path: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", path).casefold())


def _size(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))

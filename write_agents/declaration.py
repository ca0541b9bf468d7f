"""The outputs of a run, checked before any agent starts."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from write_agents.faults import Fault

DEFAULT_EXTENSIONS = ("md", "html", "json", "svg", "csv", "txt")
MAX_PATHS = 50
MAX_TOPIC_BYTES = 200
MAX_NAME_BYTES = 255
MAX_PATH_BYTES = 512

_DEVICE = re.compile(r"(con|prn|aux|nul|com[0-9]|lpt[0-9]) *(\..*)?", re.I)
# Letters and marks that draw nothing; Unicode files them apart from its format characters.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\uffa0]")


class DeclarationError(ValueError):
    def __init__(self, field: str, entry: str, reason: Fault) -> None:
        self.quoted = repr(entry if len(entry) <= 120 else entry[:120] + "…")
        super().__init__(f"The {field} {self.quoted} {reason}.")
        self.fault = reason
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
    allowed = list(extensions)
    name = unicodedata.normalize("NFC", topic)
    if reason := _topic_fault(name):
        raise DeclarationError("topic", topic, reason)
    if paths is None:
        paths = [f"{name}.md"]
    if not paths:
        raise DeclarationError("topic", topic, Fault("no_paths"))
    if len(paths) > MAX_PATHS:
        raise DeclarationError("path", paths[MAX_PATHS], Fault("too_many_paths", most=MAX_PATHS))
    accepted: list[str] = []
    for entry in paths:
        path = unicodedata.normalize("NFC", entry)
        if reason := path_fault(path, allowed, accepted):
            raise DeclarationError("path", entry, reason)
        accepted.append(path)
    return Declaration(name, tuple(accepted))


def _topic_fault(topic: str) -> Fault | None:
    if "/" in topic:
        return Fault("topic_has_slash")
    return _name_fault(topic, MAX_TOPIC_BYTES)


def path_fault(path: str, extensions: Iterable[str], earlier: Iterable[str]) -> Fault | None:
    """Why the path cannot be delivered beside the `earlier` ones."""
    allowed = [extension.lower().removeprefix(".") for extension in extensions]
    if path.startswith(("/", "~/")) or re.match(r"[A-Za-z]:[/\\]", path):
        return Fault("absolute")
    if _size(path) > MAX_PATH_BYTES:
        return Fault("long_path", most=MAX_PATH_BYTES)
    for name in path.split("/"):
        if reason := _name_fault(name, MAX_NAME_BYTES):
            return reason
    if PurePosixPath(path).suffix[1:].lower() not in allowed:
        return Fault("extension", allowed=", ".join(allowed))
    return _clash(path, earlier)


def _name_fault(name: str, most_bytes: int) -> Fault | None:
    if not name:
        return Fault("empty_name")
    if _size(name) > most_bytes:
        return Fault("long_name", most=most_bytes)
    if "\\" in name:
        return Fault("backslash")
    if name in (".", ".."):
        return Fault("dots", name=name)
    for letter in name:
        if not letter.isprintable() or _BLANK.match(letter):
            return Fault("invisible", letter=f"U+{ord(letter):04X}")
    if name.startswith("."):
        return Fault("hidden")
    if name != name.strip() or name.endswith("."):
        return Fault("padded")
    if _DEVICE.fullmatch(name):
        return Fault("device")
    return None


def _clash(path: str, earlier: Iterable[str]) -> Fault | None:
    """Why the path collides with an earlier one on a disk that ignores case and Unicode form."""
    key = _folded(path)
    for other in earlier:
        other_key = _folded(other)
        if key == other_key:
            return Fault("duplicate", other=repr(other))
        if key.startswith(f"{other_key}/") or other_key.startswith(f"{key}/"):
            return Fault("clash", other=repr(other))
    return None


def _folded(path: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", path).casefold())


def _size(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))

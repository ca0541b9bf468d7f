"""The repository as a toolchain reads it. A broken manifest is noted, and reads as empty."""

import json
import posixpath
import re
import shutil
import subprocess
import tomllib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import TypeVar

import yaml
from wcmatch import glob

from agent_runtime.core import decoding
from agent_runtime.core.errors import Invalid

T = TypeVar("T")

_PARSERS: Mapping[str, Callable[[str], object]] = {
    ".json": json.loads,
    ".toml": tomllib.loads,
    ".yaml": yaml.safe_load,
    ".yml": yaml.safe_load,
}

WHOLE = "."

_NOT_PRODUCT = {
    *("node_modules", "vendor", "third_party", "docs", "examples", "scripts"),
    *("test", "tests", "testdata", "fixtures"),
}


class Source:
    """Paths start at the repository's root, which is the folder `.`."""

    def __init__(
        self,
        files: Iterable[str],
        read: Callable[[str], bytes],
        search_path: str,
        *,
        uv_mirror: bool = False,
    ):
        self.uv_mirror = uv_mirror
        self.files = frozenset(files)
        self.problems: dict[str, str] = {}
        """What is wrong with each file that could not be used in full."""
        self._read, self._search_path = read, search_path
        self._sorted = sorted(self.files)
        self._folders_by_name: defaultdict[str, set[str]] = defaultdict(set)
        for folder, name in map(posixpath.split, self.files):
            self._folders_by_name[name].add(folder or ".")
        self._texts: dict[str, str] = {}
        self._tables: dict[str, Table] = {}

    def on_path(self, program: str) -> bool:
        return shutil.which(program, path=self._search_path) is not None

    def version_on_path(self, program: str) -> str:
        """Empty if the program is missing, or does not tell."""
        if (path := shutil.which(program, path=self._search_path)) is None:
            return ""
        try:
            done = subprocess.run([path, "--version"], capture_output=True, timeout=10, check=False)
        except (OSError, subprocess.TimeoutExpired):
            return ""
        found = re.search(rb"\d+(\.\d+)+", done.stdout)
        return found[0].decode() if found else ""

    def has(self, folder: str, *names: str) -> bool:
        return any(join(folder, name) in self.files for name in names)

    def below(self, folder: str) -> list[str]:
        """Every file under the folder, as paths relative to it."""
        if folder == ".":
            return list(self._sorted)
        # "0" is the character after "/".
        first, last = (bisect_left(self._sorted, folder + end) for end in "/0")
        return [file.removeprefix(f"{folder}/") for file in self._sorted[first:last]]

    def folders_with(self, *names: str) -> list[str]:
        return sorted({folder for name in names for folder in self._folders_by_name[name]})

    def nearest(self, folder: str, *names: str) -> str | None:
        """The folder itself or the closest one above it that has one of these files."""
        return next((each for each in upwards(folder) if self.has(each, *names)), None)

    def text(self, folder: str, name: str) -> str:
        path = join(folder, name)
        if path in self.files and path not in self._texts:
            try:
                found = decoding.decode(self._read(path))
            except Invalid:
                found = None
            self._texts[path] = found.text if found else ""
            if found is None:
                self.problems[path] = "it cannot be read as text"
        return self._texts.get(path, "")

    def table(self, folder: str, name: str) -> "Table":
        path = join(folder, name)
        if path not in self._tables:
            self._tables[path] = Table(self._parsed(path), path, self.problems)
        return self._tables[path]

    def _parsed(self, path: str) -> Mapping[object, object]:
        if path not in self.files:
            return {}
        try:
            content = _PARSERS[PurePosixPath(path).suffix](self.text(".", path))
        except (ValueError, RecursionError, yaml.YAMLError) as error:
            self.problems.setdefault(path, " ".join(str(error).split())[:200])
            return {}
        if not isinstance(content, dict | None):
            self.problems[path] = "its top level should be a table"
        return content if isinstance(content, dict) else {}


@dataclass(frozen=True)
class Table:
    """A value of the wrong type is noted, and counts as missing."""

    values: Mapping[object, object]
    path: str
    problems: dict[str, str]

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def __iter__(self) -> Iterator[str]:
        return (key for key in self.values if isinstance(key, str))

    def table(self, *keys: str) -> "Table":
        inner = Table(self._typed(keys[0], dict, "a table") or {}, self.path, self.problems)
        return inner.table(*keys[1:]) if keys[1:] else inner

    def text(self, key: str) -> str:
        return self._typed(key, str, "text") or ""

    def texts(self, key: str) -> list[str]:
        return [each for each in self._typed(key, list, "a list") or () if isinstance(each, str)]

    def tables(self, key: str) -> list["Table"]:
        """For a key that may hold text, a table, or a list of either: just the tables."""
        value = self.values.get(key)
        listed = value if isinstance(value, list) else [value]
        return [Table(each, self.path, self.problems) for each in listed if isinstance(each, dict)]

    def is_true(self, key: str) -> bool:
        return self.values.get(key) is True

    def _typed(self, key: str, kind: type[T], wanted: str) -> T | None:
        if isinstance(value := self.values.get(key), kind):
            return value
        if value is not None:
            self.problems.setdefault(self.path, f"{key!r} should be {wanted}")
        return None


def join(folder: str, *names: str) -> str:
    return posixpath.normpath(posixpath.join(folder, *names))


def relative(path: str, folder: str) -> str:
    return posixpath.relpath(f"/{path}", f"/{folder}")


def upwards(folder: str) -> list[str]:
    return [folder, *map(str, PurePosixPath(folder).parents)]


def is_member(
    folder: str, root: str, patterns: Iterable[str], excluded: Iterable[str] = ()
) -> bool:
    """Whether a workspace's patterns include the folder. One that starts with `!` excludes."""

    def matches(pattern: str) -> bool:
        pattern, flags = posixpath.normpath(pattern), glob.GLOBSTAR | glob.EXTGLOB | glob.BRACE
        return glob.globmatch(f"{relative(folder, root)}/", pattern, flags=flags)

    patterns = list(patterns)
    excluded = [*excluded, *(each[1:] for each in patterns if each.startswith("!"))]
    return folder == root or (
        root in upwards(folder) and any(map(matches, patterns)) and not any(map(matches, excluded))
    )


def is_product_code(path: PurePosixPath) -> bool:
    return not any(part in _NOT_PRODUCT or part.startswith(".") for part in path.parts)

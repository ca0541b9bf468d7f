"""One program with its arguments, and how programs read their options."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TypeVar

from agent_runtime.policy.gate.words import UNKNOWN

_T = TypeVar("_T")


@dataclass(frozen=True)
class Call:
    argv: tuple[str, ...]
    cwd: str
    stdin: str | None = None

    @property
    def program(self) -> str:
        return posixpath.basename(self.argv[0])

    @property
    def args(self) -> tuple[str, ...]:
        return self.argv[1:]


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def table(rows: dict[str, _T]) -> dict[str, _T]:
    """Expands each key such as "cp, mv" into one entry per name."""
    return {name: value for key, value in rows.items() for name in key.split(", ")}


def resolve(path: str, cwd: str) -> str:
    if path.startswith(("~", UNKNOWN)):
        return posixpath.normpath(path)
    full = posixpath.normpath(posixpath.join(cwd, path)).replace("//", "/")
    return re.sub(r"^(/proc/[^/]+/root)+(?=/)", "", full)


@dataclass(frozen=True)
class Options:
    given: tuple[tuple[str, str], ...]
    operands: tuple[str, ...]

    def has(self, among: str) -> bool:
        return bool(self.values(among))

    def spells(self, among: str) -> bool:
        """Like `has`, but no abbreviation counts: `--h` can be `--hard` as well as `--help`."""
        return any(name in among.split() for name, _ in self.given)

    def values(self, among: str) -> list[str]:
        return [value for name, value in self.given if is_among(name, among)]


def is_among(option: str, among: str) -> bool:
    """getopt and git accept any prefix of a long option."""
    if option.startswith("--") and option != "--":
        return any(name.startswith(option) for name in among.split())
    return option in among.split()


@lru_cache(1024)
def _takes_value(option: str, valued: str) -> bool:
    if any(fnmatchcase(f"{option}=", name) for name in valued.split() if name.endswith("=")):
        return False
    return is_among(option, valued) or any(fnmatchcase(option, name) for name in valued.split())


def read_options(args: Sequence[str], valued: str = "", *, leading: bool = False) -> Options:
    """`valued` lists options that take a value. With `leading`, the first operand ends options.

    Its names may hold wildcards. One that ends in `=` never takes the next word, so `--* --rm=`
    is every long option but `--rm`, and `-i=` has a value only in `-iVALUE`.
    """
    given: list[tuple[str, str]] = []
    operands: list[str] = []
    rest, listed = iter(args), names(valued)
    for word in rest:
        if word == "--":
            operands += rest
        elif word.startswith("--"):
            name, equals, value = word.partition("=")
            takes_next = not equals and _takes_value(name, valued)
            given.append((name, next(rest, "") if takes_next else value))
        elif word.startswith("-") and word != "-":
            for index, letter in enumerate(word[1:], 2):
                if (takes_next := f"-{letter}" in listed) or f"-{letter}=" in listed:
                    value = word[index:] or (next(rest, "") if takes_next else "")
                    given.append((f"-{letter}", value))
                    break
                given.append((f"-{letter}", ""))
        else:
            operands += [word, *rest] if leading else [word]
    return Options(tuple(given), tuple(operands))

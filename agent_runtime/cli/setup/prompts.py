"""Questions at a terminal. Each has a flag, and a flag that was given is never asked for."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import typer

from agent_runtime.core.config.mistakes import nearest
from agent_runtime.core.errors import Invalid, SimdeongError

T = TypeVar("T")


@dataclass(frozen=True)
class Option:
    name: str
    id: str
    note: str = ""


def ask_until_valid(question: str, read: Callable[[str], T], default: str | None = None) -> T:
    while True:
        try:
            return read(typer.prompt(question, default, show_default=bool(default)).strip())
        except SimdeongError as error:
            print(error)


def choose(
    question: str, options: Sequence[Option], default: str | None = None, *, many: bool = False
) -> list[Option]:
    print()
    for number, option in enumerate(options, 1):
        print(f"{number:3}. {option.name}  {option.note}".rstrip())
    numbered = {str(number): option for number, option in enumerate(options, 1)}

    def read(answer: str) -> list[Option]:
        if many and answer == "all":
            return list(options)
        words = answer.split() if re.fullmatch(r"[\d ]+", answer) else answer.split(",")
        chosen = [numbered.get(w) or named(w, options) for w in map(str.strip, words) if w]
        if not chosen or (len(chosen) > 1 and not many):
            raise Invalid("Give one or more." if many else "Give one.")
        return list(dict.fromkeys(chosen))

    hint = "numbers or names, with commas" if many else "a number or a name"
    return ask_until_valid(f"{question} ({hint})", read, default)


def named(word: str, options: Sequence[Option]) -> Option:
    def plain(name: str) -> str:
        return name.lstrip("#@").casefold()

    found = [each for each in options if word == each.id or plain(word) == plain(each.name)]
    if len(found) > 1:
        ids = ", ".join(each.id for each in found)
        raise Invalid(f"Several are called {word!r}. Give the id instead: {ids}.")
    if not found:
        names = [each.name for each in options]
        close = nearest(word, names)
        hint = f"Did you mean {close}?" if close else f"There are: {', '.join(names) or 'none'}."
        raise Invalid(f"There is no {word!r}. {hint}")
    return found[0]

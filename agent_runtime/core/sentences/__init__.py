"""The runtime's own words for people, in English and Korean: one TOML file a subject, here."""

import tomllib
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

# A voided approval stores a sentence, and its store imports nothing from the runtime.
from approval_store.records import Language as Language
from approval_store.records import Sentence as Sentence

Value = str | int | float | Sentence | Sequence[str] | Sequence[Sentence]
"""A field. Names are listed with commas, and sentences get a line each."""


class Wording(NamedTuple):
    en: str
    ko: str


def say(code: str, /, **fields: Value) -> Sentence:
    """Words a code. With `count=1`, the code's `one` is used if it has one."""
    singular = catalog().get(f"{code}.one") if fields.get("count") == 1 else None
    wording = singular or catalog()[code]
    english = {name: _worded(value, "en") for name, value in fields.items()}
    korean = {name: _worded(value, "ko") for name, value in fields.items()}
    return Sentence(
        code=code,
        fields={name: _data(value) for name, value in fields.items()},
        en=wording.en.format_map(english),
        ko=wording.ko.format_map(korean),
    )


def joined(first: Sentence, *rest: Sentence | str | None, by: str = " ") -> Sentence:
    """Adds further sentences, or a program's output. The code and fields are those of `first`."""
    parts = [first, *filter(None, rest)]
    english = by.join(str(_worded(part, "en")) for part in parts)
    korean = by.join(str(_worded(part, "ko")) for part in parts)
    return first.model_copy(update={"en": english, "ko": korean})


def together(parts: Sequence[Sentence | str | None], by: str) -> Sentence | str:
    """Like `joined`, where any part may be anybody's. With no sentence among them, it is text."""
    kept = [part for part in parts if part]
    english, korean = by.join(map(str, kept)), by.join(text_in("ko", part) for part in kept)
    first = next((part for part in kept if isinstance(part, Sentence)), None)
    return first.model_copy(update={"en": english, "ko": korean}) if first else english


def edited(words: Sentence | str, edit: Callable[[str], str]) -> Sentence | str:
    """Applies a function on text, such as one that shortens it, to each language.

    A field that is no longer in the text is dropped, so that it cannot show what was taken out.
    """
    if isinstance(words, str):
        return edit(words)
    english = edit(words.en)
    fields = {
        name: value
        for name, value in words.fields.items()
        if isinstance(value, int | float) or str(_worded(value, "en")) in english
    }
    return Sentence(code=words.code, fields=fields, en=english, ko=edit(words.ko))


def text_in(language: Language, words: Sentence | str) -> str:
    return words if isinstance(words, str) else words.text(language)


def sentence_of(words: Sentence | str | None) -> Sentence | None:
    """For a record's `sentence`, which is null beside an agent's or a program's words."""
    return words if isinstance(words, Sentence) else None


def first_few(names: Sequence[str], most: int) -> Sentence | str:
    """Lists the first names, and counts the others."""
    shown = ", ".join(names[:most])
    return say("list.and_more", names=shown, count=len(names) - most) if names[most:] else shown


def language_of(locale: str | None) -> Language:
    return "ko" if (locale or "").startswith("ko") else "en"


@cache
def catalog() -> dict[str, Wording]:
    entries: dict[str, Wording] = {}
    for path in sorted(Path(__file__).parent.glob("*.toml")):
        for code, texts in _entries(tomllib.loads(path.read_text("utf-8")), ()):
            if code in entries or texts.keys() != set(Wording._fields):
                raise ValueError(f"{path.name}: {code} must stand once, with `en` and `ko`")
            entries[code] = Wording(**texts)
    return entries


def _entries(table: dict[str, Any], path: tuple[str, ...]) -> Iterator[tuple[str, dict[str, str]]]:
    if texts := {name: value for name, value in table.items() if isinstance(value, str)}:
        yield ".".join(path), texts
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _entries(value, (*path, name))


def _worded(value: Value, language: Language) -> str | float:
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, Sentence):
        return value.text(language)
    joint = "\n" if any(isinstance(each, Sentence) for each in value) else ", "
    return joint.join(str(_worded(each, language)) for each in value)


def _data(value: Value) -> str | float | tuple[str, ...]:
    if isinstance(value, str | int | float):
        return value
    return value.en if isinstance(value, Sentence) else tuple(map(str, value))

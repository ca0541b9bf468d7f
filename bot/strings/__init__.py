"""Everything the bot says, in English and Korean: one TOML file a feature, in this folder."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from bot.models import Sentence

LANGUAGES = ("en", "ko")


@dataclass(frozen=True)
class Strings:
    """The strings of one language: `t("status.queued")`. Callers escape the fields they pass."""

    language: str

    @classmethod
    def of(cls, locale: object) -> "Strings":
        return cls("ko" if str(locale).startswith("ko") else "en")

    def __call__(self, key: str, /, **fields: object) -> str:
        if fields.get("count") == 1 and f"{key}.one" in self:
            key += ".one"
        return catalog()[key][self.language].format(**fields)

    def said(self, sentence: Sentence | None, otherwise: str = "") -> str:
        """The runtime's own words, unescaped. What an older release stored has no `sentence`."""
        if sentence is None:
            return otherwise
        return sentence.ko if self.language == "ko" else sentence.en

    def __contains__(self, key: str) -> bool:
        return key in catalog()


def locale_for(text: str, default: object) -> str:
    """Only Community servers can set a locale, so a request in Hangul is answered in Korean."""
    return "ko" if re.search("[가-힣]", text) else str(default)


@cache
def catalog() -> dict[str, dict[str, str]]:
    entries: dict[str, dict[str, str]] = {}
    for path in sorted(Path(__file__).parent.glob("*.toml")):
        for key, texts in _entries(tomllib.loads(path.read_text("utf-8")), ()):
            if key in entries:
                raise ValueError(f"{path.name} repeats the string {key}")
            entries[key] = texts
    return entries


def _entries(table: dict[str, Any], path: tuple[str, ...]) -> Iterator[tuple[str, dict[str, str]]]:
    if texts := {name: value for name, value in table.items() if isinstance(value, str)}:
        yield ".".join(path), texts
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _entries(value, (*path, name))

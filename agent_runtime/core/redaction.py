"""The last check of all text that leaves the runtime, whoever stored it and whenever.

What it masks follows from the text and the config alone, so it is the same for every reader and
after a restart. Its cache only saves time.
"""

import asyncio
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache, partial
from typing import Any, TypeVar

import structlog
from pydantic import BaseModel

from agent_runtime.core import secret_scanner
from agent_runtime.core.errors import Unavailable
from agent_runtime.core.masking import Match, Spans, mentions
from agent_runtime.core.random_words import random_words
from agent_runtime.core.secret_readings import as_read, in_any_reading
from agent_runtime.core.secrets import OWN_WORD, Secrets

T = TypeVar("T")

log = structlog.get_logger()

_SEQUENCE, _NUMBER = list | tuple, int | float
_CACHED = 20_000
_SPREAD = 1000
_SHORTEST_SPREAD = 8
_QUICK_CHARACTERS = 20_000
"""New text that the event loop may search by itself: a few milliseconds' work."""

# The runtime makes these, and programs must get them back whole.
_REFERENCES = {
    *("id", "at", "timestamp", "link", "url"),
    *("base", "binding", "branch", "commit", "sha", "sha256", "stacked_on", "tip", "tree"),
}
_PROSE = {
    *("answers", "cause", "command", "description", "detail", "details", "en", "ko", "message"),
    *("name", "note", "output", "paths", "progress", "prompt", "questions", "reason", "snippet"),
    *("summary", "symptom", "task", "text", "title", "topic"),
}
# A team's pattern for long numbers, or the database password `payments`, also matches a Discord
# id or a project's name. So these rules apply to a single word only in a field of `_PROSE`.
_LOOSE_RULES = ("custom", OWN_WORD)
_UNSCANNED = "unscanned"


class Redactor:
    """Takes a text, a record or plain data. It gives the same object back if nothing is masked."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets, self._edition = secrets, secrets.edition
        self._cache: dict[int, tuple[Match, ...]] = {}
        """By the text's hash, so that it keeps no text alive."""

    async def redacted(self, value: T) -> T:
        return value if self.is_plainly_clean(value) else await asyncio.to_thread(self.apply, value)

    def is_plainly_clean(self, value: object) -> bool:
        """It never waits. False means that only `apply` can tell."""
        cache, room = self._current_cache(), _QUICK_CHARACTERS
        for text in _texts(value):
            if (found := cache.get(hash(text))) is None:
                room -= len(text) + 100
                if room < 0 or secret_scanner.is_needed(text):
                    return False
                found = cache[hash(text)] = tuple(self._secrets.search(text, with_scanner=False))
            if found:
                return False
        return True

    def apply(self, value: T, *, sparingly: bool = False) -> T:
        """It may wait for the scanner, so call it in a thread.

        `sparingly` masks only what would block a change, for a value that any mask damages.
        """
        found = self._search(_texts(value))
        if sparingly:
            found = {
                text: tuple(m for m in matches if _is_certain(m) or m.rule == _UNSCANNED)
                for text, matches in found.items()
            }
        if not any(found.values()):
            return value
        # A rule may know a key only by the name before it, which a later mention lacks.
        certain = dict.fromkeys(
            spelling
            for text, matches in found.items()
            for match in matches
            if _is_certain(match)
            for spelling in as_read(text, match)
            if len(spelling) >= _SHORTEST_SPREAD
        )
        repeated = partial(mentions, "mention", list(certain)[:_SPREAD])

        def mask(field: str, text: str) -> str:
            is_prose = not field or field in _PROSE or len(text.split(maxsplit=1)) > 1
            hidden = [match for match in found[text] if is_prose or match.rule not in _LOOSE_RULES]
            hidden += in_any_reading(text, repeated) if certain and is_prose else ()
            return Spans((each.start, each.end) for each in hidden).mask(text) if hidden else text

        redacted: T = _rebuilt(value, "", mask)
        return redacted

    def _search(self, texts: Collection[str]) -> dict[str, tuple[Match, ...]]:
        cache, found, scanner_works = self._current_cache(), {}, True
        search = self._secrets.search
        for text in texts:
            if (matches := cache.get(hash(text))) is None:
                needed = len(text) > secret_scanner.LONG_TEXT or secret_scanner.is_needed(text)
                if scanner_works or not needed:
                    try:
                        matches = cache[hash(text)] = tuple(search(text, with_scanner=needed))
                    except (Unavailable, OSError):
                        scanner_works = False
                        log.error("the secret scanner failed, so all that looks random is masked")
            if matches is None:
                matches = (*search(text, with_scanner=False), *in_any_reading(text, _possible_keys))
            found[text] = matches
        return found

    def _current_cache(self) -> dict[int, tuple[Match, ...]]:
        if self._edition != self._secrets.edition or len(self._cache) > _CACHED:
            self._cache, self._edition = {}, self._secrets.edition
        return self._cache


def _is_certain(match: Match) -> bool:
    return match.blocks and match.rule not in _LOOSE_RULES


def _possible_keys(text: str) -> Iterator[Match]:
    return (Match(_UNSCANNED, *span, blocks=False) for span in random_words(text))


def _texts(value: object) -> dict[str, None]:
    """Each once, in an order that is the same at every call."""
    texts: dict[str, None] = {}
    waiting = [value]
    for each in waiting:
        if isinstance(each, str):
            texts[each] = None
        elif isinstance(each, dict):
            waiting += filter(None, map(each.__getitem__, _checked_fields(tuple(each))))
        elif isinstance(each, _SEQUENCE):
            waiting += each
        elif not isinstance(each, _NUMBER) and isinstance(each, BaseModel):  # That test is slow.
            waiting.append(vars(each))
    return texts


def _rebuilt(value: Any, field: str, mask: Callable[[str, str], str]) -> Any:
    if isinstance(value, str):
        return mask(field, value) if value else value
    if isinstance(value, _SEQUENCE):
        items = [_rebuilt(each, field, mask) for each in value]
        return getattr(value, "_make", type(value))(items)
    if isinstance(value, dict | BaseModel):
        fields = value if isinstance(value, dict) else vars(value)
        names = _checked_fields(tuple(fields))
        # A sentence's fields are parts of its text.
        new = {n: _rebuilt(fields[n], "" if field == "fields" else str(n), mask) for n in names}
        return value | new if isinstance(value, dict) else value.model_copy(update=new)
    return value


@lru_cache(1024)
def _checked_fields(names: tuple[Any, ...]) -> tuple[Any, ...]:
    whole = set(_REFERENCES)
    if "sha256" in names:  # An artifact is downloaded by its path.
        whole.add("path")
    # A commit message was scanned when it was written, and must be shown as it lands.
    if {"title", "description"} <= set(names) and ("land" in names or len(names) == 2):
        whole |= {"title", "description"}
    return tuple(n for n in names if n not in whole and not str(n).endswith(("_id", "_ids", "_at")))

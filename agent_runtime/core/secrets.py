"""Finds secrets in a change, and masks them in whatever leaves the runtime."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from urllib.parse import quote

from pydantic import BaseModel

from agent_runtime.core import secret_scanner
from agent_runtime.core.errors import ConfigError
from agent_runtime.core.masking import MASK, Match, Spans, mentions, occurrences
from agent_runtime.core.schema import now
from agent_runtime.core.secret_readings import as_read, in_any_reading
from agent_runtime.core.secret_rules import is_strong, matches
from agent_runtime.core.sentences import Sentence

__all__ = ["MASK", "OWN_WORD", "Finding", "Hit", "Secrets"]

OWN_WORD = "runtime-word"
"""The rule for one of the runtime's own secrets that may also be an ordinary word."""
_OWN = "runtime-secret"
_SHORTEST = 6
_REMEMBERED = 1000
_INERT_WORD = re.compile(r"[\w+/=.~!#%@^-]+")
"""It has no shell syntax, so masking its mentions hides no part of what a command does."""
_SHORT_TEXT = 20_000
"""Short enough for the event loop to tell whether it needs the scanner."""


class Hit(BaseModel, frozen=True):
    line: int
    """Counted from 1."""
    rule: str
    masked: str


@dataclass(frozen=True, slots=True, repr=False)
class Finding:
    """A hit, with what it takes to decide about it. Its `value` must never be shown."""

    hit: Hit
    value: str
    excerpt: str
    own: bool
    """Whether it is, holds or is part of one of the runtime's own secrets."""


class Secrets:
    def __init__(self, known: Iterable[str] = (), patterns: Iterable[str] = ()) -> None:
        """`known` are the runtime's own secret values; `patterns` are further regexes."""
        self._lasting: set[str] = set()
        self._expiring: dict[str, datetime] = {}
        self._found: tuple[str, ...] = ()
        self.edition = 0
        """Goes up whenever `search` may answer differently."""
        self.adopt(known, patterns)

    def adopt(self, known: Iterable[str], patterns: Iterable[str]) -> None:
        """Takes a new config's. A replaced key may still be valid, so it stays known."""
        self._lasting.update(map(str.strip, known))
        try:
            self._patterns = [re.compile(pattern).pattern for pattern in patterns]
        except re.error as error:
            raise ConfigError(f"The secret pattern {error.pattern!r} is wrong: {error}") from None
        self._spell_out()

    def add_expiring(self, value: str, expires_at: datetime) -> None:
        """Takes a token that the runtime was given, and forgets those that have expired."""
        valid = {token: end for token, end in self._expiring.items() if end > now()}
        self._expiring = valid | {value: expires_at}
        self._spell_out()

    def warm(self) -> None:
        """Starts the scanner without waiting. Call it when a run that may change files begins."""
        secret_scanner.SCANNER.warm()

    def mask(self, text: str) -> str:
        """Hides known values, common kinds of secret, and whatever was lately found or masked."""
        return self._hidden(text, self._noticed(text), self._found).mask(text)

    def mask_words(self, words: Sentence | str) -> Sentence | str:
        """Whatever is masked in a sentence's English is also masked in its Korean and its fields.

        A rule may need the English words around a secret, or miss one that a particle follows.
        """
        if isinstance(words, str):
            return self.mask(words)
        spans = self._hidden(words.en, self._noticed(words.en), self._found)
        hidden = spans.values(words.en)
        texts = [
            text
            for value in words.fields.values()
            for text in (value if isinstance(value, tuple) else [str(value)])
        ]
        # A team's pattern can match a field together with the words beside it.
        hidden += [t for t in texts if len(t) >= _SHORTEST and any(t in each for each in hidden)]

        def mask(text: str) -> str:
            return self._hidden(text, self._by_rules(text), (*self._found, *hidden)).mask(text)

        fields = dict(words.fields)
        for name, value in fields.items():
            if isinstance(value, tuple):
                fields[name] = tuple(map(mask, value))
            elif (masked := mask(str(value))) != str(value):
                fields[name] = masked
        return Sentence(code=words.code, fields=fields, en=spans.mask(words.en), ko=mask(words.ko))

    def mask_own(self, text: str) -> str:
        """Masks only the runtime's own secrets, but not one that is a short, plain word."""
        words = (value for value in self._known if re.fullmatch("[A-Za-z_-]{,15}", value))
        return Spans(occurrences(self._known.difference(words), text)).mask(text)

    def search(self, text: str, *, with_scanner: bool) -> list[Match]:
        """What to mask, from the text and the config alone. It neither recalls nor remembers.

        With the scanner it waits, so call it in a thread.
        """
        if with_scanner:
            ours, rarer = secret_scanner.scan(text, self._patterns)
        else:
            ours, rarer = self._by_rules(text), []
        words = self._known - self._blocking
        own = in_any_reading(
            text,
            lambda read: (*mentions(_OWN, self._blocking, read), *mentions(OWN_WORD, words, read)),
        )
        return [match for match in (*ours, *rarer, *own) if match.masks]

    async def learn(self, text: str) -> None:
        """Scans the text, so that `mask` also knows the rarer kinds of secret in it."""
        if len(text) > _SHORT_TEXT or secret_scanner.is_needed(text):
            await secret_scanner.in_thread(self._learn, text)

    async def scrub(self, text: str) -> str:
        """Scans and then masks. For text such as a patch, whose earlier scan may be forgotten."""
        return await secret_scanner.in_thread(self._scrub, text)

    def find(self, text: str) -> list[Hit]:
        """At most one hit a line. It waits for the scanner, so call it in a thread."""
        hits: dict[int, Hit] = {}
        for _, hit in _hits(text, self._scan(text)):
            hits.setdefault(hit.line, hit)
        return list(hits.values())

    async def find_all(self, text: str) -> list[Finding]:
        """Every hit, line by line, but not one that lies within another."""
        return await secret_scanner.in_thread(self._find_all, text)

    def _spell_out(self) -> None:
        values = (each for each in (*self._lasting, *self._expiring) if len(each) >= _SHORTEST)
        self._known = {spelling for value in values for spelling in _spellings(value)}
        self._blocking = set(filter(_is_distinctive, self._known))
        self.edition += 1

    def _by_rules(self, text: str) -> list[Match]:
        return in_any_reading(text, partial(matches, patterns=self._patterns))

    def _noticed(self, text: str) -> list[Match]:
        """Once a key is stored masked, its name can no longer tell an exit what else to mask."""
        found = self._by_rules(text)
        sure = (match for match in found if match.masks and match.blocks and match.rule != "custom")
        values = (value for match in sure for value in as_read(text, match))
        self._remember(filter(_INERT_WORD.fullmatch, values))
        return found

    def _learn(self, text: str) -> None:
        if secret_scanner.is_needed(text):
            self._scan(text)

    def _scrub(self, text: str) -> str:
        found = self._scan(text)
        return self._hidden(text, found, self._found).mask(text)

    def _find_all(self, text: str) -> list[Finding]:
        found = self._scan(text)
        if not (hits := _outermost(_hits(text, found))):
            return []
        values = [text[match.start : match.end] for match, _ in hits]
        # An excerpt must not show a value that a rule recognised only on another line.
        repeated = {*values[:_REMEMBERED], *self._found[:_REMEMBERED]}
        hidden = self._hidden(text, (match._replace(masks=True) for match in found), repeated)
        own = Spans(occurrences(self._blocking, text))
        return [
            Finding(
                hit,
                value,
                hidden.excerpt(text, match.start),
                own.overlaps(match.start, match.end) or any(value in k for k in self._known),
            )
            for (match, hit), value in zip(hits, values, strict=True)
        ]

    def _scan(self, text: str) -> list[Match]:
        if not text or text.isspace():
            return []
        ours, rarer = secret_scanner.scan(text, self._patterns)
        self._remember(value for match in rarer for value in as_read(text, match))
        return [*ours, *mentions(_OWN, self._blocking, text), *rarer]

    def _hidden(self, text: str, found: Iterable[Match], values: Iterable[str]) -> Spans:
        known = in_any_reading(text, partial(mentions, _OWN, (*self._known, *values)))
        return Spans((match.start, match.end) for match in (*found, *known) if match.masks)

    def _remember(self, values: Iterable[str]) -> None:
        # Line by line, since a patch puts a sign before each line of a longer secret.
        lines = [line.strip() for value in values for line in value.splitlines()]
        new = [line for line in lines if len(line) >= _SHORTEST and not line.startswith("-----")]
        if new:
            self._found = tuple(dict.fromkeys((*new, *self._found[:_REMEMBERED])))


def _hits(text: str, found: Iterable[Match]) -> list[tuple[Match, Hit]]:
    """The matches that block, by line. Within a line they keep their order."""
    blocking = [match for match in found if match.blocks]
    lines, line, counted = {}, 1, 0
    for start in sorted(match.start for match in blocking):
        line += text.count("\n", counted, start)
        lines[start], counted = line, start
    hits = []
    for match in sorted(blocking, key=lambda match: lines[match.start]):
        value = text[match.start : match.end]
        shown = value[:4] if len(value) >= 20 and value[:4].isascii() else ""
        masked = shown.strip() + MASK
        hits.append((match, Hit(line=lines[match.start], rule=match.rule, masked=masked)))
    return hits


def _outermost(hits: list[tuple[Match, Hit]]) -> list[tuple[Match, Hit]]:
    """Two rules often find one secret, each with its own idea of where it ends."""
    kept, reached = [], -1
    for match, hit in sorted(hits, key=lambda each: (each[0].start, -each[0].end)):
        if match.end > reached:
            kept.append((match, hit))
            reached = match.end
    return kept


def _is_distinctive(value: str) -> bool:
    """A short value of our own, such as a database's password, may be an ordinary word."""
    return len(value) >= 16 or is_strong(value)


def _spellings(value: str) -> Iterator[str]:
    yield from (value, json.dumps(value)[1:-1], quote(value, safe=""))
    # A patch puts a sign before each line of a key.
    lines = (line.strip() for line in value.splitlines())
    yield from (line for line in lines if re.fullmatch(r"[A-Za-z0-9+/=]{32,}", line))
    if _is_distinctive(value):
        # In Base64 it has three forms, by its offset. The characters at each end depend on more.
        for offset, first in enumerate((0, 2, 3)):
            data = bytes(offset) + value.encode()
            yield base64.b64encode(data)[first : len(data) * 4 // 3].decode()

"""Hides parts of a text."""

import bisect
from collections.abc import Iterable, Iterator
from typing import NamedTuple

MASK = "[masked]"
_BESIDE = 76
"""How many characters an excerpt shows on each side of its mask."""


class Match(NamedTuple):
    rule: str
    start: int
    end: int
    masks: bool = True
    blocks: bool = True


def occurrences(values: Iterable[str], text: str) -> Iterator[tuple[int, int]]:
    for value in filter(None, values):
        start = text.find(value)
        while start >= 0:
            yield start, start + len(value)
            start = text.find(value, start + len(value))


def mentions(rule: str, values: Iterable[str], text: str) -> Iterator[Match]:
    return (Match(rule, *span) for span in occurrences(values, text))


class Spans:
    """Ranges of one text. Those that overlap become one."""

    def __init__(self, spans: Iterable[tuple[int, int]]) -> None:
        self._starts: list[int] = []
        self._ends: list[int] = []
        for start, end in sorted(spans):
            if self._ends and start < self._ends[-1]:
                self._ends[-1] = max(self._ends[-1], end)
            else:
                self._starts.append(start)
                self._ends.append(end)

    def overlaps(self, start: int, end: int) -> bool:
        return bool(self._within(start, end))

    def values(self, text: str) -> list[str]:
        return [text[start:end] for start, end in zip(self._starts, self._ends, strict=True)]

    def mask(self, text: str, start: int = 0, end: int | None = None) -> str:
        """`text[start:end]`, with a mask for each span that reaches into it."""
        end, parts = len(text) if end is None else end, []
        for index in self._within(start, end):
            parts += [text[start : self._starts[index]], MASK]
            start = self._ends[index]
        return "".join([*parts, text[start:end]])

    def excerpt(self, text: str, position: int) -> str:
        """The masked line around the span that holds this position, as printable text."""
        index = bisect.bisect_right(self._starts, position) - 1
        start, end = self._starts[index], self._ends[index]
        before = self.mask(text, max(0, start - _BESIDE), start).rpartition("\n")[2]
        after = self.mask(text, end, end + _BESIDE).partition("\n")[0]
        line = before[-_BESIDE:] + MASK + after[:_BESIDE]
        return "".join(char if char.isprintable() else " " for char in line).strip()

    def _within(self, start: int, end: int) -> range:
        return range(bisect.bisect_right(self._ends, start), bisect.bisect_left(self._starts, end))

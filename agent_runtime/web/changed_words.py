"""Which words differ between the lines that a hunk removes and those that replace them."""

import re
import time
from bisect import bisect
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, pairwise, takewhile
from operator import eq

Span = tuple[int, int]

# Hangul is a word apart from the name or number before it, as in `fee를`. Chinese and Japanese
# have no spaces, so each of their characters is a word.
_HANGUL, _UNSPACED = "가-힣\u1100-\u11ff\u3131-\u318e", "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_HANGUL}]+|(?:[^\W{_HANGUL}{_UNSPACED}][\u0300-\u036f]*)+|[ \t]+|.", re.S)
_ALIKE = 0.45
_NEARBY_LINES = 30
# SequenceMatcher can take cubic time, and cannot be interrupted.
_MOST_COMPARISONS = 40_000


def find(
    removed: Sequence[str], added: Sequence[str], deadline: float
) -> tuple[list[list[Span]], list[list[Span]]]:
    """The spans to mark in each line. A line with no counterpart has none: all of it is new."""
    before: list[list[Span]] = [[] for _ in removed]
    after: list[list[Span]] = [[] for _ in added]
    for old, new in _pairs(removed, added, deadline):
        if time.monotonic() < deadline:
            before[old], after[new] = _differences(removed[old], added[new])
    return before, after


def _pairs(removed: Sequence[str], added: Sequence[str], deadline: float) -> list[tuple[int, int]]:
    """The most alike lines pair first, and pairs never cross.

    Likeness is by pairs of letters, since a Korean word changes with its particle.
    """
    if not (removed and added) or time.monotonic() > deadline:
        return []
    olds, news = (
        [set(pairwise(f" {line.strip()} ")) for line in side] for side in (removed, added)
    )
    scored = []
    for old, letters in enumerate(olds):
        if time.monotonic() > deadline:
            return []
        for new in range(max(0, old - _NEARBY_LINES), min(len(news), old + _NEARBY_LINES)):
            likeness = 2 * len(letters & news[new]) / (len(letters) + len(news[new]))
            if likeness >= _ALIKE:
                scored.append((-likeness, abs(old - new), old, new))
    pairs = [(-1, -1), (len(olds), len(news))]
    for *_, old, new in sorted(scored):
        place = bisect(pairs, (old, new))
        if pairs[place - 1][0] < old < pairs[place][0] and (
            pairs[place - 1][1] < new < pairs[place][1]
        ):
            pairs.insert(place, (old, new))
    return pairs[1:-1]


def _differences(old: str, new: str) -> tuple[list[Span], list[Span]]:
    a, b = _WORD.findall(old), _WORD.findall(new)
    head = _shared(a, b)
    tail = _shared(a[head:][::-1], b[head:][::-1])
    middles = a[head : len(a) - tail], b[head : len(b) - tail]
    edits = [(0, len(middles[0]), 0, len(middles[1]))]
    if len(middles[0]) * len(middles[1]) <= _MOST_COMPARISONS:
        steps = SequenceMatcher(None, *middles, autojunk=False).get_opcodes()
        edits = [step[1:] for step in steps if step[0] != "equal"]
    return (
        list(_spans(a, [(head + start, head + end) for start, end, _, _ in edits])),
        list(_spans(b, [(head + start, head + end) for _, _, start, end in edits])),
    )


def _shared(a: Sequence[str], b: Sequence[str]) -> int:
    """How many words both start with."""
    return sum(takewhile(bool, map(eq, a, b)))


def _spans(words: Sequence[str], changed: Sequence[Span]) -> Iterator[Span]:
    """From words to characters. Changes that only a space parts read better as one."""
    offsets = [0, *accumulate(map(len, words))]
    joined: list[Span] = []
    for start, end in changed:
        if start == end:
            continue
        if joined and not "".join(words[joined[-1][1] : start]).strip():
            start = joined.pop()[0]
        joined.append((start, end))
    return ((offsets[start], offsets[end]) for start, end in joined)

"""Shares the slots out between projects, and between the people in each."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import count


@dataclass(frozen=True)
class Claimant:
    """A run that has a slot, or wants one."""

    run_id: str
    project: str
    person: str


class Slots:
    """Remembers who was served last, so that those who hold equally many slots take turns."""

    def __init__(self) -> None:
        self._turns = count(1)
        self._last_turn: Counter[str | tuple[str, str]] = Counter()

    def share(
        self,
        total: int,
        projects: Collection[str],
        holders: Iterable[Claimant],
        waiting: Iterable[Claimant],
    ) -> Iterator[Claimant]:
        """Those of `waiting` that start now. Among equals, the first in `waiting` goes first.

        A running step is never stopped to make room. So a project that has a slot leaves one free
        for each project that has none, up to a quarter of the slots.
        """
        held: Counter[str | tuple[str, str]] = Counter()
        free, left, last_turn = total, list(waiting), self._last_turn
        for holder in holders:
            held.update(_shares(holder))
            free -= 1
        while free > 0:
            kept_free = min(sum(not held[name] for name in projects), max(total // 4, 1))
            if not (left := [each for each in left if free > kept_free or not held[each.project]]):
                return
            first = min(left, key=lambda each: [(held[s], last_turn[s]) for s in _shares(each)])
            left.remove(first)
            free -= 1
            for share in _shares(first):
                held[share] += 1
                last_turn[share] = next(self._turns)
            yield first


def _shares(claimant: Claimant) -> tuple[str, tuple[str, str]]:
    return claimant.project, (claimant.project, claimant.person)

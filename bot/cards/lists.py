"""Lists of work, a page at a time. An entry is a link to its thread, and small print below."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from bot.card import Card, Control, button
from bot.cards.parts import dotted, fitted, lines
from bot.models import Place
from bot.strings import Strings
from bot.text.markup import ZERO_WIDTH, literal, one_line

T = TypeVar("T")

# What a phone shows without scrolling.
PAGE_SIZE = 6


@dataclass(frozen=True)
class ListPage(Generic[T]):
    items: Sequence[T]
    index: int
    count: int

    @classmethod
    def of(cls, everything: Sequence[T], wanted: str) -> "ListPage[T]":
        """`wanted` is a button's page. The list may have shrunk since the button was made."""
        count = max(-(-len(everything) // PAGE_SIZE), 1)
        index = min(int(wanted), count - 1) if wanted.isdecimal() else 0
        return cls(everything[index * PAGE_SIZE :][:PAGE_SIZE], index, count)

    def card(
        self, t: Strings, verb: str, text: Callable[[int], str], controls: Sequence[Control] = ()
    ) -> Card:
        """One message, so that a button can replace it. `text` gets the width of a title."""
        place = small(t("list.page", page=self.index + 1, pages=self.count)) * (self.count > 1)
        neighbours = {self.index - 1: t("list.previous"), self.index + 1: t("list.next")}
        turns = [
            button(label, f"{verb}:{index}")
            for index, label in neighbours.items()
            if 0 <= index < self.count
        ]
        return Card(fitted(lambda rows: lines(text(6 * rows + 4), place)), [*controls, *turns])


def title(t: Strings, text: str, place: Place | None, readable: bool, width: int) -> str:
    """Someone's words as a link to where they were said, unless the reader may not see them."""
    if not readable:
        return t("list.hidden")
    # An address or a square bracket in a link's label would break the link.
    label = one_line(text, width).replace("://", f":{ZERO_WIDTH}//")
    label = literal(label.translate(str.maketrans("[]", "［］"))) or "–"
    if place is None or place.guild_id is None:
        return f"**{label}**"
    channel = place.thread_id or place.channel_id
    return f"[{label}](https://discord.com/channels/{place.guild_id}/{channel})"


def small(*facts: str | None) -> str:
    return f"-# {dotted(*facts)}"

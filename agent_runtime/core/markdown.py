"""Tells code from prose in Markdown. The parser is loaded on first use."""

import io
import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

CODE_SPAN = r"(?<!`)(?P<ticks>`++)(?:[^`\n]++|`++)*?(?P=ticks)(?!`)"
"""A pattern, since the parser gives no positions within a line."""

# Cut off before parsing: the parser's own rule for quotes can take quadratic time, and its rule
# for lists ends a block at code that is indented less than its fence.
_BULLETS_AND_QUOTES = re.compile(r"(?m)^(?:[ \t>]|[-*+] |\d+[.)] )+")


def lines(text: str) -> Iterator[tuple[str, bool]]:
    """Each line with its ending, and whether it is part of a fenced code block."""
    tokens = _parser().parse(_BULLETS_AND_QUOTES.sub("", text))
    fenced = {n for each in tokens if each.type == "fence" and each.map for n in range(*each.map)}
    return ((line, number in fenced) for number, line in enumerate(io.StringIO(text, newline="")))


def unfenced(text: str) -> str:
    """The content of a text that is a single fenced code block. Any other text is unchanged."""
    tokens = _parser().parse(text) if text.lstrip().startswith(("```", "~~~")) else []
    return tokens[0].content if [token.type for token in tokens] == ["fence"] else text


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("zero").enable("fence").disable("inline")

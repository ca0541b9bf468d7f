"""Markdown tables, which Discord does not draw, in a form that it does."""

import re
import unicodedata
from collections.abc import Sequence

from bot.text.markup import fence

# A wider block wraps on most screens, and wrapped columns are worse than none.
MAX_WIDTH = 60


def cells(line: str) -> list[str]:
    """Every cell of a row. The Markdown parser would drop those that have no heading."""
    inner = re.sub(r"^\||(?<!\\)\|$", "", line.strip())
    return [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", inner)]


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Aligned columns in a code block if they fit, else a list with one item a row."""
    count = max(map(len, [header, *rows]))
    full = [[*row, *[""] * (count - len(row))] for row in [header, *rows]]
    bare = [[re.sub(r"(\*\*|`)(.+?)\1", r"\2", cell) for cell in row] for row in full]
    widths = [max(map(_width, column)) for column in zip(*bare, strict=True)]
    if rows and sum(widths) + 2 * (count - 1) > MAX_WIDTH:
        return "\n".join(_item(full[0], row) for row in full[1:])
    bare.insert(1, ["-" * width for width in widths])
    return fence("\n".join(_aligned(row, widths) for row in bare))


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


def _aligned(row: list[str], widths: list[int]) -> str:
    padded = (cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
    return "  ".join(padded).rstrip()


def _item(header: list[str], row: list[str]) -> str:
    name = row[0].replace("**", "") or "–"
    facts = (f"  - {key}: {cell}" for key, cell in zip(header[1:], row[1:], strict=True) if cell)
    return "\n".join([f"- **{name}**", *facts])

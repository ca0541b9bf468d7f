"""CSV text as a table of bounded size, with whichever delimiter it was saved."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

MAX_COLUMNS = 50
MAX_CELL = 1000
_DELIMITERS = "\t;,|"
_SAMPLED_ROWS = 50
_DECLARED = re.compile(r'"?sep=([^\n"])"?[,;\t]*\n', re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    titles: Sequence[str]
    """The lines above the header."""
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    cut: bool


def parse(text: str, most_rows: int) -> Table | None:
    """None if it is no table. No cell is interpreted: numbers and dates stay as written."""
    declared = _DECLARED.match(text)
    text = text[declared.end() :] if declared else text
    try:
        delimiter = declared[1] if declared else max(_DELIMITERS, key=lambda d: _fit(text, d))
        rows = list(islice(_rows(text, delimiter), most_rows + 2))
    except csv.Error:
        return None
    if not rows:
        return None
    kept = [[cell[:MAX_CELL] for cell in row[:MAX_COLUMNS]] for row in rows[: most_rows + 1]]
    # A title fills only its first cell. A header of two columns may leave that one empty.
    top = next((n for n, row in enumerate(kept) if any(row[1:])), 0)
    width = max(map(len, kept[top:]))
    header, *body = ([*row, *[""] * (width - len(row))] for row in kept[top:])
    return Table([row[0] for row in kept[:top]], header, body, cut=kept != rows)


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    return (row for row in rows if any(cell.strip() for cell in row))


def _fit(text: str, delimiter: str) -> tuple[int, int]:
    """How many rows it splits alike. A title above the header misleads `csv.Sniffer`."""
    rows = list(islice(_rows(text, delimiter), _SAMPLED_ROWS))
    widths = Counter(len(row) for row in rows if len(row) > 1)
    # The wrong delimiter leaves quotes inside cells.
    strays = sum('"' in cell for row in rows for cell in row)
    return max(widths.values(), default=0), -strays

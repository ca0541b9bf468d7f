"""An agent's Markdown, rewritten in the dialect that Discord reads."""

import re
from collections import deque

from bot.text.markup import fence, unping
from bot.text.tables import cells, starts_table, table

_OPENING = re.compile(r"(?P<indent>\s*)(?P<mark>`{3,}|~{3,})\s*(?P<language>[\w+#.-]{0,20})[^`]*")
# Agents link to files in their checkout, which no reader can open.
_FILE_LINK = re.compile(r"(`[^`]*`)|(?<![\w\]])\[`?([^\[\]`]+)`?\]\((?!https?://)[^()\s]+\)")


def prose(text: str) -> str:
    """Keep the formatting, but close every fence, redraw tables and disarm mentions."""
    lines = deque(text.strip("\n").splitlines())
    blocks = []
    while lines:
        line = lines.popleft()
        if opening := _OPENING.fullmatch(line):
            blocks.append(_code_block(opening, lines))
        elif lines and starts_table(line, lines[0]):
            lines.popleft()
            rows = []
            while lines and "|" in lines[0]:
                rows.append(cells(_inline(lines.popleft())))
            blocks.append(table(cells(_inline(line)), rows))
        else:
            blocks.append(_inline(line))
    return "\n".join(blocks)


def _code_block(opening: re.Match[str], lines: deque[str]) -> str:
    mark, body = opening["mark"], []
    while lines:
        line = lines.popleft()
        if line.strip().startswith(mark) and not line.strip().strip(mark[0]):
            break
        body.append(line.removeprefix(opening["indent"]))
    return fence("\n".join(body), opening["language"])


def _inline(line: str) -> str:
    line = _FILE_LINK.sub(lambda m: m[1] or f"`{m[2]}`", line)
    line = re.sub(r"^#{4,6} ", "### ", line)
    return unping(re.sub("`{3,}", lambda m: "\\`" * len(m[0]), line))

"""An agent's Markdown, rewritten in the dialect that Discord reads."""

import re
from functools import cache
from typing import TYPE_CHECKING

from bot.text.markup import fence, unping
from bot.text.tables import cells, table

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock

_BULLETS_BEFORE_FENCE = re.compile(r"(?:[ \t]*+(?:[-*+]|\d+[.)]) )++ *+(?=```|~~~)")
_LANGUAGE = re.compile(r"[\w+#.-]{0,20}")
# Agents link to files in their checkout, which no reader can open.
_FILE_LINK = re.compile(r"(`[^`]*`)|(?<![\w\]])\[`?([^\[\]`]+)`?\]\((?!https?://)[^()\s]+\)")


def prose(text: str) -> str:
    """Keep the formatting, but close every fence, redraw tables and stop mentions from pinging."""
    lines = text.strip("\n").splitlines()
    shown: list[str] = []
    done = 0
    for token in _parser().parse("\n".join(lines) + "\n"):
        if token.map and token.level == 0:
            start, end = token.map
            shown += map(_inline, lines[done:start])
            if token.type == "fence":
                if bullets := _BULLETS_BEFORE_FENCE.match(lines[start]):
                    shown.append(bullets[0].rstrip())
                language = _LANGUAGE.findall(token.info.strip())[0]
                shown.append(fence(token.content.removesuffix("\n"), language))
            else:
                header, _, *rows = (cells(_inline(line)) for line in lines[start:end])
                shown.append(table(header, rows))
            done = end
    return "\n".join([*shown, *map(_inline, lines[done:])])


@cache
def _parser() -> "MarkdownIt":
    """Finds fences and tables, however they are indented. Discord draws the rest itself."""
    from markdown_it import MarkdownIt, rules_block

    def other_line(state: "StateBlock", line: int, end: int, in_table: bool) -> bool:
        text = state.getLines(line, line + 1, 0, False)
        if in_table:  # A line without a pipe ends it.
            return "|" not in text
        if bullets := _BULLETS_BEFORE_FENCE.match(text):  # They count as the fence's indentation.
            state.tShift[line], state.sCount[line] = bullets.end(), len(bullets[0].expandtabs(4))
            if rules_block.fence(state, line, end, False):
                return True
        state.line = line + 1
        return True

    parser = MarkdownIt("zero").enable(["fence", "table"]).disable("inline")
    # The table rule asks the rules of this chain whether a line ends the table.
    parser.block.ruler.at("paragraph", other_line, {"alt": ["blockquote"]})
    return parser


def _inline(line: str) -> str:
    line = _FILE_LINK.sub(lambda m: m[1] or f"`{m[2]}`", line)
    line = re.sub(r"^#{4,6} ", "### ", line)
    return unping(re.sub("`{3,}", lambda m: "\\`" * len(m[0]), line))

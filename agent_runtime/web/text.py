"""People's and models' text as HTML. None of it can become a tag, a link or a request."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from html import escape
from typing import TYPE_CHECKING

from markupsafe import Markup

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_LONGEST_PROSE = 50_000

_UNUSUAL = re.compile(r"[^\t\n -~]")
# Drawn as nothing, although Unicode files them under letters, marks or symbols.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)
_REORDERING = re.compile("[\u202a-\u202e\u2066-\u2069]")
# No more than masking reads past, or stripping could put a secret together. grep adds the `K`.
_COLOUR = re.compile(r"\x1b\[[0-9;:]{0,64}[mK]")


def exact(text: str) -> Markup:
    """For code, paths and commands: invisible characters are shown as code points."""
    return Markup(_UNUSUAL.sub(_spelled, escape(text)))


def plain(text: str) -> Markup:
    """For messages and program output. Keeps emoji joiners, but reveals bidi control characters."""
    return Markup(_REORDERING.sub(_spelled, escape(_COLOUR.sub("", text))))


def prose(text: str) -> Markup:
    """An agent's Markdown: lists, tables, code and emphasis. HTML, links and images stay text."""
    if len(text) > _LONGEST_PROSE:
        return Markup("<pre>{}</pre>").format(plain(text))
    return Markup(_REORDERING.sub(_spelled, _markdown().render(text)))


def document(text: str) -> Markup:
    """A Markdown file. Unlike a message, it has ranks of headings, and its lines run on."""
    return Markup(_REORDERING.sub(_spelled, _markdown(is_file=True).render(text)))


def headline(text: str, limit: int = 110) -> str:
    line = " ".join(_REORDERING.sub("", text).strip().partition("\n")[0].split())
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


def size(count: int) -> str:
    """In units that need no translation."""
    from jinja2.filters import do_filesizeformat

    return f"{count} B" if count < 1000 else do_filesizeformat(count)


def _spelled(match: re.Match[str]) -> str:
    char, number = match[0], ord(match[0])
    if unicodedata.category(char)[0] not in "CZ" and not _BLANK.match(char):
        return char
    # A byte that is not UTF-8 comes as a surrogate.
    name = f"0x{number - 0xDC00:02X}" if 0xDC80 <= number <= 0xDCFF else f"U+{number:04X}"
    return f"<mark>{name}</mark>"


@cache
def _markdown(*, is_file: bool = False) -> "MarkdownIt":
    from markdown_it import MarkdownIt

    def tag(renderer: object, tokens: Sequence["Token"], index: int, *_: object) -> str:
        token = tokens[index]
        if token.markup.startswith("_"):
            return token.markup  # `__init__.py` is a file name, not bold text.
        # An agent's headings rank below the page's, and the CSP allows no style attribute.
        name = token.tag
        if token.type.startswith("heading"):
            name = f"h{min(int(name[1]) + 1, 6)}" if is_file else "h4"
        return f"<{name}>" if token.nesting > 0 else f"</{name}>"

    rules = ["backticks", "blockquote", "emphasis", "fence", "heading", "list", "newline", "table"]
    rules += ["code", "escape", "hr", "lheading", "strikethrough"] if is_file else []
    parser = MarkdownIt("zero", {"breaks": not is_file}).enable(rules)
    for kind in ("em", "strong", "heading", "th", "td"):
        parser.add_render_rule(f"{kind}_open", tag)
        parser.add_render_rule(f"{kind}_close", tag)
    return parser

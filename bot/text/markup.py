"""Other people's text, made safe to place in a card: it cannot ping, add a line or end a fence."""

import re
import unicodedata

ZERO_WIDTH = "\u200b"

# Drawn as nothing, although Unicode files them under letters, marks or symbols.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)
# A symbol is matched with the selector that draws it as an emoji, which hides nothing.
_UNUSUAL = re.compile("[\u2190-\u21ff\u2300-\u23ff\u25a0-\u27bf]\ufe0f|[^\n -~]")
_BIDI = re.compile("[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]")
_MENTION = re.compile(r"(?<=<)@|@(?=everyone|here)")
_SPECIAL = re.compile(
    r"(?P<keep>(?<!`)`[^`]+`(?!`)|https?://[\w./%?=&#:+~-]+)|[\\*_~|`\[\]<]|^[>#-]"
)
_MARKDOWN = re.compile(r"(?P<keep>https?://[\w./%?=&#:+~-]+)|[\\*_~|`\[\]<]")


def length(text: str) -> int:
    """The length in UTF-16 units: the stricter of the ways Discord's limits are counted."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def head(text: str, limit: int) -> str:
    """The longest prefix of `text` that fits in `limit` UTF-16 units."""
    return text[:limit].encode("utf-16-le", "replace")[: 2 * limit].decode("utf-16-le", "ignore")


def clip(text: str, limit: int) -> str:
    return text if length(text) <= limit else head(text, limit - 1).rstrip() + "…"


def one_line(text: str, limit: int) -> str:
    """For labels and names, where Discord reads no Markdown."""
    return clip(" ".join(_BIDI.sub("", text).split()), limit)


def visible(text: str) -> str:
    """Spell out each character that would hide or reorder what a person is asked to approve."""

    def spell(match: re.Match[str]) -> str:
        char = match[0][0]
        hidden = unicodedata.category(char)[0] in "CZ" or _BLANK.match(char)
        return f"⟨U+{ord(char):04X}⟩" if hidden else match[0]

    return _UNUSUAL.sub(spell, text)


def unping(text: str) -> str:
    return _MENTION.sub("@" + ZERO_WIDTH, text)


def plain(text: str, limit: int = 200) -> str:
    """One line with Markdown escaped, except in `code spans` and bare links."""
    return unping(_SPECIAL.sub(lambda m: m["keep"] or "\\" + m[0], one_line(text, limit)))


def literal(text: str) -> str:
    """All of a text, inside a line, and with no Markdown but bare links."""
    line = " ".join(_BIDI.sub("", text).split())
    return unping(_MARKDOWN.sub(lambda m: m["keep"] or "\\" + m[0], line))


def code(text: str, limit: int = 80) -> str:
    """A path, name or command in a code span. A long one loses its middle."""
    shown = visible(text).replace("\n", "⟨U+000A⟩").replace("`", "⟨U+0060⟩")
    if length(shown) > limit:
        shown = f"{head(shown, limit // 2)}…{head(shown[::-1], limit // 2 - 1)[::-1]}"
    return f"`{shown or ' '}`"


def unfence(text: str) -> str:
    """Discord ends a code block at any three backticks, even in the middle of a line."""
    return re.sub("`{3,}", lambda m: ZERO_WIDTH.join(m[0]), text)


def fence(text: str, language: str = "") -> str:
    return f"```{language}\n{unfence(text)}\n```"


def excerpt(text: str, limit: int, lines: int) -> tuple[str, bool]:
    """The start of `text`, and whether anything was left out."""
    start = clip("\n".join(text.split("\n", lines)[:lines]), limit)
    return start, start != text


def quote(text: str, limit: int = 400, lines: int = 5) -> str:
    """Text as a block quote, so that none of it can pass for a line of the card."""
    start, cut = excerpt("\n".join(filter(str.strip, text.splitlines())), limit, lines)
    if cut and not start.endswith("…"):
        start += " …"
    return "\n".join(f"> {plain(line, limit + 2)}" for line in start.splitlines())

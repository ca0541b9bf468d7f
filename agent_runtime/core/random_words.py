"""Tells generated strings, such as keys and hashes, from words and names. It knows no vendor."""

import re
import string
from collections.abc import Iterator

KEY_CHARACTERS = string.ascii_letters + string.digits + "_+/=.~-"
_WORD = re.compile(f"[{KEY_CHARACTERS}]{{14,}}")
_PART = re.compile(r"[A-Za-z0-9]{5,}")
# A word, a number, or a name such as `utf8EncodedValue`, `HTTPServer` or `SHA256`.
_NAME = re.compile(
    r"[A-Z]{0,15}\d*|[A-Z]{0,6}[a-z]{1,19}\d{0,4}(?:(?:[A-Z][a-z]{2,19}|By|Id|In|Of|To)\d{0,3})*"
)
_OUR_ID = re.compile(r"\b(?:[a-z]{3,4}_[0-9a-f]{20}|apr_[0-9a-f]{24})\b", re.ASCII)


def looks_random(word: str) -> bool:
    return any(len(set(part)) > 3 and not _NAME.fullmatch(part) for part in _PART.findall(word))


def random_words(text: str) -> Iterator[tuple[int, int]]:
    """The places of those that are long enough to be a key. The runtime's ids are left out."""
    for word in _WORD.finditer(text):
        if looks_random(_OUR_ID.sub("", word[0])):
            yield word.span()


def start_of(text: str, length: int) -> str:
    """`text[:length]`, but not with the start of a key at its end: no rule would know that."""
    kept, after = text[:length], text[length : length + 1]
    rest = kept.rstrip(KEY_CHARACTERS)
    return rest if after and after in KEY_CHARACTERS and looks_random(kept[len(rest) :]) else kept

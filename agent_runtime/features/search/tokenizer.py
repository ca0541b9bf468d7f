"""Splits text into index terms, and parses queries.

Korean joins particles and compounds to a word, and Chinese and Japanese have no spaces. So in
those scripts a word is found anywhere, by its pairs of syllables. In others, by its beginning.
"""

import re
import unicodedata
from dataclasses import dataclass

from agent_runtime.core.errors import Invalid
from agent_runtime.core.sentences import say

MOST_WORDS = 12
MOST_CHARACTERS = 200

_SYLLABLES = "가-힣\u3040-\u30ff\u3400-\u9fff"
_LETTER = rf"[^\W_{_SYLLABLES}]"
_TOKEN = re.compile(rf"(?P<syllables>[{_SYLLABLES}]+)|(?P<letters>{_LETTER}+)|\S")
_SHORTEST_PREFIX, _LONGEST_PREFIX = 3, 20
_PUNCTUATION = "\"'`“”‘’?!.,"
_ENDINGS = (
    "은|는|이|가|을|를|의|에|와|과|도|만|로|으로|에서|에게|에는|에도|에서는|에서도|으로는|로는"
    "|부터|까지|보다|처럼|이랑|이란|이다|입니다|한|된|하는|되는|하다|한다|했다|했던|했나요|합니다"
)
# A stem of one syllable is too often the word's own start, as in 마을 and 회의.
_ENDING = re.compile(rf"(?<=..)(?:{_ENDINGS})$|(?<=.)를$")


def fold(text: str) -> str:
    """Normalises case, character width and the composition of syllables."""
    return unicodedata.normalize("NFKC", text).casefold()


def terms(text: str) -> set[str]:
    found: set[str] = set()
    for kind, token in {(each.lastgroup, each[0]) for each in _TOKEN.finditer(fold(text))}:
        if kind == "letters":
            found.update(token[:size] for size in range(_SHORTEST_PREFIX, _LONGEST_PREFIX + 1))
        else:
            found.update(token, _pairs(token))
    return found


@dataclass(frozen=True)
class Query:
    terms: frozenset[str]
    """Every text that matches has all of these, though not every text that has them matches."""
    words: tuple[re.Pattern[str], ...]

    @classmethod
    def parse(cls, typed: str) -> "Query":
        """Nothing is an operator: each word must be in the text as it is."""
        words = list(dict.fromkeys(map(_stem, fold(typed).split())))
        if not 0 < len(words) <= MOST_WORDS:
            raise Invalid(
                say("invalid.field", field="q", remedy=say("invalid.words", most=MOST_WORDS))
            )
        needed = frozenset(term for word in words for term in _needed(word))
        return cls(needed, tuple(map(_pattern, words)))

    def find(self, text: str) -> int | None:
        """The approximate offset of the first word, or None unless all words are in the text."""
        folded, first = fold(text), None
        for word in self.words:
            if (found := word.search(folded)) is None:
                return None
            first = first or found
        return first.start() if first else None


def _stem(word: str) -> str:
    return _ENDING.sub("", word.strip(_PUNCTUATION) or word)


def _needed(word: str) -> list[str]:
    needed = []
    for token in _TOKEN.finditer(word):
        pairs = _pairs(token[0]) if token.lastgroup == "syllables" else []
        needed += pairs or [token[0][:_LONGEST_PREFIX]]
    return needed


def _pattern(word: str) -> re.Pattern[str]:
    tokens, literal = list(_TOKEN.finditer(word)), re.escape(word)
    pattern = literal
    if tokens[0].lastgroup == "letters":
        # The lookbehind follows the literal, so that `re` can still scan for the literal quickly.
        pattern += f"(?<!{_LETTER}{literal})"
    if tokens[-1].lastgroup == "letters" and len(tokens[-1][0]) < _SHORTEST_PREFIX:
        pattern += f"(?!{_LETTER})"
    return re.compile(pattern)


def _pairs(syllables: str) -> list[str]:
    return [syllables[at : at + 2] for at in range(len(syllables) - 1)]

"""Finds the runtime's own lines again in text that has lost their sentences.

A line that the runtime adds to a program's output, or that its browser driver writes in a sandbox,
comes back as English. The result is only shown. Nothing is decided by it.
"""

import re
from functools import cache
from string import Formatter

from agent_runtime.core.sentences import Sentence, catalog


def recognized(text: str, group: str) -> Sentence | str:
    """The same text, in which each line that is worded under `group` has its Korean too."""
    lines = [_line(line, group) for line in text.split("\n")]
    if (first := next((line for line in lines if isinstance(line, Sentence)), None)) is None:
        return text
    korean = (line if isinstance(line, str) else line.ko for line in lines)
    return first.model_copy(update={"en": text, "ko": "\n".join(korean)})


def _line(line: str, group: str) -> Sentence | str:
    for code, pattern in _patterns(group).items():
        if match := pattern.fullmatch(line):
            korean = catalog()[code].ko.format_map(match.groupdict())
            return Sentence(code=code, fields=dict(match.groupdict()), en=line, ko=korean)
    return line


@cache
def _patterns(group: str) -> dict[str, re.Pattern[str]]:
    def pattern(english: str) -> re.Pattern[str]:
        parts = Formatter().parse(english)
        return re.compile(
            "".join(
                re.escape(words) + (f"(?P<{name}>.+?)" if name else "") for words, name, *_ in parts
            )
        )

    return {c: pattern(each.en) for c, each in catalog().items() if c.startswith(f"{group}.")}

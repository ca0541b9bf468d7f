"""What the runtime heard in the voice messages among some uploads."""

import textwrap
from collections.abc import Sequence

from bot.cards.parts import lines
from bot.models import UploadedFile
from bot.strings import Strings
from bot.text.markup import plain

# A quote bar holds for one line, and a line must fit a message even when it is all escaped.
_LINE = 450


def said_in(files: Sequence[UploadedFile]) -> str:
    """Empty without a voice message."""
    return " ".join(file.transcript for file in files if file.transcript)


def transcripts(t: Strings, files: Sequence[UploadedFile]) -> str:
    """All of each, so that the speaker can see what was misheard."""
    return lines(*(lines(t("voice.heard"), _quoted(f.transcript)) for f in files if f.transcript))


def _quoted(text: str) -> str:
    return "\n".join(f"> {plain(line, 2 * _LINE)}" for line in textwrap.wrap(text, _LINE))

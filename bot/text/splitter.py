"""Long text as several messages, each of which fits and closes the fences it opens."""

from collections.abc import Iterator

from bot.text.markup import head, length

MESSAGE_LIMIT = 2000
FENCE = "```"
# Room to reopen a code block with its language, and to close it.
_FENCE_ROOM = 32


def split(text: str, limit: int = MESSAGE_LIMIT) -> list[str]:
    """Break between lines where possible. Fences must start their line, as `prose` leaves them."""
    if length(text) <= limit:
        return [text] if text.strip() else []
    pieces: list[str] = []
    lines: list[str] = []
    used = 0
    opening: str | None = None
    for line in _short_lines(text, limit - _FENCE_ROOM):
        after = (None if opening else line) if line.startswith(FENCE) else opening
        if used + length(line) + (len(FENCE) + 1 if after else 0) > limit:
            pieces.append(_closed(lines, opening))
            lines, used = ([opening], length(opening) + 1) if opening else ([], 0)
        lines.append(line)
        used += length(line) + 1
        opening = after
    pieces.append(_closed(lines, opening))
    return [piece.strip("\n") for piece in pieces if piece.strip()]


def _closed(lines: list[str], opening: str | None) -> str:
    if opening is None:
        return "\n".join(lines)
    # A block with nothing in it yet moves to the next piece whole.
    return "\n".join(lines[:-1] if lines[-1] == opening else [*lines, FENCE])


def _short_lines(text: str, limit: int) -> Iterator[str]:
    for line in text.split("\n"):
        while length(line) > limit:
            start = head(line, limit)
            end = start.rfind(" ", len(start) // 2) + 1 or len(start)
            yield line[:end]
            line = line[end:]
        yield line

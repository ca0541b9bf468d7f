"""The head and the tail of output that may be of any length."""

_LIMIT = 64 * 1024


class Excerpt:
    def __init__(self, limit: int = _LIMIT) -> None:
        self._half = limit // 2
        self._head = self._tail = b""
        self._size = 0

    def add(self, data: bytes) -> None:
        self._size += len(data)
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[room:])[-self._half :]

    def __str__(self) -> str:
        missing = self._size - len(self._head) - len(self._tail)
        gap = f"\n[… {missing:,} bytes left out …]\n".encode() if missing else b""
        return (self._head + gap + self._tail).decode(errors="replace")


def shorten(text: str, limit: int = _LIMIT) -> str:
    excerpt = Excerpt(limit)
    excerpt.add(text.encode(errors="replace"))
    return str(excerpt)

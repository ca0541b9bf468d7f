"""A run's transcript: one JSON object a line, written as the run goes."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from agent_runtime.core.schema import now
from agent_runtime.core.sentences import Sentence, say

MAX_BYTES = 32 * 2**20


def append(path: Path, type: str, **fields: Any) -> None:
    with path.open("ab") as file:
        if (size := file.tell()) > MAX_BYTES:
            return
        line = _line(type, fields)
        if size + len(line) > MAX_BYTES:
            line += _line("notice", {"text": say("transcript.full")})
        file.write(line)


def read(path: Path, offset: int = 0) -> bytes:
    """The complete lines from `offset` on. A crash or a full disk can leave a partial one."""
    try:
        with path.open("rb") as file:
            file.seek(offset)
            content = file.read()
    except FileNotFoundError:
        return b""
    return content[: content.rfind(b"\n") + 1]


def parsed(lines: bytes) -> list[dict[str, Any]]:
    """Leaves out a line that is not whole, which may start in the middle of a secret."""
    entries = []
    for line in lines.splitlines():
        with suppress(ValueError):
            entries.append(json.loads(line))
    return entries


def entries_of(path: Path, *types: str) -> list[dict[str, Any]]:
    """Those of rare types. Only the lines that name one are parsed."""
    words = [each.encode() for each in types]
    likely = (line for line in read(path).splitlines() if any(word in line for word in words))
    return [entry for entry in parsed(b"\n".join(likely)) if entry["type"] in types]


def dumped(entries: Iterable[dict[str, Any]]) -> bytes:
    lines = (json.dumps(entry, ensure_ascii=False) + "\n" for entry in entries)
    return "".join(lines).encode(errors="replace")


def _line(type: str, fields: dict[str, Any]) -> bytes:
    entry = {"at": now().isoformat(), "type": type, **fields}
    if isinstance(text := fields.get("text"), Sentence):
        entry |= {"text": text.en, "sentence": text}
    if sentence := entry.pop("sentence", None):
        entry["sentence"] = sentence.model_dump(mode="json")
    return dumped([entry])

"""The end of a run's transcript, as the page shows it."""

from contextlib import suppress
from typing import Any

from agent_runtime.execution import transcript
from agent_runtime.execution.runtime import Runtime

MAX_BYTES = 2**20
MAX_ENTRIES = 500

Entry = dict[str, Any]


def tail(runtime: Runtime, run_id: str, offset: int = 0) -> tuple[list[Entry], int, bool]:
    """Returns the last entries after `offset`, the next offset, and whether any were skipped."""
    path, size = runtime.storage.transcript(run_id), 0
    with suppress(FileNotFoundError):
        size = path.stat().st_size
    if offset >= size:
        return [], size, False
    start = max(offset, size - MAX_BYTES)
    content, end = runtime.transcript(run_id, start)
    entries = transcript.parsed(content)
    skipped = start > offset or len(entries) > MAX_ENTRIES
    return entries[-MAX_ENTRIES:], end, skipped

"""Scans text with Kingfisher and our own patterns, in processes that end when idle.

Kingfisher's rules take seconds to compile and tens of megabytes to hold, which a waiting runtime
should not pay for, and a regex holds the GIL for as long as it searches. Only detection runs:
nothing is validated, so nothing uses the network.
"""

import asyncio
import atexit
import codecs
import contextlib
import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from agent_runtime.core.errors import Unavailable
from agent_runtime.core.secret_rules import Match, is_strong, matches
from agent_runtime.core.sentences import say

if TYPE_CHECKING:
    import kingfisher_sdk

T = TypeVar("T")

IDLE_SECONDS = 60
LONG_TEXT = 2**20
"""Longer texts take turns in a process and a thread of their own, so that short ones never wait."""
_SCAN_SECONDS = 120
# These two only tell Kingfisher where to cache its compiled rules.
_VARIABLES = ("HOME", "XDG_CACHE_HOME")


class Scan(NamedTuple):
    ours: list[Match]
    kingfisher: list[Match]


class Scanner:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._timer: threading.Timer | None = None

    def warm(self) -> None:
        """Starts the process without waiting for it."""
        if self._lock.acquire(blocking=False):
            try:
                self._running()
            finally:
                self._lock.release()

    def scan(self, text: str, patterns: Sequence[str] = ()) -> Scan:
        data = text.encode(errors="replace")
        with self._lock:
            for _ in range(2):
                process = self._running()
                assert process.stdin
                assert process.stdout
                with contextlib.suppress(OSError, ValueError):
                    process.stdin.write(json.dumps([len(data), patterns]).encode() + b"\n")
                    process.stdin.write(data)
                    process.stdin.flush()
                    answer = json.loads(process.stdout.readline())
                    return Scan(*([Match(*match) for match in part] for part in answer))
                self._end()
        raise Unavailable(say("run_error.scanner_stopped", python=sys.executable, module=__name__))

    def stop(self) -> None:
        with self._lock:
            self._end()

    def _running(self) -> subprocess.Popen[bytes]:
        if self._timer:
            self._timer.cancel()
        self._timer = threading.Timer(IDLE_SECONDS, self.stop)
        self._timer.daemon = True
        self._timer.start()
        if self._process is None:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={name: os.environ[name] for name in _VARIABLES if name in os.environ}
                | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            )
        return self._process

    def _end(self) -> None:
        if process := self._process:
            self._process = None
            with contextlib.suppress(OSError), process:
                process.kill()


SCANNER, LONG_SCANNER = Scanner(), Scanner()
atexit.register(SCANNER.stop)
atexit.register(LONG_SCANNER.stop)
_LONG_THREAD = ThreadPoolExecutor(1, "long-scan")


def scan(text: str, patterns: Sequence[str]) -> Scan:
    return (LONG_SCANNER if len(text) > LONG_TEXT else SCANNER).scan(text, patterns)


async def in_thread(work: Callable[[str], T], text: str) -> T:
    """Runs a function that scans. Long texts that wait must not fill the shared thread pool."""
    pool = _LONG_THREAD if len(text) > LONG_TEXT else None
    return await asyncio.get_running_loop().run_in_executor(pool, work, text)


def _serve() -> None:
    import kingfisher_sdk

    scanner = kingfisher_sdk.Scanner()
    while header := sys.stdin.buffer.readline():
        size, patterns = json.loads(header)
        data = sys.stdin.buffer.read(size)
        answer = Scan(list(matches(data.decode(), patterns)), list(_kingfisher(scanner, data)))
        print(json.dumps(answer), flush=True)


def _kingfisher(scanner: "kingfisher_sdk.Scanner", data: bytes) -> Iterator[Match]:
    found = []
    for finding in scanner.scan(data, timeout=_SCAN_SECONDS):
        where = finding.to_dict()["location"]
        start, end = where["start_offset"], where["end_offset"]
        # For a secret inside Base64 this stays the encoded text, which is what must be hidden.
        if (exact := data.find(secret := finding.secret.encode(), start, end)) >= 0:
            start, end = exact, exact + len(secret)
        rule = finding.rule_id.rpartition(".")[2].rpartition("/")[2]
        if finding.visible and not _is_made_up(rule, data[start:end].decode(errors="replace")):
            found.append((rule, start, end))
    index = _character_offsets(data, sorted(offset for _, *span in found for offset in span))
    return (Match(rule, index[start], index[end]) for rule, start, end in found)


def _is_made_up(rule: str, value: str) -> bool:
    """The generic rules also report such things as `postgres://app:app@localhost`."""
    return rule.startswith("generic") and not is_strong(value)


def _character_offsets(data: bytes, byte_offsets: Sequence[int]) -> dict[int, int]:
    decoder = codecs.getincrementaldecoder("utf-8")()
    offsets, done = {0: 0}, 0
    for offset in byte_offsets:
        offsets[offset] = offsets[done] + len(decoder.decode(data[done:offset]))
        done = offset
    return offsets


if __name__ == "__main__":
    _serve()

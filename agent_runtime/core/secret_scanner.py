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
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from agent_runtime.core.errors import Unavailable
from agent_runtime.core.masking import Match, Spans
from agent_runtime.core.random_words import random_words
from agent_runtime.core.secret_readings import in_any_reading, readings
from agent_runtime.core.secret_rules import is_strong, matches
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
# Kingfisher's rules for passwords, which need not look random, want one of these nearby.
_LOGIN = re.compile(r"(?i)(?:password|passwd|pwd|secret)\W{0,3}[=:]|\bcurl\b|://[^\s/@]{1,300}@")
_PUNCTUATION = b"()[]{}<>,|*&!?#@:" + bytes(range(128, 256))
_TO_SPACES = bytes.maketrans(_PUNCTUATION, b" " * len(_PUNCTUATION))


class Scan(NamedTuple):
    ours: list[Match]
    kingfisher: list[Match]


class Scanner:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._timer: threading.Timer | None = None
        self._used_at = 0.0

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
        # A timer is a thread, and every command of every agent comes here. So it is not reset.
        self._used_at = time.monotonic()
        if self._timer is None:
            self._look_again_in(IDLE_SECONDS)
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

    def _look_again_in(self, seconds: float) -> None:
        self._timer = threading.Timer(seconds, self._stop_if_idle)
        self._timer.daemon = True
        self._timer.start()

    def _stop_if_idle(self) -> None:
        with self._lock:
            if threading.current_thread() is not self._timer:
                return
            if (left := self._used_at + IDLE_SECONDS - time.monotonic()) > 0:
                self._look_again_in(left)
            else:
                self._end()

    def _end(self) -> None:
        if timer := self._timer:
            self._timer = None
            timer.cancel()
        if process := self._process:
            self._process = None
            with contextlib.suppress(OSError), process:
                process.kill()


SCANNER, LONG_SCANNER = Scanner(), Scanner()
atexit.register(SCANNER.stop)
atexit.register(LONG_SCANNER.stop)
_LONG_THREAD = ThreadPoolExecutor(1, "long-scan")


def is_needed(text: str) -> bool:
    """Whether Kingfisher might find something. Most chat has nothing, and need not start it."""
    return any(any(random_words(each)) or _LOGIN.search(each) for each in readings(text))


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
        text = sys.stdin.buffer.read(size).decode()
        answer = Scan(
            in_any_reading(text, partial(matches, patterns=patterns)),
            in_any_reading(text, partial(_kingfisher, scanner)),
        )
        print(json.dumps(answer), flush=True)


def _kingfisher(scanner: "kingfisher_sdk.Scanner", text: str) -> Iterator[Match]:
    data = text.encode()
    found = list(_findings(scanner, data))
    # Most rules want a space or a quote after a key, and miss one before a comma, a bracket, a
    # full stop or a Korean particle. The generic ones would then report too much.
    spaced = (data.translate(_TO_SPACES) + b" ").replace(b". ", b"  ").replace(b".\n", b" \n")
    known = Spans((start, end) for _, start, end in found)
    found += (
        (rule, start, min(end, len(data)))
        for rule, start, end in _findings(scanner, spaced)
        if not (rule.startswith("generic") or known.overlaps(start, end))
    )
    index = _character_offsets(data, sorted(offset for _, *span in found for offset in span))
    return (Match(rule, index[start], index[end]) for rule, start, end in found)


def _findings(scanner: "kingfisher_sdk.Scanner", data: bytes) -> Iterator[tuple[str, int, int]]:
    for finding in scanner.scan(data, timeout=_SCAN_SECONDS):
        where = finding.to_dict()["location"]
        start, end = where["start_offset"], where["end_offset"]
        # For a secret inside Base64 this stays the encoded text, which is what must be hidden.
        if (exact := data.find(secret := finding.secret.encode(), start, end)) >= 0:
            start, end = exact, exact + len(secret)
        rule = finding.rule_id.rpartition(".")[2].rpartition("/")[2]
        if finding.visible and not _is_made_up(rule, data[start:end].decode(errors="replace")):
            yield rule, start, end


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

"""Kingfisher, in a process of its own that ends when idle.

Its rules take seconds to compile and tens of megabytes to hold, which a waiting runtime should not
pay for. Only detection runs: nothing is validated, so nothing uses the network.
"""

import atexit
import contextlib
import json
import os
import subprocess
import sys
import threading

from agent_runtime.core.errors import Unavailable

IDLE_SECONDS = 60
_SCAN_SECONDS = 120
# These two only tell Kingfisher where to cache its compiled rules.
_VARIABLES = ("HOME", "XDG_CACHE_HOME")

Finding = tuple[str, int, str]
"""A rule, a line number, and the text to hide."""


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

    def scan(self, text: str) -> list[Finding]:
        data = text.encode(errors="replace")
        with self._lock:
            for _ in range(2):
                process = self._running()
                assert process.stdin
                assert process.stdout
                with contextlib.suppress(OSError, ValueError):
                    process.stdin.write(b"%d\n%b" % (len(data), data))
                    process.stdin.flush()
                    return [tuple(finding) for finding in json.loads(process.stdout.readline())]
                self._end()
        raise Unavailable(
            "The secret scanner stopped, so nothing can be cleared. "
            f"Run `{sys.executable} -m {__name__}` to see why."
        )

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


SCANNER = Scanner()
atexit.register(SCANNER.stop)


def _serve() -> None:
    import kingfisher_sdk

    scanner = kingfisher_sdk.Scanner()
    while size := sys.stdin.buffer.readline():
        data = sys.stdin.buffer.read(int(size))
        findings = []
        for finding in scanner.scan(data, timeout=_SCAN_SECONDS):
            if finding.visible:
                where = finding.to_dict()["location"]
                # For a secret inside Base64 this is the encoded text, which is what must be hidden.
                written = data[where["start_offset"] : where["end_offset"]].decode(errors="replace")
                hidden = written if finding.is_base64_encoded else finding.secret
                rule = finding.rule_id.rpartition(".")[2].rpartition("/")[2]
                findings.append((rule, where["line"], hidden))
        print(json.dumps(findings), flush=True)


if __name__ == "__main__":
    _serve()

"""Hears from every run of the merging project's check, and can keep it waiting."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.chaos.snare import Snare
from tests.support.repos import git
from tests.support.waiting import within

_HOLD_SECONDS, _TRAP_SECONDS = 3, 30
_MACHINE = re.compile(r"/(\w+)/machine-data/runtime/checkouts/")


def files_of(origin, commit):
    """In the form in which the check reports them."""
    listed = git(origin, "ls-tree", "-r", "--format=%(path) %(objectname)", commit)
    return frozenset(tuple(line.split()) for line in listed.splitlines())


class Witness(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Report)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.passed = set()
        """The files of each tree that has passed."""
        self.snare = Snare()
        self._folder, self._holds = folder, []

    @contextmanager
    def holding(self):
        """Checks wait a while for this to end, so that approved changes pile up in the queue."""
        self._holds.append(None)
        try:
            yield
        finally:
            self._holds.pop()

    def hear(self, files, passed, machine):
        """A late machine's verdict is not kept, so main must not move on the strength of it."""
        in_time = self.snare.passes(machine)
        within(_HOLD_SECONDS, lambda: not self._holds)
        trap = self._folder / "batch-check.trap"
        # A change to the merging project is one file.
        if trap.exists() and len(files - files_of(self._folder / "origin.git", "main")) > 1:
            with suppress(FileNotFoundError):
                sprung = trap.replace(trap.with_suffix(".sprung"))
                within(_TRAP_SECONDS, lambda: not sprung.exists())
        if passed and in_time:
            self.passed.add(files)


class _Report(BaseHTTPRequestHandler):
    def do_POST(self):
        # A check can be killed at any moment.
        with suppress(ConnectionError, json.JSONDecodeError):
            report = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            files, on = frozenset(report["files"].items()), _MACHINE.search(report["mounts"])
            self.server.hear(files, report["passed"], on and on[1])
            self.send_response(204)
            self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def witnessing(folder):
    with Witness(folder) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

"""A real Temporal server on loopback. `.ci/temporal` puts its program on PATH."""

import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

from tests.support.runtime import free_port
from tests.support.waiting import eventually

PROGRAM = shutil.which("temporal")
MISSING = "Temporal is not on PATH: run the tests with .ci/temporal"


class Temporal:
    """It keeps its database in `folder`, so it can be killed and started again."""

    def __init__(self, folder):
        assert PROGRAM, MISSING
        self.folder, self.port, self.process = Path(folder), free_port(), None
        self.address = f"127.0.0.1:{self.port}"
        self.database = self.folder / "temporal.db"
        self.folder.mkdir(parents=True, exist_ok=True)
        self._env = {"HOME": str(self.folder), "TEMPORAL_VERSION_CHECK_DISABLED": "1"}

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def start(self):
        place = ["--ip", "127.0.0.1", "--port", str(self.port), "--db-filename", self.database]
        command = [PROGRAM, "server", "start-dev", "--headless", *place]
        with (self.folder / "temporal.log").open("ab") as log:
            self.process = subprocess.Popen(command, env=self._env, stdout=log, stderr=log)
        eventually(self._listens)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _listens(self):
        assert self.process.poll() is None, (self.folder / "temporal.log").read_text()
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False

"""A real `simdeong machine` process, which is told only the runtime's address and its token."""

import signal
import tempfile
from pathlib import Path

from agent_runtime.core.storage import remove_tree
from tests.support import launcher
from tests.support.waiting import eventually


class Machine:
    def __init__(self, site, name, token, *, slots=2, labels=(), url=None, env=()):
        """`url` is where it dials, if that is not the runtime itself."""
        self.name, self.process = name, None
        self.folder = Path(tempfile.mkdtemp(prefix=f"machine-{name}-"))
        self.data, self.log = self.folder / "machine-data", site.folder / f"machine-{name}.log"
        self.flags = ["--slots", str(slots), *(f"--label={label}" for label in labels)]
        self.env = {
            "PATH": site.env["PATH"],
            "HOME": str(self.folder / "home"),
            "SIMDEONG_URL": url or site.url,
            "SIMDEONG_TOKEN": token,
            **dict(env),
        }

    def launch(self):
        place = {"cwd": self.folder, "env": self.env, "log": self.log}
        self.process = launcher.start("agent_runtime", "machine", *self.flags, **place)
        return self

    def start(self):
        """Returns once it has joined the pool."""
        before = self.joins()
        self.launch()

        def joined():
            assert self.process.poll() is None, self.log.read_text()
            return self.joins() > before

        eventually(joined)
        return self

    def joins(self):
        return self.log.read_text().count('"machine ready"') if self.log.exists() else 0

    def stop(self, how=signal.SIGTERM):
        if self.process:
            self.process.send_signal(how)
            self.process.wait(60)

    def kill(self):
        self.stop(signal.SIGKILL)

    def close(self):
        self.kill()
        remove_tree(self.folder)

"""A round's Temporal server and machines, each at the end of cables that can be cut."""

import asyncio
import random
import time
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
from temporalio.client import Client

from tests.chaos import host
from tests.chaos.cable import Cable
from tests.chaos.launcher import TEMPORAL_ADDRESS
from tests.support.temporal import Temporal
from tests.support.waiting import eventually

LOST_SECONDS = 4


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...]
    local: bool
    """Whether the runtime's own host takes work too."""

    @classmethod
    def of(cls, seed):
        rng = random.Random(f"{seed} layout")
        return cls(("alpha", "beta", "gamma")[: rng.choice([2, 3])], rng.random() < 0.5)

    def __str__(self):
        return f"{len(self.names)} machines{' and local' * self.local}"


class Machine:
    def __init__(self, folder, site, temporal, hidden, sabotage):
        self.name, self.folder, self.data = folder.name, folder, folder / "machine-data"
        self.to_runtime, self.to_temporal = Cable(httpx.URL(site.url).port), Cable(temporal.port)
        self.token = site.machine_token(self.name)
        self._absences = []
        environment = {
            "PATH": site.env["PATH"],
            "HOME": str(folder / "home"),
            "SIMDEONG_URL": f"http://{self.to_runtime.address}",
            "SIMDEONG_TOKEN": self.token,
            TEMPORAL_ADDRESS: self.to_temporal.address,
        }
        self.program = host.Program("machine", folder, environment, sabotage, hidden)

    @property
    def joins(self):
        return self.program.log.read_text().count('"machine ready"')

    @contextmanager
    def absent(self):
        """A time in which the runtime has cause to lose it."""
        since = time.time()
        try:
            yield
        finally:
            self._absences.append((since, time.time() + LOST_SECONDS))

    def was_absent(self, since, until):
        return any(start <= until and since <= end for start, end in self._absences)


class Pool:
    def __init__(self, folder, layout, may_hide):
        """All of it is in `folder`, beside the runtime's."""
        self._folder, self.layout, self._may_hide = folder, layout, may_hide
        self.temporal = Temporal(folder / "temporal").start()
        self.to_temporal = Cable(self.temporal.port)
        """The runtime's."""
        self.machines = {}
        self._wiped = b""

    @property
    def settings(self):
        address, local = self.to_temporal.address, self.layout.local
        return {"temporal": address, "local": local, "lost_seconds": LOST_SECONDS}

    def start_machines(self, site, sabotage):
        """Each sees neither the runtime's folder, nor Temporal's, nor another machine's."""
        folders = [self._folder / name for name in self.layout.names]
        for folder in folders:
            folder.mkdir()
        for folder in folders:
            others = set(self._folder.iterdir()) - {folder} if self._may_hide else ()
            self.machines[folder.name] = Machine(folder, site, self.temporal, others, sabotage)

    def wait_for_machines(self):
        for machine in self.machines.values():
            eventually(lambda: machine.program.life and machine.joins)  # noqa: B023

    def open_tickets(self):
        async def listed():
            client = await Client.connect(self.temporal.address)
            found = client.list_activities("ExecutionStatus = 'Running'")
            return [f"{each.activity_id} on {each.task_queue}" async for each in found]

        return asyncio.run(listed())

    def wipe_temporal(self):
        """While it is down."""
        self._wiped = self.stored_by_temporal()
        for path in self.temporal.folder.glob("temporal.db*"):
            path.unlink()

    def stored_by_temporal(self):
        """The bytes of every database that it has had."""
        files = self.temporal.folder.glob("temporal.db*")
        return self._wiped + b"".join(path.read_bytes() for path in files)

    def close(self):
        self.to_temporal.close()
        for machine in self.machines.values():
            machine.to_runtime.close()
            machine.to_temporal.close()

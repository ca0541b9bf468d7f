"""What one runtime can coordinate, with simulated machines, and what that costs each process."""

import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks import simulated
from benchmarks.rows import Row, cpu_seconds, megabytes, without_temporal
from benchmarks.simulated import CHECK_SECONDS, SLOTS
from tests.support.runtime import Installation, installed
from tests.support.temporal import PROGRAM, Temporal
from tests.support.waiting import eventually, within

FLOWS = ((4, 2), (8, 4), (16, 8), (32, 16), (64, 32))
"""Machines, and the runs that are asked for each second. Slots never run short at that pace."""
CROWDS = (16, 32, 64, 128)
"""Machines, with a run in mid-turn in every slot."""
TURN_SECONDS, FLOW_SECONDS, WATCH_SECONDS = 5, 10, 6
_KEEPS_UP = 0.8
"""A flow has given out below this share of its pace."""
_FILL_SECONDS, _SLOW_ANSWER = 40, 1
"""A crowd has, if its turns take longer than this to begin, or the API to answer."""
_TROUBLES = {
    "machine disconnected": "links lost",
    "Temporal cannot be used": "times that Temporal did not answer",
}
"""By the words in the runtime's log."""
_PATIENCE = 600
_RUNTIME, _CHILDREN, _TEMPORAL = "runtime", "its git and scanner", "Temporal"


@dataclass
class Load:
    """What was seen during one step."""

    seconds: float = 0
    cpu: dict[str, float] = field(default_factory=dict)
    """Seconds, by process."""
    answers: list[float] = field(default_factory=list)
    """The seconds that each probe of the API took."""

    def per_core(self, work: float) -> str:
        """How much of this work each server does with one second of CPU."""
        return ", ".join(f"{name} {work / self.cpu[name]:.0f}" for name in (_RUNTIME, _TEMPORAL))


class Rig:
    def __init__(
        self, site: Installation, temporal: Temporal, simulators: subprocess.Popen
    ) -> None:
        self.site, self._simulators, self._machines = site, simulators, 0
        self._pids = {
            _RUNTIME: site.process.pid,
            _TEMPORAL: temporal.process.pid,
            "simulators": simulators.pid,
        }

    @property
    def printed(self) -> str:
        ended, text = self._simulators.poll(), (self.site.folder / "simulators.log").read_text()
        assert ended is None, text[-4000:]
        return text

    @property
    def turns(self) -> int:
        """How many have begun."""
        return len(simulated.slot_waits(self.printed))

    def grow_to(self, machines: int) -> None:
        for number in range(self._machines, machines):
            token = self.site.machine(f"machine-{number}").env["SIMDEONG_TOKEN"]
            print(token, file=self._simulators.stdin, flush=True)
        self._machines = machines
        eventually(lambda: self.printed.count("Temporal answers") >= machines, _PATIENCE)

    def fill_slots(self) -> None:
        """With turns that outlast the benchmark. It gives up after `_FILL_SECONDS`."""
        slots, deadline = self._machines * SLOTS, time.monotonic() + _FILL_SECONDS
        for _ in range(slots - self.turns):
            if time.monotonic() < deadline:
                self.site.member.start(simulated.prompt(3600))
        within(deadline - time.monotonic(), lambda: self.turns >= slots)

    @contextmanager
    def watched(self) -> Iterator[Load]:
        load, over, client = Load(), threading.Event(), self.site.lead

        def probe() -> None:
            while not over.wait(0.25):
                start = time.perf_counter()
                client.items("/v1/runs", limit=1)
                load.answers.append(time.perf_counter() - start)

        with ThreadPoolExecutor(1) as thread:
            probing, before, start = thread.submit(probe), self._cpu(), time.perf_counter()
            try:
                yield load
            finally:
                over.set()
            load.seconds = time.perf_counter() - start
            load.cpu = {name: used - before[name] for name, used in self._cpu().items()}
            probing.result()

    def memory(self) -> str:
        return ", ".join(f"{name} {megabytes(pid):.0f} MB" for name, pid in self._pids.items())

    def troubles(self) -> list[str]:
        log = self.site.log.read_text()
        counts = {name: log.count(words) for words, name in _TROUBLES.items()}
        counts["runs failed"] = len(self.site.member.items("/v1/runs", state="finished"))
        return [f"{name}: {count}" for name, count in counts.items() if count]

    def _cpu(self) -> dict[str, float]:
        runtime = psutil.Process(self._pids[_RUNTIME])
        ended = runtime.cpu_times()
        children = ended.children_user + ended.children_system
        for child in runtime.children():
            with suppress(psutil.NoSuchProcess):
                children += cpu_seconds(child.pid)
        used = {name: cpu_seconds(pid) for name, pid in self._pids.items()}
        return {_RUNTIME: used.pop(_RUNTIME), _CHILDREN: children, **used}


def measure() -> Iterator[Row]:
    if not PROGRAM:
        yield without_temporal("coordination")
        return
    with _rig() as rig:
        yield from _flows(rig)
    with _rig() as rig:
        yield from _crowds(rig)


def _flows(rig: Rig) -> Iterator[Row]:
    """Whole runs, from the request to the card, asked for at an even pace."""
    member = rig.site.member
    rig.grow_to(1)
    warm_up = member.start(simulated.prompt(0))
    eventually(lambda: rig.turns)
    member.pending(warm_up)
    for machines, pace in FLOWS:
        rig.grow_to(machines)
        runs = []
        with rig.watched() as load:
            start = time.perf_counter()
            for number in range(1, pace * FLOW_SECONDS + 1):
                time.sleep(max(0, start + number / pace - time.perf_counter()))
                runs.append(member.start(simulated.prompt(TURN_SECONDS)))
            for run in runs:
                while member.wait(run)["state"] in ("queued", "running"):
                    assert time.perf_counter() - start < _PATIENCE
        troubles = rig.troubles()
        for card in () if troubles else map(member.pending, runs):
            assert (card["details"]["verdict"], len(card["details"]["files"])) == ("pass", 1), card
        rate = len(runs) / (load.seconds - TURN_SECONDS - CHECK_SECONDS)
        waits = simulated.slot_waits(rig.printed)[-len(runs) :]
        each = (f"{name} {used / len(runs) * 1000:.0f} ms" for name, used in load.cpu.items())
        yield Row(f"{machines} machines, asked for {pace} runs a second", f"{rate:.1f} a second")
        yield Row("· request to slot; API", f"{_spread(waits)}; {_spread(load.answers)}")
        yield Row("· CPU for each run", ", ".join(each))
        yield Row("· memory", rig.memory())
        if rate < _KEEPS_UP * pace:
            troubles.append("it fell behind")
        if troubles:
            yield Row("· no more were tried", "; ".join(troubles))
            break
        yield Row("· runs a second that one core would carry", load.per_core(len(runs)))


def _crowds(rig: Rig) -> Iterator[Row]:
    """Turns that go on streaming progress, which is how a real run spends most of its time."""
    for machines in CROWDS:
        rig.grow_to(machines)
        rig.fill_slots()
        turns = rig.turns
        with rig.watched() as load:
            time.sleep(WATCH_SECONDS)
        shares = (f"{name} {used / load.seconds:.0%}" for name, used in load.cpu.items())
        yield Row(f"{machines} machines, {turns} runs in mid-turn: API", _spread(load.answers))
        yield Row("· CPU, of one core", ", ".join(shares))
        yield Row("· memory", rig.memory())
        troubles = rig.troubles()
        if turns < machines * SLOTS:
            troubles.append(f"slots were empty after {_FILL_SECONDS} s")
        if max(load.answers) > _SLOW_ANSWER:
            troubles.append(f"the API took over {_SLOW_ANSWER} s")
        if troubles:
            yield Row("· no more were tried", "; ".join(troubles))
            break
        # Only now: a process that is starved leaves work undone, and so looks cheaper.
        yield Row("· such runs that one core would carry", load.per_core(turns * load.seconds))


def _spread(seconds: list[float]) -> str:
    return f"{statistics.median(seconds) * 1000:.0f} ms (worst {max(seconds) * 1000:.0f})"


@contextmanager
def _rig() -> Iterator[Rig]:
    project = {"workers": {"wallet-api": {"checks": ["simulated"]}}}
    limits = dict.fromkeys(("requests_per_minute", "queued_runs"), 10**6)
    with tempfile.TemporaryDirectory() as folder, Temporal(Path(folder, "temporal")) as temporal:
        config = {"limits": limits, "machines": {"temporal": temporal.address, "local": False}}
        with (
            installed(folder, config=config, project=project) as site,
            Path(folder, "simulators.log").open("w") as log,
        ):
            command = [sys.executable, "-m", simulated.__name__, site.url]
            pipes = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log, "text": True}
            with subprocess.Popen(command, env=site.env, **pipes) as simulators:
                try:
                    yield Rig(site, temporal, simulators)
                finally:
                    site.kill()
                    simulators.kill()

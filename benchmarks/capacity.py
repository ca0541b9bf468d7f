"""How many runs one machine holds. Real runs mostly wait for their model, and so do these."""

import threading
import time
from collections.abc import Iterator

import psutil

from agent_runtime.demo.model import Hold, Say
from benchmarks.rows import Row
from benchmarks.team import team
from tests.support.waiting import eventually

STEP, MOST = 50, 2000
_PATIENCE = 600
_RESERVE = 0.25
"""The share of the machine's memory that is left alone."""


def measure() -> Iterator[Row]:
    release, started = threading.Event(), []
    limits = {"concurrent_runs": MOST, "requests_per_minute": 10**6}
    with team(**limits) as ours:
        site = ours.site
        site.model.on("hold", Hold(release), Say("Released."))

        def ended() -> list[dict]:
            return site.member.items("/v1/runs", state="finished", limit=1)

        memory, rates, limit = psutil.virtual_memory(), [], None
        while limit is None:
            start = time.perf_counter()
            started.extend(site.member.start("hold") for _ in range(STEP))
            eventually(lambda: len(site.model.requests) >= len(started) or ended(), _PATIENCE)
            rates.append(STEP / (time.perf_counter() - start))
            available = psutil.virtual_memory().available
            if failed := ended():
                limit = f"a run failed: {failed[0]['result']['summary']:.200}"
            elif available < _RESERVE * memory.total:
                limit = f"less than {_RESERVE:.0%} of the memory was free"
            elif len(started) >= MOST:
                limit = "no more were tried"
        each = (memory.available - available) / len(started) / 1e6
        descriptors = psutil.Process(site.process.pid).num_fds() / len(started)
        release.set()
        done = sum(site.member.result(run)["outcome"] == "succeeded" for run in started)
    yield Row("Runs in mid-turn at once", f"{len(started)}, when {limit}")
    yield Row("Each takes", f"{each:.0f} MB, and {descriptors:.1f} of the runtime's open files")
    yield Row("Starts a second, at first; at last", f"{rates[0]:.1f}; {rates[-1]:.1f}")
    yield Row("Those runs, once their model answers", f"{done} of {len(started)} succeed")

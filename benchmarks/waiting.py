"""A runtime with 10,000 runs that wait for approval, beside one with none."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack

from benchmarks.history import multiply
from benchmarks.rows import Row, Samples, at_most, cpu_seconds, megabytes
from benchmarks.scripts import change
from tests.support.runtime import installed
from tests.support.scripts import plays

WAITING, DECISIONS, IDLE_SECONDS = 10_000, 30, 15


def measure() -> Iterator[Row]:
    samples = Samples()
    with ExitStack() as stack:
        sites = {}
        for name, waiting in (("none", 0), ("many", WAITING)):
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            sites[name] = site = stack.enter_context(installed(folder))
            run = site.member.start(plays(site, "wait for me", *change()))
            approval = site.member.pending(run)
            site.stop()
            multiply(site, run, waiting)
            site.start()
            site.lead.decide(approval, "deny").raise_for_status()
            assert site.lead.ok("GET", "/v1/status")["runs"]["awaiting_approval"] == waiting

        time.sleep(2)
        pid = sites["many"].process.pid
        before = cpu_seconds(pid)
        time.sleep(IDLE_SECONDS)
        load = (cpu_seconds(pid) - before) / IDLE_SECONDS
        more = megabytes(pid) - megabytes(sites["none"].process.pid)

        for _ in range(DECISIONS):
            for name, site in sites.items():
                approval = site.member.pending(site.member.start("wait for me"))
                time.sleep(0.1)
                with samples.timed(name):
                    site.lead.decide(approval, "deny").raise_for_status()

    yield Row("10,000 runs waiting: memory", f"{more:+.1f} MB", "≤ 10 MB more", more <= 10)
    yield Row("10,000 runs waiting: CPU when idle", f"{load:.2%}", "< 1%", load < 0.01)
    work = "10,000 runs waiting: a decision / with none"
    yield at_most(work, samples.median("many"), samples.median("none"), 1.2)

"""Many conversations at once, and what each simultaneous run costs."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil

from agent_runtime.demo.model import Hold, Say, Write
from benchmarks.rows import Row
from benchmarks.team import team
from tests.support.waiting import eventually

CONVERSATIONS = 50
STEPS = (50, 100, 200)
_PATIENCE = 600
_RESERVE_BYTES = 2 * 2**30


def measure() -> Iterator[Row]:
    yield from _from_mention_to_commit()
    yield from _held_in_mid_turn()


def _from_mention_to_commit() -> Iterator[Row]:
    with team() as ours, ThreadPoolExecutor(CONVERSATIONS) as people:
        ours.site.model.on("change", Write("app.py", "FEE = 2\n"), Say("Changed."))

        def converse(number: int) -> float:
            thread = ours.mention(f"change {number}")
            card = ours.answer(thread, "Land this change?", _PATIENCE)
            click = ours.discord.click(ours.person, card, "approve")
            ours.answer(thread, "simdeong/run_", _PATIENCE)
            return click.answered_after

        start = time.perf_counter()
        slowest = max(people.map(converse, range(CONVERSATIONS)))
        seconds = time.perf_counter() - start
        landed = len(ours.site.origin.branches()) - 1
    work, all_landed = f"{CONVERSATIONS} conversations at once", landed == CONVERSATIONS
    yield Row(work, f"{landed} landed, in {seconds:.0f} s", "none fails", all_landed)
    yield Row(f"{work}: slowest click", f"{slowest * 1000:.0f} ms", "≤ 1 s", slowest <= 1)


def _held_in_mid_turn() -> Iterator[Row]:
    """Real runs mostly wait for their model. So do these, until all are counted."""
    release, started = threading.Event(), []
    with team(concurrent_runs=STEPS[-1]) as ours:
        site = ours.site
        site.model.on("hold", Hold(release), Say("Released."))
        for count in STEPS:
            if psutil.virtual_memory().available < _RESERVE_BYTES + 150e6 * (count - len(started)):
                break
            start, new = time.perf_counter(), count - len(started)
            started += [site.member.start("hold") for _ in range(new)]
            eventually(lambda count=count: len(site.model.asked("hold")) >= count, _PATIENCE)
            rate = new / (time.perf_counter() - start)
            each = _own_megabytes(site.engines()) / count
            yield Row(
                f"{count} runs in mid-turn", f"{each:.0f} MB a run; {rate:.1f} starts a second"
            )
        release.set()
        done = sum(site.member.result(run)["outcome"] == "succeeded" for run in started)
    yield Row("Those runs, once their model answers", f"{done} of {len(started)} succeed")


def _own_megabytes(processes: list[psutil.Process]) -> float:
    """Proportional set size: the engines share most of their program."""
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total / 1e6

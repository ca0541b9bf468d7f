"""Many conversations at once, each from a mention to a commit."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.rows import Row
from benchmarks.scripts import change
from benchmarks.team import team

CONVERSATIONS = 50
_PATIENCE = 600


def measure() -> Iterator[Row]:
    with team() as ours, ThreadPoolExecutor(CONVERSATIONS) as people:
        ours.site.model.on("change", *change())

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

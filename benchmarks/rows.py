"""What a benchmark reports, and how it takes samples."""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Row:
    work: str
    measured: str
    target: str = ""
    met: bool | None = None


def at_most(work: str, ours: float, baseline: float, limit: float | None) -> Row:
    """Both in seconds."""
    ratio = ours / baseline
    measured = f"{ratio:.2g}×" if ratio < 0.1 else f"{ratio:.2f}×"
    measured += f" ({ours * 1000:.1f} ms / {baseline * 1000:.1f} ms)"
    return Row(work, measured, f"≤ {limit:g}×", ratio <= limit) if limit else Row(work, measured)


def without_temporal(name: str) -> Row:
    why = f"Temporal is not on PATH. Run `.ci/temporal make bench ARGS={name}`"
    return Row(f"`{name}`", f"**Left out:** {why}")


class Samples(defaultdict[str, list[float]]):
    def __init__(self) -> None:
        super().__init__(list)

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self[name].append(time.perf_counter() - start)

    def median(self, name: str) -> float:
        return statistics.median(self[name])


def megabytes(*pids: int) -> float:
    """Resident memory, with shared pages counted in each process."""
    return sum(psutil.Process(pid).memory_info().rss for pid in pids) / 1e6


def cpu_seconds(pid: int) -> float:
    used = psutil.Process(pid).cpu_times()
    return used.user + used.system

"""Metrics are counted in the database at each scrape, so a restart loses none but the pool's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import get_args

from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from sqlalchemy import Connection

from agent_runtime.core.schema import now
from agent_runtime.deliveries import store as deliveries
from agent_runtime.machines.overview import MachineState, PoolView
from agent_runtime.runs import approvals, statistics
from agent_runtime.runs.run import UNFINISHED


@dataclass(frozen=True)
class _Scrape:
    conn: Connection
    projects: Sequence[str]
    pool: PoolView | None
    losses: int

    def collect(self) -> Iterator[Metric]:
        yield from self._unfinished()
        yield from self._finished()
        for name, text, count in (
            ("approvals_pending", "Approvals that wait for people.", approvals.count_pending),
            ("deliveries_owed", "Deliveries not yet acknowledged.", deliveries.count_owed),
            ("deliveries_stuck", "Deliveries that keep failing.", deliveries.count_stuck),
        ):
            yield self._gauge(name, text, count(self.conn))
        if self.pool:
            yield from _of_pool(self.pool, self.losses)
        yield from ProcessCollector(registry=None).collect()

    def _unfinished(self) -> Iterator[Metric]:
        rows = statistics.unfinished(self.conn, self.projects)
        found: dict[tuple[str, str], tuple[int, datetime]] = {
            (row.project, row.state): (row.count, row.oldest) for row in rows
        }
        labels, moment = ["project", "state"], now()
        counts = GaugeMetricFamily("simdeong_runs", "Runs that have not finished.", labels=labels)
        ages = GaugeMetricFamily("simdeong_oldest_run_seconds", "The oldest's age.", labels=labels)
        for key in ((project, state) for project in self.projects for state in UNFINISHED):
            count, since = found.get(key, (0, moment))
            counts.add_metric(key, count)
            ages.add_metric(key, (moment - since).total_seconds())
        yield from (counts, ages)

    def _finished(self) -> Iterator[Metric]:
        labels = ["project", "kind", "outcome"]
        counts = CounterMetricFamily("simdeong_runs_finished", "Finished runs.", labels=labels)
        seconds = CounterMetricFamily(
            "simdeong_run_seconds", "Their time from request to result.", labels=labels
        )
        for row in statistics.finished(self.conn, self.projects):
            counts.add_metric((row.project, row.kind, row.outcome), row.count)
            seconds.add_metric((row.project, row.kind, row.outcome), row.seconds)
        yield from (counts, seconds)

    def _gauge(self, name: str, text: str, counts: dict[str, int]) -> Metric:
        gauge = GaugeMetricFamily(f"simdeong_{name}", text, labels=["project"])
        for project in self.projects:
            gauge.add_metric([project], counts.get(project, 0))
        return gauge


def _of_pool(pool: PoolView, losses: int) -> Iterator[Metric]:
    for name, text, value in (
        ("temporal_up", "Whether the runtime can use Temporal.", pool.temporal.reachable),
        ("pool_slots", "Slots of the machines that are ready.", pool.slots),
        ("pool_slots_busy", "Those of them that are in use.", pool.busy),
        ("pool_waiting_jobs", "Jobs that wait for a slot.", pool.waiting),
        ("pool_capacity_runs", "How many runs may be in progress.", pool.capacity),
    ):
        yield GaugeMetricFamily(f"simdeong_{name}", text, value)
    yield CounterMetricFamily("simdeong_machine_losses", "Links that ended unannounced.", losses)
    labels = ["machine", "state"]
    states = GaugeMetricFamily("simdeong_machine_state", "1 for its present state.", labels=labels)
    slots = GaugeMetricFamily("simdeong_machine_slots", "0 while offline.", labels=["machine"])
    busy = GaugeMetricFamily("simdeong_machine_slots_busy", "Slots in use.", labels=["machine"])
    for machine in pool.machines:
        for state in get_args(MachineState):
            states.add_metric([machine.name, state], machine.state == state)
        slots.add_metric([machine.name], machine.slots)
        busy.add_metric([machine.name], machine.busy)
    yield from (states, slots, busy)


def exposition(
    conn: Connection, projects: Sequence[str], pool: PoolView | None, losses: int
) -> bytes:
    return generate_latest(_Scrape(conn, projects, pool, losses))

"""Metrics are counted in the database at each scrape, so a restart loses none."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from sqlalchemy import Connection

from agent_runtime.core.schema import now
from agent_runtime.deliveries import store as deliveries
from agent_runtime.runs import approvals, statistics
from agent_runtime.runs.run import UNFINISHED


@dataclass(frozen=True)
class _Scrape:
    conn: Connection
    projects: Sequence[str]

    def collect(self) -> Iterator[Metric]:
        yield from self._unfinished()
        yield from self._finished()
        for name, text, count in (
            ("approvals_pending", "Approvals that wait for people.", approvals.count_pending),
            ("deliveries_owed", "Deliveries not yet acknowledged.", deliveries.count_owed),
            ("deliveries_stuck", "Deliveries that keep failing.", deliveries.count_stuck),
        ):
            yield self._gauge(name, text, count(self.conn))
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


def exposition(conn: Connection, projects: Sequence[str]) -> bytes:
    return generate_latest(_Scrape(conn, projects))

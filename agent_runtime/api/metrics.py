"""Metrics are counted in the database at each scrape, so a restart loses none."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from sqlalchemy import BigInteger, ColumnElement, Connection, Table, func, select, type_coerce

from agent_runtime.core.schema import now
from agent_runtime.deliveries.store import STUCK_AFTER, deliveries
from agent_runtime.runs.run import UNFINISHED
from agent_runtime.runs.store import runs
from approval_store.tables import approvals


@dataclass(frozen=True)
class _Scrape:
    conn: Connection
    projects: Sequence[str]

    def collect(self) -> Iterator[Metric]:
        yield from self._unfinished()
        yield from self._finished()
        pending, owed = approvals.c.state == "pending", deliveries.c.due_at.is_not(None)
        stuck = deliveries.c.attempts >= STUCK_AFTER
        yield self._count(
            "approvals_pending", "Approvals that wait for people.", approvals, pending
        )
        yield self._count("deliveries_owed", "Deliveries not yet acknowledged.", deliveries, owed)
        yield self._count("deliveries_stuck", "Deliveries that keep failing.", deliveries, stuck)
        yield from ProcessCollector(registry=None).collect()

    def _unfinished(self) -> Iterator[Metric]:
        by = (runs.c.project, runs.c.state)
        query = select(*by, func.count(), func.min(runs.c.created_at)).group_by(*by)
        rows = self.conn.execute(query.where(runs.c.state.in_(UNFINISHED)))
        found = {(project, state): (count, since) for project, state, count, since in rows}
        labels, moment = ["project", "state"], now()
        counts = GaugeMetricFamily("simdeong_runs", "Runs that have not finished.", labels=labels)
        ages = GaugeMetricFamily("simdeong_oldest_run_seconds", "The oldest's age.", labels=labels)
        for key in ((project, state) for project in self.projects for state in UNFINISHED):
            count, since = found.get(key, (0, moment))
            counts.add_metric(key, count)
            ages.add_metric(key, (moment - since).total_seconds())
        yield from (counts, ages)

    def _finished(self) -> Iterator[Metric]:
        outcome = func.json_extract(runs.c.result, "$.outcome").label("outcome")
        took = type_coerce(runs.c.finished_at, BigInteger) - runs.c.created_at
        by = (runs.c.project, runs.c.kind, outcome)
        query = (
            select(*by, func.count(), func.sum(type_coerce(took, BigInteger)))
            .where(runs.c.state == "finished", runs.c.project.in_(self.projects))
            .group_by(*by)
        )
        labels = ["project", "kind", "outcome"]
        counts = CounterMetricFamily("simdeong_runs_finished", "Finished runs.", labels=labels)
        seconds = CounterMetricFamily(
            "simdeong_run_seconds", "Their time from request to result.", labels=labels
        )
        for project, kind, ending, count, microseconds in self.conn.execute(query):
            key = (project, kind, str(ending).strip('"'))  # MySQL keeps JSON's quotes.
            counts.add_metric(key, count)
            seconds.add_metric(key, float(microseconds) / 1e6)
        yield from (counts, seconds)

    def _count(self, name: str, text: str, table: Table, where: ColumnElement[bool]) -> Metric:
        query = select(table.c.project, func.count()).where(where).group_by(table.c.project)
        counts = {row[0]: row[1] for row in self.conn.execute(query)}
        gauge = GaugeMetricFamily(f"simdeong_{name}", text, labels=["project"])
        for project in self.projects:
            gauge.add_metric([project], counts.get(project, 0))
        return gauge


def exposition(conn: Connection, projects: Sequence[str]) -> bytes:
    return generate_latest(_Scrape(conn, projects))

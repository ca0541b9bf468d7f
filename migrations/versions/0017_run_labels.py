"""Each run's outcome, requester and workers, in rows that lists can filter by."""

import json
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

from migrations.parts import create_index, create_table

revision = "0017"
down_revision = "0016"

_BATCH = sa.text(
    "SELECT seq, project, kind, worker, requester, memo, result FROM runs"
    " WHERE seq > :after ORDER BY seq LIMIT 500"
)


def upgrade() -> None:
    columns: list[sa.Column[Any]] = [
        sa.Column("run_seq", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("facet", sa.String(64), primary_key=True),
        sa.Column("value", sa.String(191), primary_key=True),
        sa.Column("project", sa.String(64), nullable=False),
    ]
    labels = sa.table("run_labels", *(sa.column(each.name) for each in columns))
    create_table("run_labels", *columns)
    create_index("run_labels_by_value", "run_labels", "facet", "project", "value", "run_seq")

    conn, after = op.get_bind(), 0
    conn.execute(labels.delete())
    while runs := conn.execute(_BATCH, {"after": after}).all():
        rows = [
            {"run_seq": run.seq, "facet": facet, "value": value, "project": run.project}
            for run in runs
            for facet, value in set(_labels(run))
        ]
        conn.execute(labels.insert(), rows)
        after = runs[-1].seq


def _labels(run: sa.Row[*tuple[Any, ...]]) -> Iterator[tuple[str, str]]:
    yield "requester", json.loads(run.requester)["id"]
    if run.worker:
        yield "worker", run.worker
    if run.kind == "code":
        yield from (("worker", part["worker"]) for part in json.loads(run.memo).get("parts", ()))
    if run.result:
        result = json.loads(run.result)
        yield "outcome", result["outcome"]
        if result["outcome"] == "succeeded" and result.get("commit"):
            yield "outcome", "landed"

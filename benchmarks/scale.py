"""Lists, search and streams at 1,000,000 events, beside the same at 100,000."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from sqlalchemy import func, select

from agent_runtime.core.events import events
from benchmarks.history import multiply, remember
from benchmarks.rows import Row, Samples, at_most
from benchmarks.scripts import change
from tests.support.databases import plain_engine
from tests.support.runtime import WORKERS, Installation, installed
from tests.support.scripts import plays

SIZES, ROUNDS = (100_000, 1_000_000), 30
EVENTS_AN_ENTRY = 8
# With two projects, the caller's lists span several; and one of them has next to no history.
CONFIG = {
    "limits": {"requests_per_minute": 10**6},
    "projects": {"quiet": {"repo": "origin.git", "workers": WORKERS}},
}
REQUESTS = {
    "Lists": [
        "/v1/runs",
        "/v1/runs?cursor=5000",
        "/v1/runs?project=quiet",
        "/v1/runs?state=finished",
        "/v1/runs?state=running",
        "/v1/runs?kind=write",
        "/v1/runs?worker=kms-api",
        "/v1/runs?outcome=failed",
        "/v1/runs?outcome=landed&worker=wallet-api&requester=token:member",
        "/v1/runs?conversation_id={conversation_id}",
        "/v1/approvals",
        "/v1/approvals?project=quiet",
        "/v1/approvals?state=pending",
        "/v1/approvals?state=approved",
        "/v1/approvals?run_id={id}&state=approved",
        "/v1/conversations",
        "/v1/audit",
        "/v1/audit?project=quiet",
        "/v1/audit?run_id={id}",
        "/v1/status",
        "/v1/usage",
    ],
    "Search": [
        f"/v1/search?limit=10&q={words}"
        for words in (
            *("청약철회는", "idempot"),  # Rare.
            *("결제", "wallet"),  # Common.
            "결제 idempot",
            "없는말입니다",  # Absent.
            "staging production",  # Both common, and never together.
        )
    ],
    # After the `#` is the id to resume from.
    "Streams": [
        *("/v1/events#0", "/v1/events#{middle}", "/v1/events#{late}"),
        *("/v1/events?project=payments#{middle}", "/v1/events?run_id={id}#0"),
        "/v1/events?project=quiet#0",
    ],
}


def measure() -> Iterator[Row]:
    samples = Samples()
    with ExitStack() as stack:
        sites = {}
        for size in SIZES:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            site = stack.enter_context(installed(folder, config=CONFIG))
            sites[size] = site, _fill(site, size)
        for path in (path for paths in REQUESTS.values() for path in paths):
            for _ in range(ROUNDS):
                for size, (site, run) in sites.items():
                    with samples.timed(f"{size} {path}"):
                        _fetch(site, path.format(**run))

    for name, paths in REQUESTS.items():
        times = {path: [samples.median(f"{size} {path}") for size in SIZES] for path in paths}
        worst = max(paths, key=lambda path, times=times: times[path][1] / times[path][0])
        work = f"{name} at 1,000,000 events / at 100,000; worst of {len(paths)}: `{worst}`"
        yield at_most(work, times[worst][1], times[worst][0], 1.5)


def _fill(site: Installation, size: int) -> dict[str, Any]:
    run = site.member.start(plays(site, "the original", *change()))
    site.lead.land(run)
    site.stop()
    with plain_engine(site.database_url).connect() as conn:
        each = conn.scalar(select(func.count()).select_from(events).filter_by(run_id=run["id"]))
    multiply(site, run, size // each)
    remember(site, size // EVENTS_AN_ENTRY)
    site.start()
    # The quiet project's only event lies behind all the others.
    site.member.ok("POST", "/v1/approvals", {"project": "quiet", "title": "At last"})
    return {**run, "middle": size // 2, "late": size - 100}


def _fetch(site: Installation, path: str) -> None:
    if not path.startswith("/v1/events"):
        site.member.get(path).raise_for_status()
        return
    path, _, after = path.partition("#")
    with site.member.stream("GET", path, headers={"Last-Event-ID": after}) as stream:
        next(line for line in stream.iter_lines() if line.startswith("data:"))

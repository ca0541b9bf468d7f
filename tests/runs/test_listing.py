"""Lists of runs by their labels, on both databases."""

import itertools
import random

from sqlalchemy import select

from agent_runtime.core import migrate, projects
from agent_runtime.core.pages import Window
from agent_runtime.runs import listing
from agent_runtime.runs import store as runs
from agent_runtime.runs.labels import run_labels
from agent_runtime.runs.listing import RunFilter
from approval_store import Person
from tests.support.run_rows import ADA, MINA, add_run, joint


def add_many(conn):
    """Each run with what is true of it, newest first."""
    chance, made = random.Random(18), []
    for _ in range(60):
        workers = chance.sample(["wallet-api", "kms-api", "docs"], chance.choice([1, 1, 2]))
        ending = chance.choice([None, "landed", "succeeded", "denied", "failed"])
        fields = {
            "project": chance.choice(["payments", "payments", "payroll", "other"]),
            "requester": chance.choice([ADA, MINA]),
            "kind": chance.choice(["code"] * 5 + ["handoff"]),
            "worker": workers[0],
            # A run can fail after its push, which is no landing.
            "commit": "c0ffee" if ending in ("landed", "failed") else None,
            **({"memo": joint(*workers)} if workers[1:] else {}),
        }
        run = add_run(conn, "x", "succeeded" if ending == "landed" else ending, **fields)
        outcomes = {"landed", "succeeded"} if ending == "landed" else {ending}
        made.insert(0, (run, outcomes, workers))
    return made


def all_pages(conn, wanted, projects=("payments", "payroll")):
    found, cursor = [], None
    while True:
        page = listing.listed(conn, Window(cursor, 4), list(projects), wanted)
        found += [run.id for run in page.items]
        if not page.next_cursor:
            return found
        cursor = int(page.next_cursor)


async def test_filters_combine_and_survive_paging(db):
    made = await db.transact(add_many)
    ours = [each for each in made if each[0].kind == "code" and each[0].project != "other"]

    for state, outcome, worker, requester in itertools.product(
        (None, "finished", "awaiting_approval"),
        (None, "landed", "succeeded", "failed"),
        (None, "kms-api", "kms%"),
        (None, MINA.id),
    ):
        wanted = RunFilter(state=state, outcome=outcome, worker=worker, requester=requester)
        expected = [
            run.id
            for run, outcomes, workers in ours
            if state in (None, run.state) and requester in (None, run.requester.id)
            if outcome in (None, *outcomes) and worker in (None, *workers)
        ]
        assert await db.read(all_pages, wanted) == expected, wanted
        assert [run.id for run, *_ in ours if wanted.admits(run)] == expected
        assert await db.read(listing.among, [run.id for run, *_ in ours], wanted) == set(expected)

    hand_offs = await db.read(all_pages, RunFilter(kind="handoff", requester=ADA.id))
    assert hand_offs
    assert {run.kind for run in await db.read(runs.with_ids, hand_offs)} == {"handoff"}


async def test_labels_follow_a_run_and_its_project(db):
    run = await db.transact(add_run, "which worker?", worker=None)
    await db.transact(add_run, "new name", requester=Person(id=ADA.id, name="Ada L."), worker=None)
    run = await db.transact(runs.update, run, worker="docs")
    assert await db.read(listing.workers, "payments") == ["docs"]

    await db.transact(runs.update, run, worker="kms-api", memo=joint("kms-api", "wallet-api"))
    await db.transact(projects.rename, "payments", "pay")

    assert await db.read(listing.workers, "pay") == ["wallet-api", "kms-api"]
    assert await db.read(all_pages, RunFilter(worker="wallet-api"), ["pay"]) == [run.id]
    assert [each.name for each in await db.read(listing.requesters, "pay")] == ["Ada L."]


async def test_the_migration_labels_earlier_runs_as_the_store_does(db):
    def stored(conn):
        return set(conn.execute(select(run_labels)))

    def go_back(conn):
        conn.execute(run_labels.delete().filter_by(facet="worker"))  # As if it was cut short.
        conn.exec_driver_sql("UPDATE alembic_version SET version_num='0016'")

    await db.transact(add_many)
    written = await db.read(stored)
    await db.transact(go_back)
    await db.connected(migrate.upgrade)

    assert await db.read(stored) == written

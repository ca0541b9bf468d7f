"""Search at 1,000,000 events' worth of history, beside the same at 100,000."""

import asyncio
import itertools
import random
import tempfile
from collections.abc import Iterator

from sqlalchemy import Connection

from agent_runtime.core import migrate
from agent_runtime.core.database import Database
from agent_runtime.core.pages import Window
from agent_runtime.core.schema import now
from agent_runtime.memory import index, store
from agent_runtime.memory.search import search
from agent_runtime.memory.store import BLOCK, Entry
from benchmarks.rows import Row, Samples, at_most
from benchmarks.scale import SIZES

EVENTS_AN_ENTRY = 8
QUERIES = {
    "rare, Korean": "청약철회는",
    "rare, English": "idempot",
    "common, Korean": "결제",
    "common, English": "wallet",
    "rare and common": "결제 idempot",
    "absent": "없는말입니다",
    "two common words that never meet": "staging production",
}


def measure() -> Iterator[Row]:
    median = asyncio.run(_sample()).median
    times = {name: [median(f"{size} {name}") for size in SIZES] for name in QUERIES}
    worst = max(QUERIES, key=lambda name: times[name][1] / times[name][0])
    work = f"Search at 1,000,000 events / at 100,000; worst of {len(QUERIES)}: {worst}"
    yield at_most(work, times[worst][1], times[worst][0], 1.5)


async def _sample() -> Samples:
    samples = Samples()
    with tempfile.TemporaryDirectory() as folder:
        databases = {size: Database(f"sqlite:///{folder}/{size}.db") for size in SIZES}
        for size, db in databases.items():
            await db.connected(migrate.upgrade)
            # Half a block stays unindexed, as it does on average.
            wanted = size // EVENTS_AN_ENTRY // BLOCK * BLOCK + BLOCK // 2
            await db.transact(_load, list(itertools.islice(_history(), wanted)))
        for (name, query), _, size in itertools.product(QUERIES.items(), range(50), SIZES):
            with samples.timed(f"{size} {name}"):
                await databases[size].read(search, ["payments"], query, Window(limit=10))
        for db in databases.values():
            await db.close()
    return samples


def _history() -> Iterator[Entry]:
    """Thirty words an entry, from 4,000 Korean and English ones whose use follows Zipf's law."""
    chance = random.Random(1)
    syllables = [chr(0xAC00 + 28 * each) for each in range(399)]
    vocabulary = ["결제를", "wallet"]
    for _ in range(1999):
        vocabulary.append("".join(chance.choices(syllables, k=chance.randint(2, 4))))
        vocabulary.append("".join(chance.choices("acdehilnorstu", k=chance.randint(3, 8))))
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))
    for seq in itertools.count(1):
        words = chance.choices(vocabulary, cum_weights=weights, k=29)
        words.append("staging" if seq % 2 else "production")
        if seq in (10, 2000, 9000):
            words += ["청약철회를", "idempotency"]
        about = {"kind": "run", "project": "payments", "title": "", "at": now()}
        yield Entry(seq=seq, id=f"run_{seq}", text=" ".join(words), **about)


def _load(conn: Connection, new: list[Entry]) -> None:
    """The runtime's own postings, written in bulk."""
    conn.execute(store.entries.insert(), [dict(entry) for entry in new])
    for block in range(index.indexed(conn) // BLOCK, (new[-1].seq or 0) // BLOCK):
        members = store.entries.select().where(
            store.entries.c.seq.between(block * BLOCK, (block + 1) * BLOCK - 1)
        )
        rows = index.postings_of(map(Entry.model_validate, conn.execute(members).all()))
        conn.execute(index.postings.insert(), rows)
        conn.execute(index.blocks.insert(), {"id": block})

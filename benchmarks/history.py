"""Fills a stopped installation's SQLite database with a long history."""

import itertools
import random
from collections.abc import Iterator
from typing import Any

from sqlalchemy import select

from agent_runtime.conversations.store import conversations
from agent_runtime.core.events import events
from agent_runtime.core.schema import now
from agent_runtime.features.search import index
from agent_runtime.features.search.store import BLOCK, Entry, entries
from agent_runtime.runs.labels import run_labels
from agent_runtime.runs.store import runs
from approval_store.tables import approvals, audit
from tests.support.databases import plain_engine
from tests.support.runtime import Installation

_IDS = ("id", "run_id", "conversation_id", "subject")


def multiply(site: Installation, run: dict[str, Any], copies: int) -> None:
    """Copies the rows of one real run. Each copy's ids end in its number."""
    originals = [(conversations, "id", run["conversation_id"]), (runs, "id", run["id"])]
    originals += [(table, "run_id", run["id"]) for table in (events, approvals, audit)]
    with plain_engine(site.database_url).begin() as conn:
        conn.exec_driver_sql("PRAGMA cache_size = -500000")
        for table, column, value in originals:
            names = [each.name for each in table.columns if not each.primary_key]
            copied = [f"{name} || '-' || n" if name in _IDS else name for name in names]
            conn.exec_driver_sql(
                "WITH RECURSIVE copy(n) AS (SELECT 1 WHERE :copies > 0"
                " UNION ALL SELECT n + 1 FROM copy WHERE n < :copies)"
                f" INSERT INTO {table.name} ({', '.join(names)}) SELECT {', '.join(copied)}"
                f" FROM copy CROSS JOIN {table.name} WHERE {column} = :value",
                {"copies": copies, "value": value},
            )
        original = select(runs.c.seq).filter_by(id=run["id"]).scalar_subquery()
        labelled = (
            select(runs.c.seq, run_labels.c.facet, run_labels.c.value, run_labels.c.project)
            .join_from(run_labels, runs, runs.c.id.startswith(f"{run['id']}-"))
            .where(run_labels.c.run_seq == original)
        )
        conn.execute(run_labels.insert().from_select(run_labels.columns.keys(), labelled))


def remember(site: Installation, count: int) -> None:
    """About this many search entries, with the runtime's own postings, written in bulk."""
    blocks = count // BLOCK
    # Half a block stays unindexed, as it does on average.
    new = itertools.islice(_entries(), blocks * BLOCK + BLOCK // 2)
    with plain_engine(site.database_url).begin() as conn:
        conn.exec_driver_sql("PRAGMA cache_size = -500000")
        conn.execute(entries.delete())
        conn.execute(entries.insert(), [dict(entry) for entry in new])
        for block in range(blocks):
            members = entries.c.seq.between(block * BLOCK, (block + 1) * BLOCK - 1)
            rows = conn.execute(select(entries).where(members)).all()
            postings = index.postings_of(map(Entry.model_validate, rows))
            conn.execute(index.postings.insert(), postings)
            conn.execute(index.blocks.insert(), {"id": block})


def _entries() -> Iterator[Entry]:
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

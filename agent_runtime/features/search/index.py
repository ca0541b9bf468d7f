"""An inverted index in a plain table, so that SQLite and MySQL share one code path.

Their own full-text indexes differ, and neither finds a two-syllable word inside a Korean phrase
by default. Here a posting says which entries of one block hold one term of one project. Its id is
the term's hash followed by the block's number, so a term's postings lie together, in time order,
and a search reads only as far back as it needs to fill its page.

Postings are written in the background, once a block is full. Newer entries are read directly.
"""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from hashlib import blake2b
from typing import Any

from sqlalchemy import BigInteger, Column, Connection, Select, bindparam, func, select

from agent_runtime.core.database import Database
from agent_runtime.core.schema import Serial, table
from agent_runtime.features.search import tokenizer
from agent_runtime.features.search.store import BLOCK, BLOCK_FULL, Entry, entries

# 40 bits of hash and 23 of block. A clash of hashes only makes a candidate that fails its check.
_BLOCKS = 2**23
_ROWS_A_WRITE = 1000
_BLOCKS_A_READ = 32
_MOST_TERMS = 8

postings = table(
    "memory_postings",
    Column("id", Serial, primary_key=True, autoincrement=False),
    Column("bits", BigInteger, nullable=False),
)
# A row for each block whose postings are all written.
blocks = table("memory_blocks", Column("id", Serial, primary_key=True, autoincrement=False))

# A block that a crash cut short is written again.
_WRITE = (
    postings.insert()
    .prefix_with("OR IGNORE", dialect="sqlite")
    .prefix_with("IGNORE", dialect="mysql")
)
_INDEXED = select(func.coalesce(func.max(blocks.c.id) + 1, 0))
_NEWEST = select(func.coalesce(func.max(entries.c.seq), 0))
_IDS = (
    select(postings.c.id)
    .where(postings.c.id >= bindparam("start"), postings.c.id < bindparam("end"))
    .order_by(postings.c.id.desc())
)
_FAR_BACK = _IDS.offset(_BLOCKS_A_READ).limit(1)


async def keep_up_to_date(db: Database) -> None:
    with db.signals.listen(BLOCK_FULL) as listener:
        while True:
            await catch_up(db)
            await listener.notified()


async def catch_up(db: Database) -> None:
    """Writes in small transactions, so that no run waits long for the database."""
    while (full := await db.read(_next_full_block)) is not None:
        block, members = full
        rows = await asyncio.to_thread(postings_of, members)
        for at in range(0, len(rows), _ROWS_A_WRITE):
            await db.transact(_write, rows[at : at + _ROWS_A_WRITE])
        await db.transact(_close, block)


def clear(conn: Connection) -> None:
    """Until `catch_up` has written it again, searches read the entries directly."""
    conn.execute(blocks.delete())
    conn.execute(postings.delete())


def postings_of(members: Iterable[Entry]) -> list[dict[str, int]]:
    by_term: dict[tuple[str, str, int], int] = defaultdict(int)
    for entry in members:
        block, bit = divmod(entry.seq or 0, BLOCK)
        for term in tokenizer.terms(entry.text):
            by_term[entry.project, term, block] |= 1 << bit
    by_id: dict[int, int] = defaultdict(int)
    for (project, term, block), bits in by_term.items():
        by_id[_start(project, term) + block] |= bits
    return [{"id": each, "bits": by_id[each]} for each in sorted(by_id)]


def indexed(conn: Connection) -> int:
    """Entries with a `seq` below this are in the index."""
    return int(conn.execute(_INDEXED).scalar_one()) * BLOCK


def candidates(
    conn: Connection, project: str, terms: Collection[str], before: int
) -> Iterator[int]:
    """The `seq` of each indexed entry that may hold all the terms, newest first."""
    end = (before - 1) // BLOCK + 1
    starts = [_start(project, term) for term in sorted(terms)]
    if len(starts) > 1:
        starts.sort(key=lambda start: _commonness(conn, start, end))
    rarest, *others = starts[:_MOST_TERMS]
    offsets = {f"offset{number}": start - rarest for number, start in enumerate(others)}
    while True:
        span = {"start": rarest, "end": rarest + end}
        rows = conn.execute(_intersection(len(others)), span | offsets).all()
        for posting, bits in rows:
            end = posting - rarest
            members = (end * BLOCK + bit for bit in reversed(range(BLOCK)) if bits >> bit & 1)
            yield from (seq for seq in members if seq < before)
        if len(rows) < _BLOCKS_A_READ:
            return


def _start(project: str, term: str) -> int:
    name = f"{project} {term}".encode(errors="surrogatepass")
    return int.from_bytes(blake2b(name, digest_size=5).digest()) * _BLOCKS


def _commonness(conn: Connection, start: int, end: int) -> int:
    """Estimates how common a term is: the further back one read of it reaches, the rarer."""
    reached = conn.scalar(_FAR_BACK, {"start": start, "end": start + end})
    return -1 if reached is None else int(reached - start)


@cache
def _intersection(others: int) -> Select[Any, Any]:
    """Walks one term's postings, and looks up the other terms' in the same blocks."""
    bits: Any = postings.c.bits
    for number in range(others):
        other = postings.alias()
        same_block = other.c.id == postings.c.id + bindparam(f"offset{number}")
        bits = bits.bitwise_and(select(other.c.bits).where(same_block).scalar_subquery())
    return _IDS.add_columns(bits).where(bits != 0).limit(_BLOCKS_A_READ)


def _next_full_block(conn: Connection) -> tuple[int, list[Entry]] | None:
    start = indexed(conn)
    if conn.execute(_NEWEST).scalar_one() < start + BLOCK:
        return None
    rows = conn.execute(select(entries).where(entries.c.seq.between(start, start + BLOCK - 1)))
    return start // BLOCK, [Entry.model_validate(row) for row in rows]


def _write(conn: Connection, rows: list[dict[str, int]]) -> None:
    conn.execute(_WRITE, rows)


def _close(conn: Connection, block: int) -> None:
    conn.execute(blocks.insert(), {"id": block})

import asyncio

import pytest

from agent_runtime.core import events
from agent_runtime.core.database import Database
from agent_runtime.core.signals import notify


class Noted(events.DomainEvent):
    def __init__(self, type):
        self.type = type

    def entry(self):
        return events.LogEntry("p")


def note(conn, type, fail=False):
    events.append(conn, Noted(type))
    if fail:
        raise ValueError(type)


async def logged(db):
    found, _ = await db.read(events.after, 0, ["p"], {})
    return [event.type for event in found]


async def test_a_failed_write_spoils_none_that_share_its_commit(db):
    writes = [db.transact(note, name, fail=name == "b") for name in "abc"]
    outcomes = await asyncio.gather(*writes, return_exceptions=True)

    assert [type(outcome) for outcome in outcomes] == [type(None), ValueError, type(None)]
    with pytest.raises(ValueError, match="alone"):
        await db.transact(note, "alone", fail=True)
    assert await logged(db) == ["a", "c"]


async def test_an_event_and_its_reactions_commit_together(db):
    db.reactions.append(lambda conn, event: 1 / 0)

    with pytest.raises(ZeroDivisionError):
        await db.transact(note, "lost")
    assert await logged(db) == []


async def test_a_waiter_is_woken_by_the_commit(db):
    waiter = asyncio.create_task(db.until(events.TOPIC, lambda conn: events.latest(conn) or None))
    assert await db.until(events.TOPIC, lambda conn: None, 0) is None

    await db.transact(note, "wake up")
    assert await waiter == 1


async def test_a_cursor_skips_nothing_while_several_processes_write(db, database_url):
    writers = [Database(database_url) for _ in range(3)]

    async def write(writer):
        for _ in range(40):
            await writer.transact(note, "busy")
        await writer.close()

    writing, seen, cursor = asyncio.gather(*map(write, writers)), [], 0
    while True:
        finished = writing.done()
        found, cursor = await db.read(events.after, cursor, ["p"], {})
        seen += [event.id for event in found]
        if finished:
            break
    assert len(seen) == len(set(seen)) == 120


async def test_a_read_that_is_cancelled_at_any_moment_stops_its_caller(database_url):
    """Or a stop or a reload would wait for ever. Each read here must connect first."""
    for turns in range(40):
        db = Database(database_url)
        reading = asyncio.create_task(db.read(lambda conn: conn.exec_driver_sql("SELECT 1").all()))
        for _ in range(turns):
            await asyncio.sleep(0)
        in_time = reading.cancel()
        await asyncio.wait([reading])
        await db.close()

        assert reading.cancelled() == in_time, turns


async def test_a_hook_runs_if_a_later_hook_notifies_its_topic(db):
    with (
        db.before_commit("deliveries", lambda conn: "leased") as earlier,
        db.before_commit("queue", lambda conn: notify(conn, "deliveries", "queue")) as later,
    ):
        await db.transact(notify, "queue")

    assert await earlier.next() == "leased"
    assert later.outcomes.qsize() == 1

import pytest

from agent_runtime.core.events import events
from agent_runtime.core.pages import scan
from tests.conftest import BACKENDS


@pytest.mark.parametrize("database_url", BACKENDS[1:], indirect=True)
async def test_mysql_reads_a_page_from_its_cursor_however_deep_that_is(db):
    def rows_read(conn):
        counters = conn.exec_driver_sql("SHOW SESSION STATUS LIKE 'Handler_read%%'")
        return sum(int(count) for _, count in counters)

    def fill(conn):
        rows = ", ".join(
            f"({n}, 0, 't', '{'p' if n % 10 else 'q'}', '1')" for n in range(1, 30_001)
        )
        conn.exec_driver_sql(f"INSERT INTO events (id, at, type, project, data) VALUES {rows}")
        conn.exec_driver_sql("ANALYZE TABLE events")

    def page(conn):
        before = rows_read(conn)
        rows = scan(conn, events, {"project": "p"}, [events.c.id < 20_000], 3, newest_first=True)
        return [row.id for row in rows], rows_read(conn) - before

    await db.transact(fill)
    ids, read = await db.read(page)

    assert ids == [19_999, 19_998, 19_997]
    assert read < 50

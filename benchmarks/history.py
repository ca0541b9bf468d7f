"""Fills a stopped installation's SQLite database with copies of the rows of one real run."""

from typing import Any

from agent_runtime.conversations.store import conversations
from agent_runtime.core.events import events
from agent_runtime.runs.store import runs
from approval_store.tables import approvals, audit
from tests.support.databases import plain_engine
from tests.support.runtime import Installation

_IDS = ("id", "run_id", "conversation_id", "subject")


def multiply(site: Installation, run: dict[str, Any], copies: int) -> None:
    """Each copy's ids end in its number."""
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

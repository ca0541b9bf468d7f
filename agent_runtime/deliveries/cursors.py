"""The last message seen in each Discord channel, so that the bot can catch up after a gap."""

from collections.abc import Collection

from sqlalchemy import Column, Connection, bindparam, select

from agent_runtime.core.schema import Id, table

cursors = table(
    "discord_cursors",
    Column("place_id", Id, primary_key=True),
    Column("message_id", Id, nullable=False),
)

_AT = cursors.c.place_id == bindparam("place")
_SEEN, _MOVE = select(cursors.c.message_id).where(_AT), cursors.update().where(_AT)


def advance(conn: Connection, place_id: str, message_id: str) -> None:
    seen = conn.scalar(_SEEN, {"place": place_id})
    if seen is None:
        conn.execute(cursors.insert(), {"place_id": place_id, "message_id": message_id})
    elif int(message_id) > int(seen):
        conn.execute(_MOVE, {"place": place_id, "message_id": message_id})


def of(conn: Connection, place_ids: Collection[str]) -> dict[str, str]:
    rows = conn.execute(select(cursors).where(cursors.c.place_id.in_(place_ids)))
    return {row.place_id: row.message_id for row in rows}

"""The machines that people have drained. All else about the pool is known only while it runs."""

from sqlalchemy import Column, Connection, select

from agent_runtime.core.schema import Word, table

drained_machines = table("drained_machines", Column("name", Word, primary_key=True))


def drained(conn: Connection) -> set[str]:
    return set(conn.scalars(select(drained_machines.c.name)))


def set_drained(conn: Connection, name: str, is_drained: bool) -> None:
    conn.execute(drained_machines.delete().filter_by(name=name))
    if is_drained:
        conn.execute(drained_machines.insert(), {"name": name})

"""The machines that people have drained. All else about the pool is known only while it runs."""

from sqlalchemy import Column, Connection, select

import approval_store
from agent_runtime.core.schema import Word, now, table
from approval_store import AuditEntry, Person

drained_machines = table("drained_machines", Column("name", Word, primary_key=True))


def drained(conn: Connection) -> set[str]:
    return set(conn.scalars(select(drained_machines.c.name)))


def set_drained(conn: Connection, name: str, is_drained: bool, by: Person | None = None) -> None:
    was_drained = bool(conn.execute(drained_machines.delete().filter_by(name=name)).rowcount)
    if is_drained:
        conn.execute(drained_machines.insert(), {"name": name})
    if is_drained != was_drained:
        action = "machine.drained" if is_drained else "machine.undrained"
        entry = AuditEntry(at=now(), subject=f"machine:{name}", action=action, actor=by)
        approval_store.record(conn, entry)

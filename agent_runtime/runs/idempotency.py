"""Idempotency keys: a request that arrives again gets the first answer."""

import hashlib
from collections.abc import Callable, Iterable
from typing import TypeVar

from sqlalchemy import Column, Connection, bindparam, select

from agent_runtime.core.errors import Conflict
from agent_runtime.core.schema import Id, Word, table
from agent_runtime.core.sentences import say

Caller = TypeVar("Caller", bound=str)

idempotency_keys = table(
    "idempotency_keys",
    Column("id", Word, primary_key=True),
    Column("fingerprint", Word, nullable=False),
    Column("subject", Id, nullable=False),
)

_INSERT = idempotency_keys.insert()
_BY_ID = select(idempotency_keys).where(idempotency_keys.c.id == bindparam("id"))


def once(conn: Connection, caller: str, key: str | None, body: str, make: Callable[[], str]) -> str:
    """Calls `make` only the first time that this caller sends this key. Returns the id it made."""
    if key is None:
        return make()
    row = {"id": _id(caller, key), "fingerprint": _hash(body)}
    if (first := conn.execute(_BY_ID, row).first()) is None:
        conn.execute(_INSERT, {**row, "subject": (subject := make())})
        return subject
    if first.fingerprint != row["fingerprint"]:
        raise Conflict(say("refusal.key_reused"), code="key_reused")
    return str(first.subject)


def made_for(conn: Connection, caller: str, key: str) -> str | None:
    """The id that `once` made for this key, if it was ever sent."""
    first = conn.execute(_BY_ID, {"id": _id(caller, key)}).first()
    return str(first.subject) if first else None


def made_for_each(
    conn: Connection, keys: Iterable[tuple[Caller, str]]
) -> dict[tuple[Caller, str], str]:
    """`made_for` in one query, for pairs of a caller and a key. Those never sent are left out."""
    by_id = {_id(*each): each for each in keys}
    rows = conn.execute(select(idempotency_keys).where(idempotency_keys.c.id.in_(by_id)))
    return {by_id[row.id]: row.subject for row in rows}


def _id(caller: str, key: str) -> str:
    return _hash(f"{caller}\n{key}")


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()

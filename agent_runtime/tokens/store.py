"""Only a token's hash is stored. Tokens are random, so a plain SHA-256 is enough."""

import hashlib
import secrets
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Boolean, Column, Connection, bindparam, or_, select

import approval_store
from agent_runtime.core import events
from agent_runtime.core.config import Config
from agent_runtime.core.errors import Invalid, NotFound, Unauthenticated
from agent_runtime.core.pages import Page, Window, each, page
from agent_runtime.core.schema import Id, Instant, Json, Record, Serial, Word, new_id, now, table
from agent_runtime.core.signals import notify
from agent_runtime.policy.roles import Actor
from approval_store import AuditEntry, Person

tokens = table(
    "tokens",
    Column("seq", Serial, primary_key=True),
    Column("id", Id, nullable=False, unique=True),
    Column("name", Word, nullable=False),
    Column("hash", Word, nullable=False, unique=True),
    Column("roles", Json, nullable=False),
    Column("bot", Boolean, nullable=False),
    Column("created_at", Instant, nullable=False),
    Column("expires_at", Instant),
    Column("revoked_at", Instant),
)

_BY_HASH = select(tokens).where(tokens.c.hash == bindparam("hash"))


class Token(Record):
    id: str
    name: str
    """Who it acts as. Tokens of one name are one person, so a token can be replaced."""
    roles: tuple[str, ...]
    bot: bool
    created_at: datetime
    expires_at: datetime | None = None
    revoked_at: datetime | None = None


class IssuedToken(Token):
    secret: str


def issue(
    conn: Connection,
    config: Config,
    name: str,
    roles: Sequence[str],
    *,
    expires_at: datetime | None = None,
    bot: bool = False,
    by: Person | None = None,
) -> IssuedToken:
    if not (0 < len(name) <= 64 and name.isprintable() and name == name.strip()):
        raise Invalid("A token's name has 1 to 64 printable characters.")
    if unknown := [role for role in roles if role not in config.roles]:
        known = ", ".join(config.roles) or "none"
        raise Invalid(f"There is no role {unknown[0]!r}. The config defines: {known}.")
    if not roles and not bot:
        raise Invalid("A token needs at least one role.")
    token = Token(
        id=new_id("tok"),
        name=name,
        roles=tuple(roles),
        bot=bot,
        created_at=now(),
        expires_at=expires_at,
    )
    secret = f"sd_{secrets.token_urlsafe(32)}"
    conn.execute(tokens.insert(), {**token.model_dump(), "hash": _hash(secret)})
    _audit(conn, token, "token.issued", by)
    return IssuedToken(**token.model_dump(), secret=secret)


def authenticate(conn: Connection, secret: str) -> Token:
    row = conn.execute(_BY_HASH, {"hash": _hash(secret)}).first()
    if row is None:
        raise Unauthenticated("This token is not known. Make one with `simdeong token create`.")
    if row.revoked_at:
        raise Unauthenticated("This token has been revoked.")
    if row.expires_at and row.expires_at <= now():
        raise Unauthenticated("This token has expired.")
    return Token.model_validate(row)


def revoke(conn: Connection, id_or_name: str, by: Person | None = None) -> list[Token]:
    named = or_(tokens.c.id == id_or_name, tokens.c.name == id_or_name)
    live = conn.execute(select(tokens).where(named, tokens.c.revoked_at.is_(None))).all()
    if not live:
        raise NotFound(f"No token in use has the id or name {id_or_name!r}.")
    change = {"revoked_at": now()}
    conn.execute(tokens.update().where(named, tokens.c.revoked_at.is_(None)), change)
    revoked = [Token.model_validate(row._asdict() | change) for row in live]
    for token in revoked:
        _audit(conn, token, "token.revoked", by)
    notify(conn, events.TOPIC)  # So that its open streams end now.
    return revoked


def holder(conn: Connection, person: Person) -> Actor | None:
    """The person with the roles of all valid tokens of their name, or None if there is none."""
    unexpired = or_(tokens.c.expires_at.is_(None), tokens.c.expires_at > now())
    named = {"name": person.id.removeprefix("token:"), "bot": False, "revoked_at": None}
    live = conn.scalars(select(tokens.c.roles).where(unexpired).filter_by(**named)).all()
    return Actor(**dict(person), roles=tuple(sorted(set().union(*live)))) if live else None


def listed(conn: Connection, window: Window) -> Page[Token]:
    return page(conn, tokens, window, each(Token))


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def _audit(conn: Connection, token: Token, action: str, by: Person | None) -> None:
    details = {"name": token.name, "roles": token.roles}
    entry = AuditEntry(at=now(), subject=token.id, action=action, actor=by, details=details)
    approval_store.record(conn, entry)

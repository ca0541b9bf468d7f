"""Only a token's hash is stored. Tokens are random, so a plain SHA-256 is enough."""

import hashlib
import re
import secrets
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Boolean, Column, ColumnElement, Connection, bindparam, false, or_, select

import approval_store
from agent_runtime.core import events
from agent_runtime.core.config import Config
from agent_runtime.core.config.machines import LOCAL
from agent_runtime.core.errors import Conflict, Invalid, NotFound, Unauthenticated
from agent_runtime.core.pages import Page, Window, each, page
from agent_runtime.core.schema import Id, Instant, Json, Record, Serial, Word, new_id, now, table
from agent_runtime.core.sentences import say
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
    Column("discord_user", Word),
    Column("machine", Boolean, nullable=False, server_default=false()),
)

_BY_HASH = select(tokens).where(tokens.c.hash == bindparam("hash"))
_OF_PEOPLE = {"bot": False, "machine": False}
_ONLY_A_MACHINE = "A machine's token has no roles, and is neither a bot's nor a person's."
_BOT_IS_NOBODY = "A bot's token speaks for many Discord users, so it cannot be tied to one."


class Token(Record):
    id: str
    name: str
    """Who it acts as. Tokens of one name are one person, so a token can be replaced."""
    roles: tuple[str, ...]
    bot: bool
    created_at: datetime
    expires_at: datetime | None = None
    revoked_at: datetime | None = None
    discord_user: str | None = None
    """The id of the Discord user who is the same person. It gives no roles."""
    machine: bool = False
    """It only lets the machine of that name take work."""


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
    machine: bool = False,
    discord_user: str | None = None,
    by: Person | None = None,
) -> IssuedToken:
    if not (0 < len(name) <= 64 and name.isprintable() and name == name.strip()):
        raise Invalid("A token's name has 1 to 64 printable characters.")
    if unknown := [role for role in roles if role not in config.roles]:
        known = ", ".join(config.roles) or "none"
        raise Invalid(f"There is no role {unknown[0]!r}. The config defines: {known}.")
    if machine:
        _check_machine(name, alone=not (roles or bot or discord_user))
    elif not roles and not bot:
        raise Invalid("A token needs at least one role.")
    if discord_user is not None:
        if bot:
            raise Invalid(_BOT_IS_NOBODY)
        _tie_name(conn, name, discord_user, by)
    token = Token(
        id=new_id("tok"),
        name=name,
        roles=tuple(roles),
        bot=bot,
        machine=machine,
        created_at=now(),
        expires_at=expires_at,
        discord_user=None if bot or machine else discord_user or _tied_to(conn, name),
    )
    secret = f"sd_{secrets.token_urlsafe(32)}"
    conn.execute(tokens.insert(), {**token.model_dump(), "hash": _hash(secret)})
    _audit(conn, token, "token.issued", by)
    return IssuedToken(**token.model_dump(), secret=secret)


def authenticate(conn: Connection, secret: str) -> Token:
    row = conn.execute(_BY_HASH, {"hash": _hash(secret)}).first()
    if row is None:
        raise Unauthenticated(say("refusal.token.unknown"))
    if row.revoked_at:
        raise Unauthenticated(say("refusal.token.revoked"))
    if row.expires_at and row.expires_at <= now():
        raise Unauthenticated(say("refusal.token.expired"))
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


def tie(conn: Connection, id_or_name: str, discord_user: str, by: Person | None = None) -> str:
    """Ties a token's name to a Discord user for good, and returns the name."""
    named = or_(tokens.c.id == id_or_name, tokens.c.name == id_or_name)
    token = conn.execute(
        select(tokens).where(named).order_by(tokens.c.bot, tokens.c.machine)
    ).first()
    if token is None:
        raise NotFound(f"No token has the id or name {id_or_name!r}. See `simdeong token list`.")
    if token.bot:
        raise Invalid(_BOT_IS_NOBODY)
    if token.machine:
        raise Invalid(_ONLY_A_MACHINE)
    _tie_name(conn, token.name, discord_user, by)
    return str(token.name)


def person_behind(conn: Connection, person_id: str) -> str:
    """The id under which a person counts once: `discord:<id>` for a tied token, else their own."""
    kind, _, name = person_id.partition(":")
    user = _tied_to(conn, name) if kind == "token" else None
    return f"discord:{user}" if user else person_id


def holder(conn: Connection, person: Person) -> Actor | None:
    """The person with the roles of all valid tokens of their name, or None if there is none."""
    named = {"name": person.id.removeprefix("token:"), "revoked_at": None, **_OF_PEOPLE}
    live = conn.scalars(select(tokens.c.roles).where(_unexpired()).filter_by(**named)).all()
    return Actor(**dict(person), roles=tuple(sorted(set().union(*live)))) if live else None


def holders(conn: Connection) -> list[Actor]:
    """Everyone who has a valid token."""
    names = conn.scalars(select(tokens.c.name).filter_by(revoked_at=None, **_OF_PEOPLE).distinct())
    people = [Person(id=f"token:{name}", name=name) for name in names]
    return [found for person in people if (found := holder(conn, person))]


def listed(conn: Connection, window: Window) -> Page[Token]:
    return page(conn, tokens, window, each(Token))


def machine_names(conn: Connection) -> list[str]:
    """Those with a valid token."""
    query = select(tokens.c.name).where(_unexpired()).filter_by(machine=True, revoked_at=None)
    return sorted(set(conn.scalars(query)))


def _unexpired() -> ColumnElement[bool]:
    return or_(tokens.c.expires_at.is_(None), tokens.c.expires_at > now())


def _check_machine(name: str, *, alone: bool) -> None:
    if not alone:
        raise Invalid(_ONLY_A_MACHINE)
    if name == LOCAL:
        raise Invalid(f"{LOCAL!r} is the name of the runtime's own host. Choose another.")
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise Invalid("A machine's name has letters, digits, dots, dashes or underscores.")


def _tied_to(conn: Connection, name: str) -> str | None:
    query = select(tokens.c.discord_user).filter_by(name=name, **_OF_PEOPLE).limit(1)
    user: str | None = conn.scalar(query)
    return user


def _tie_name(conn: Connection, name: str, discord_user: str, by: Person | None) -> None:
    """Revoked tokens are tied too: their requests and votes may still count."""
    # With a leading zero, one user would have two ids.
    if not re.fullmatch("[1-9][0-9]{0,19}", discord_user):
        raise Invalid(
            "That is not a Discord user's id, which is a number such as 80351110224678912. "
            "In Discord, turn on Developer Mode, right-click the user, and choose Copy User ID."
        )
    if (tied := _tied_to(conn, name)) not in (None, discord_user):
        raise Conflict(
            f"The tokens named {name!r} are tied to the Discord user {tied}, and a tie cannot "
            "change. For another person, make a token with another name."
        )
    untied = {"name": name, "discord_user": None, **_OF_PEOPLE}
    change = {"discord_user": discord_user}
    for row in conn.execute(select(tokens).filter_by(**untied)).all():
        _audit(conn, Token.model_validate(row._asdict() | change), "token.tied", by)
    conn.execute(tokens.update().filter_by(**untied).values(change))


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def _audit(conn: Connection, token: Token, action: str, by: Person | None) -> None:
    details = {"name": token.name, "roles": token.roles, "discord_user": token.discord_user}
    entry = AuditEntry(at=now(), subject=token.id, action=action, actor=by, details=details)
    approval_store.record(conn, entry)

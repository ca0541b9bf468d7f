"""`simdeong token`."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from agent_runtime.cli.options import ConfigPath, with_database
from agent_runtime.core.errors import Invalid

app = typer.Typer(help="Make, list, tie and revoke API tokens.", no_args_is_help=True)

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


@app.command()
def create(
    name: str,
    role: Annotated[
        list[str] | None, typer.Option(help="A role from the config. Repeatable.")
    ] = None,
    expires_in: Annotated[str | None, typer.Option(help="Such as 90d, 12h, 30m or 45s.")] = None,
    bot: Annotated[
        bool, typer.Option("--bot", help="For a Discord bot on another machine.")
    ] = False,
    machine: Annotated[
        bool, typer.Option("--machine", help="For `simdeong machine`, which it gives its name.")
    ] = False,
    discord_user: Annotated[
        str | None, typer.Option(metavar="ID", help="Tie it to a Discord user: see `token tie`.")
    ] = None,
    config: ConfigPath = None,
) -> None:
    """Print a new token. It cannot be shown again."""
    from agent_runtime.core.config import load_config
    from agent_runtime.tokens import store

    loaded = load_config(config)
    expires_at = None if expires_in is None else datetime.now(UTC) + _duration(expires_in)
    issued = with_database(
        loaded,
        lambda db: db.transact(
            store.issue,
            loaded,
            name,
            role or (),
            expires_at=expires_at,
            bot=bot,
            machine=machine,
            discord_user=discord_user,
        ),
    )
    print(issued.secret)


@app.command("list")
def list_tokens(config: ConfigPath = None) -> None:
    """Show every token's id, name, roles and state, and the Discord user that it is tied to."""
    from agent_runtime.core.config import load_config
    from agent_runtime.core.pages import Window
    from agent_runtime.tokens import store

    listed = with_database(
        load_config(config), lambda db: db.read(store.listed, Window(limit=10**6))
    )
    for token in listed.items:
        state = "active"
        if token.revoked_at:
            state = "revoked"
        elif ends := token.expires_at:
            state = "expired" if ends <= datetime.now(UTC) else f"until {ends:%Y-%m-%d %H:%M} UTC"
        roles = "(bot)" if token.bot else "(machine)" if token.machine else ",".join(token.roles)
        tied = [f"discord:{token.discord_user}"] if token.discord_user else []
        print(token.id, token.name, roles, state, *tied, sep="\t")


@app.command()
def tie(
    id_or_name: str,
    discord_user: Annotated[str, typer.Option(metavar="ID", help="The Discord user's id.")],
    config: ConfigPath = None,
) -> None:
    """Count all tokens of a name and a Discord user as one person. This cannot be undone."""
    from agent_runtime.core.config import load_config
    from agent_runtime.tokens import store

    name = with_database(
        load_config(config), lambda db: db.transact(store.tie, id_or_name, discord_user)
    )
    print(f"The tokens named {name} are tied to the Discord user {discord_user}.")


@app.command()
def revoke(id_or_name: str, config: ConfigPath = None) -> None:
    """Stop a token from working, at once. A name revokes every token of that name."""
    from agent_runtime.core.config import load_config
    from agent_runtime.tokens import store

    for token in with_database(
        load_config(config), lambda db: db.transact(store.revoke, id_or_name)
    ):
        print(f"Revoked {token.id} ({token.name}).")


def _duration(text: str) -> timedelta:
    if (match := re.fullmatch(r"([0-9]{1,6})([smhd]?)", text.strip())) is None:
        raise Invalid(f"--expires-in {text!r}: write it like 90d, 12h, 30m or 45s.")
    return timedelta(seconds=int(match[1]) * _SECONDS[match[2] or "s"])

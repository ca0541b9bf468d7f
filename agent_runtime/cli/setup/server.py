"""The Discord part of set-up: the token, the invitation, and channels and roles by name."""

from collections.abc import Mapping, Sequence

import typer

from agent_runtime.cli.discord_api import INTENT_REMEDY, PLACES, PORTAL, Discord
from agent_runtime.cli.setup.files import OWNER, Audience
from agent_runtime.cli.setup.prompts import Option, choose, named
from agent_runtime.core.errors import Invalid, SimdeongError


def connect(environment: Mapping[str, str], *, asking: bool) -> tuple[str, Discord | None]:
    """Returns a valid token and its client, or ("", None): set-up can continue without them."""
    token = environment.get("DISCORD_TOKEN", "").strip()
    if asking and not token:
        print(f"\nCreate an application at {PORTAL}.")
        print("Under Bot, turn on Message Content Intent, and copy the token.")
    while token or (asking and (token := secret("Bot token (hidden; Enter skips)"))):
        try:
            discord = Discord(token, environment)
        except SimdeongError as error:
            if not asking:
                raise
            print(error)
            token = ""
            continue
        print(f"The token is {discord.user['username']}'s. Invite it with:\n{discord.invite_link}")
        if not discord.reads_messages:
            print(f"It may not read messages yet. {INTENT_REMEDY}")
        return token, discord
    return "", None


def secret(question: str) -> str:
    return str(typer.prompt(question, "", hide_input=True, show_default=False)).strip()


def audience(
    discord: Discord | None,
    server: str | None,
    channels: Sequence[str],
    members: Sequence[str],
    approvers: Sequence[str],
    *,
    asking: bool,
) -> Audience:
    guild_id = _guild(discord, server, asking=asking) if discord else None
    if discord is None or guild_id is None:
        needs = "the bot in a server" if discord else "DISCORD_TOKEN"
        return Audience(*(_by_id(words, needs) for words in (channels, members, approvers)))
    guild = discord.get(f"/guilds/{guild_id}")
    listed = sorted(discord.get(f"/guilds/{guild_id}/channels"), key=lambda c: c["position"])
    places = [Option(f"#{each['name']}", each["id"]) for each in listed if each["type"] in PLACES]
    people = [Option(OWNER, guild["owner_id"], "(the server's owner alone)")] + [
        Option(f"@{role['name'].lstrip('@')}", role["id"])
        for role in sorted(guild["roles"], key=lambda role: -role["position"])
        if not role.get("managed")
    ]

    def pick(question: str, given: Sequence[str], options: list[Option]) -> list[Option]:
        if given or not (asking and options):
            return [named(word, options) for word in given]
        return choose(question, options, "1", many=True)

    return Audience(
        pick("Which channels are for this project?", channels, places),
        pick("Who may ask for work?", members, people),
        pick("Who may approve it?", approvers, people) or people[:1],
    )


def _guild(discord: Discord, given: str | None, *, asking: bool) -> str | None:
    while not (joined := discord.get("/users/@me/guilds")):
        waiting = "The bot is in no server yet. Open the link, and add it. Look again?"
        if not (asking and typer.confirm(waiting, default=True)):
            return None
    options = [Option(each["name"], each["id"]) for each in joined]
    if given:
        return named(given, options).id
    if len(options) == 1:
        return options[0].id
    if not asking:
        names = ", ".join(each.name for each in options)
        raise Invalid(f"The bot is in several servers. Give --server, one of: {names}.")
    return choose("Which server?", options)[0].id


def _by_id(words: Sequence[str], needs: str) -> list[Option]:
    if names := [word for word in words if not word.isdecimal()]:
        raise Invalid(f"Finding {names[0]!r} by name needs {needs}. Or give its id.")
    return [Option(word, word) for word in words]

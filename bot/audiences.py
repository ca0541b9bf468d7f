"""Whether what is in one channel may be repeated in another, judged by roles and overwrites."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import discord
from discord.abc import GuildChannel

Channel = GuildChannel | discord.Thread

_VIEW = discord.Permissions(view_channel=True).value
_READ = _VIEW | discord.Permissions(read_message_history=True).value

Overwrite = tuple[int, int]
"""The permissions that it allows, and those that it denies."""


@dataclass(frozen=True)
class _Grants:
    """All that a role or a person's own overwrite contributes in the two channels."""

    base: int
    source: Overwrite
    target: Overwrite


def can_read(member: discord.Member, channel: Channel) -> bool:
    """Membership of a private thread is not checked."""
    home = _home(channel)
    return home is not None and home.permissions_for(member).value & _READ == _READ


def may_repeat(asker: discord.Member, source: Channel, target: Channel) -> bool:
    """True if the asker, and anyone else who could see `target`, can read `source`.

    The bot is not told who is in a server or a private thread. So a thread counts as open to all
    who see its channel, and nothing is repeated out of a private one.
    """
    if source.guild.id != target.guild.id or not can_read(asker, source):
        return False
    if source.id == target.id:
        return True
    if isinstance(source, discord.Thread) and source.is_private():
        return False
    home, here = _home(source), _home(target)
    if home is None or here is None:
        return False
    if getattr(home, "nsfw", False) and not getattr(here, "nsfw", False):
        return False
    return home.id == here.id or _reaches_no_further(home, here)


def _home(channel: Channel) -> GuildChannel | None:
    return channel.parent if isinstance(channel, discord.Thread) else channel


def _reaches_no_further(source: GuildChannel, target: GuildChannel) -> bool:
    """Tries every pair of roles: it takes at most one to let a person in, and one to shut out."""
    guild, there, here = source.guild, _overwrites(source), _overwrites(target)

    def grants(holder: int, base: int = 0) -> _Grants:
        return _Grants(base & _READ, there.get(holder, (0, 0)), here.get(holder, (0, 0)))

    nothing, everyone = grants(0), grants(guild.id, guild.default_role.permissions.value)
    # Administrators read everything, and only the bot has its own role.
    roles = {
        grants(role.id, role.permissions.value)
        for role in guild.roles
        if not (role.is_default() or role.permissions.administrator or role == guild.self_role)
    }
    not_people = {guild.id, guild.me.id, *(role.id for role in guild.roles)}
    people = {grants(holder) for holder in (there.keys() | here.keys()) - not_people}
    for one, other in combinations_with_replacement({nothing, *roles}, 2):
        base = everyone.base | one.base | other.base
        for person in {nothing, *people}:
            sees = _applied(base, everyone.target, _both(one.target, other.target), person.target)
            reads = _applied(base, everyone.source, _both(one.source, other.source), person.source)
            if sees & _VIEW and reads != _READ:
                return False
    return True


def _overwrites(channel: GuildChannel) -> dict[int, Overwrite]:
    pairs = {holder.id: overwrite.pair() for holder, overwrite in channel.overwrites.items()}
    return {at: (allow.value & _READ, deny.value & _READ) for at, (allow, deny) in pairs.items()}


def _both(one: Overwrite, other: Overwrite) -> Overwrite:
    return one[0] | other[0], one[1] | other[1]


def _applied(permissions: int, *overwrites: Overwrite) -> int:
    for allow, deny in overwrites:
        permissions = permissions & ~deny | allow
    return permissions

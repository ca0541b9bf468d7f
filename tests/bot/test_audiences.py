"""`may_repeat`, against discord.py's own judgement of every person that a server could have."""

import random
from itertools import chain, combinations

import discord
import pytest

from bot.audiences import may_repeat

VIEW, HISTORY, ADMIN = 1 << 10, 1 << 16, 1 << 3
GUILD, BOT, SOURCE, TARGET = 1, 2, 3, 4
ROLES, PEOPLE = (11, 12, 13, 14), (21, 22)


def member(guild, user, roles=()):
    person = {"id": user, "username": "u", "discriminator": "0", "avatar": None}
    data = {"user": person, "roles": list(roles), "flags": 0}
    return discord.Member(data=data, guild=guild, state=guild._state)


def server(permissions, source=(), target=(), guild_id=GUILD, **source_fields):
    """Overwrites are (id, allow, deny)."""

    def channel(channel_id, overwrites):
        rules = [
            {"id": at, "type": int(at in PEOPLE), "allow": allow, "deny": deny}
            for at, allow, deny in overwrites
        ]
        fixed = {"type": 0, "name": "c", "position": 0}
        return fixed | {"id": channel_id, "permission_overwrites": rules}

    state = discord.Client(intents=discord.Intents.none())._connection
    state.user = discord.Object(BOT)
    roles = [{"id": at, "name": "r", "permissions": bits} for at, bits in permissions.items()]
    channels = [channel(SOURCE, source) | source_fields, channel(TARGET, target)]
    guild = discord.Guild(data={"id": guild_id, "roles": roles, "channels": channels}, state=state)
    guild._add_member(member(guild, BOT))
    return guild, guild.get_channel(SOURCE), guild.get_channel(TARGET)


def thread(channel, thread_id, *, private):
    times = {"archived": False, "auto_archive_duration": 60, "archive_timestamp": "2026-01-01"}
    data = {"id": thread_id, "parent_id": channel.id, "owner_id": 21, "name": "t"}
    data |= {"type": 12 if private else 11, "message_count": 0, "member_count": 1}
    data |= {"thread_metadata": times}
    return discord.Thread(guild=channel.guild, state=channel._state, data=data)


def test_a_message_is_repeated_exactly_where_nobody_new_would_see_it():
    rng, verdicts = random.Random(7), []
    bits = (0, 0, VIEW, VIEW, HISTORY, VIEW | HISTORY)

    def overwrites():
        holders = rng.sample((GUILD, *ROLES, *PEOPLE), rng.randrange(4))
        return [(at, allow := rng.choice(bits), rng.choice(bits) & ~allow) for at in holders]

    for _ in range(400):
        permissions = {at: rng.choice(bits) for at in ROLES}
        permissions |= {GUILD: rng.choice((VIEW | HISTORY, HISTORY)), 15: ADMIN}
        guild, source, target = server(permissions, overwrites(), overwrites())
        held = list(chain.from_iterable(combinations(ROLES, size) for size in range(5)))
        anyone = [member(guild, user, roles) for user in (*PEOPLE, 23) for roles in held]
        safe = all(
            source.permissions_for(each).read_message_history
            for each in anyone
            if target.permissions_for(each).view_channel
        )
        assert may_repeat(member(guild, 30, [15]), source, target) == safe
        verdicts.append(safe)
    assert 100 < sum(verdicts) < 300


@pytest.mark.parametrize("private", [False, True])
def test_nothing_leaves_a_private_thread_even_for_another(private):
    guild, source, target = server({GUILD: VIEW | HISTORY})
    origin, asker = thread(source, 40, private=private), member(guild, 21)
    for place in (source, target, thread(source, 41, private=True)):
        assert may_repeat(asker, origin, place) != private
    assert may_repeat(asker, origin, origin)


def test_the_asker_must_be_able_to_read_it_too():
    guild, source, _ = server({GUILD: VIEW | HISTORY}, source=[(21, 0, HISTORY)])
    here = thread(source, 40, private=False)
    assert may_repeat(member(guild, 22), source, here)
    assert not may_repeat(member(guild, 21), source, here)


def test_nothing_leaves_its_server_or_an_age_restricted_channel():
    guild, restricted, target = server({GUILD: VIEW | HISTORY}, nsfw=True)
    _, elsewhere, _ = server({9: VIEW | HISTORY}, guild_id=9)
    assert may_repeat(member(guild, 21), target, restricted)
    assert not may_repeat(member(guild, 21), restricted, target)
    assert not may_repeat(member(guild, 21), elsewhere, target)

"""The REST routes that the bot uses, as plain functions over the world."""

import re
import time
from dataclasses import dataclass, field

from tests.support.discord_world import (
    EPHEMERAL,
    FORUM,
    PUBLIC_THREAD,
    Refused,
    check_command,
    check_components,
    require,
)

ROUTES = []


@dataclass
class Interaction:
    id: str
    channel_id: str
    message: dict | None
    """The message that was clicked; after an answer, the interaction's original response."""
    sent_at: float = field(default_factory=time.monotonic)
    answered_after: float | None = None
    thinking: int | None = None
    """The flags of a deferred answer that has not been filled in."""
    modal: dict | None = None
    choices: list | None = None
    replies: list = field(default_factory=list)


@dataclass
class Call:
    method: str
    path: str
    body: dict | list
    files: list
    query: dict
    at: float = field(default_factory=time.monotonic)
    status: int | None = None


def route(method, pattern):
    def add(function):
        ROUTES.append((method, re.compile(pattern.replace("*", "([^/]+)")), function))
        return function

    return add


def answer(discord, call):
    for method, pattern, function in ROUTES:
        if method == call.method and (match := pattern.fullmatch(call.path)):
            return function(discord, call, *match.groups())
    raise Refused(404, 0, f"The loopback Discord has no {call.method} {call.path}")


@route("GET", "/users/@me")
def _me(discord, call):
    return discord.world.members[discord.world.bot]["user"]


@route("GET", "/oauth2/applications/@me")
def _application(discord, call):
    user = _me(discord, call)
    fixed = {"description": "", "icon": None, "verify_key": "", "bot_require_code_grant": False}
    return fixed | {"id": user["id"], "name": user["username"], "owner": user, "bot_public": False}


@route("PUT", "/applications/*/commands")
def _sync(discord, call, application):
    for command in call.body:
        check_command(command)
    ids = {"application_id": application, "description": ""}
    discord.commands = [ids | each | {"id": discord.world.new_id()} for each in call.body]
    return discord.commands


@route("GET", "/guilds/*/members/*")
def _member(discord, call, guild, user):
    if user not in discord.world.members:
        raise Refused(404, 10007, "Unknown Member")
    return discord.world.members[user]


@route("GET", "/guilds/*/threads/active")
def _active_threads(discord, call, guild):
    return {"threads": discord.world.active_threads(), "members": []}


@route("GET", "/channels/*")
def _channel(discord, call, channel):
    return discord.world.channel(channel)


@route("PATCH", "/channels/*")
def _reopen(discord, call, channel):
    discord.world.require_unlocked(channel)
    discord.world.change_thread(channel, archived=call.body["archived"])
    return discord.world.channel(channel)


@route("GET", "/channels/*/thread-members/*")
def _thread_member(discord, call, thread, user):
    if (thread, user) not in discord.world.thread_members:
        raise Refused(404, 10007, "Unknown Member")
    return {"id": thread, "user_id": user, "join_timestamp": "2026-01-01T00:00:00Z", "flags": 0}


@route("POST", "/channels/*/typing")
def _typing(discord, call, channel):
    discord.world.channel(channel)


@route("GET", "/channels/*/messages")
def _history(discord, call, channel):
    discord.world.channel(channel)
    limit, after = int(call.query.get("limit", 50)), int(call.query.get("after", 0))
    before = int(call.query.get("before", 2**64))
    require(1 <= limit <= 100, "limit")
    found = [m for m in discord.world.messages[channel].values() if after < int(m["id"]) < before]
    return (found[:limit] if after else found[-limit:])[::-1]


@route("GET", "/channels/*/messages/*")
def _message(discord, call, channel, message):
    return discord.world.message(channel, message)


@route("POST", "/channels/*/messages")
def _send(discord, call, channel):
    return discord.world.bot_sends(channel, call.body, call.files)


@route("DELETE", "/channels/*/messages/*")
def _delete(discord, call, channel, message):
    """Discord allows this in an archived thread too."""
    found = discord.world.message(channel, message)
    if found["author"]["id"] != discord.world.bot:
        raise Refused(403, 50013, "Missing Permissions")
    del discord.world.messages[channel][message]


@route("PATCH", "/channels/*/messages/*")
def _edit(discord, call, channel, message):
    found = discord.world.message(channel, message)
    if discord.world.channel(channel).get("thread_metadata", {}).get("archived"):
        raise Refused(400, 50083, "Thread is archived")
    if found["author"]["id"] != discord.world.bot:
        raise Refused(403, 50005, "Cannot edit a message authored by another user")
    return discord.world.edit(found, call.body, call.files)


@route("POST", "/channels/*/messages/*/threads")
def _thread_from_message(discord, call, channel, message):
    world = discord.world
    world.permit(channel, "create_public_threads")
    world.message(channel, message)
    return world.channel(world.add_thread(channel, call.body["name"], world.bot, message))


@route("POST", "/channels/*/threads")
def _thread(discord, call, channel):
    world = discord.world
    in_forum = world.channel(channel)["type"] == FORUM
    world.permit(channel, "send_messages" if in_forum else "create_public_threads")
    kind = PUBLIC_THREAD if in_forum else call.body["type"]
    world.check_tags(channel, tags := [str(tag) for tag in call.body.get("applied_tags", ())])
    thread = world.add_thread(channel, call.body["name"], world.bot, kind=kind, tags=tags)
    if not in_forum:
        return world.channel(thread)
    first = world.bot_sends(thread, call.body["message"], call.files, thread)
    return world.channel(thread) | {"message": first}


@route("POST", "/interactions/*/*/callback")
def _callback(discord, call, interaction_id, token):
    interaction, kind, data = discord.interactions[token], call.body["type"], call.body.get("data")
    if interaction.answered_after is not None:
        raise Refused(400, 40060, "Interaction has already been acknowledged")
    if (delay := time.monotonic() - interaction.sent_at) > discord.answer_within:
        raise Refused(404, 10062, "Unknown interaction")
    about = {"id": interaction_id, "type": 2}
    if kind == 4:
        interaction.message = _reply(discord, interaction, data, call.files)
        about["response_message_id"] = interaction.message["id"]
    elif kind == 5:
        interaction.thinking = (data or {}).get("flags", 0)
    elif kind == 7:
        discord.world.edit(interaction.message, data, call.files)
    elif kind == 8:
        require(len(data["choices"]) <= 25, "choices")
        interaction.choices = data["choices"]
    elif kind == 9:
        require(len(data["title"]) <= 45 and len(data["custom_id"]) <= 100, "modal")
        check_components(data)
        interaction.modal = data
    interaction.answered_after = delay
    return {"interaction": about}


@route("POST", "/webhooks/*/*")
def _follow_up(discord, call, application, token):
    interaction = _answered(discord, token)
    if interaction.thinking is None:
        return _reply(discord, interaction, call.body, call.files)
    # The first follow-up fills in the deferred answer, which keeps its own visibility.
    body, interaction.thinking = call.body | {"flags": interaction.thinking}, None
    interaction.message = _reply(discord, interaction, body, call.files)
    return interaction.message


@route("PATCH", "/webhooks/*/*/messages/@original")
def _edit_original(discord, call, application, token):
    interaction = _answered(discord, token)
    if interaction.thinking is not None:
        return _follow_up(discord, call, application, token)
    return discord.world.edit(interaction.message, call.body, call.files)


@route("DELETE", "/webhooks/*/*/messages/@original")
def _delete_original(discord, call, application, token):
    interaction = _answered(discord, token)
    discord.world.messages[interaction.channel_id].pop(interaction.message["id"], None)
    interaction.replies.remove(interaction.message)


def _answered(discord, token):
    if discord.interactions[token].answered_after is None:
        raise Refused(404, 10015, "Unknown Webhook")
    return discord.interactions[token]


def _reply(discord, interaction, body, files):
    world = discord.world
    make = world.draft if body.get("flags", 0) & EPHEMERAL else world.post
    interaction.replies.append(make(interaction.channel_id, world.bot, body, files))
    return interaction.replies[-1]

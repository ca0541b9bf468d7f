"""Whether a message is meant for the bot, judged by Discord's metadata alone."""

import re

import discord

from bot.message_text import text_of

_ORDINARY = (discord.MessageType.default, discord.MessageType.reply)


def from_person(message: discord.Message) -> bool:
    """Bots and webhooks are ignored, so that none can start a loop."""
    return not message.author.bot and not message.webhook_id and message.type in _ORDINARY


def mentions_bot(message: discord.Message) -> bool:
    return any(user.id in _own_ids(message) for user in (*message.mentions, *message.role_mentions))


def is_aside(message: discord.Message) -> bool:
    """True if a message replies to another person, or starts with a mention."""
    answered = replied_to(message)
    if answered and not answered.author.bot and answered.author != message.author:
        return True
    return re.match(r"\s*<@[!&]?\d+>", message.content) is not None


def replied_to(message: discord.Message) -> discord.Message | None:
    answered = message.reference and message.reference.resolved
    return answered if isinstance(answered, discord.Message) else None


def names_others(message: discord.Message) -> bool:
    """True if it mentions people, and neither starts with the bot's name nor replies to the bot."""
    assert message.guild
    answered, own = replied_to(message), _own_ids(message)
    if (answered and answered.author == message.guild.me) or _own(message).match(message.content):
        return False
    return any(each not in own for each in (*message.raw_mentions, *message.raw_role_mentions))


def request_in(message: discord.Message) -> str:
    """What its author says, without the bot's mention. A forward's text is not theirs."""
    return _own(message).sub("", text_of(message)).strip()


def _own(message: discord.Message) -> re.Pattern[str]:
    return re.compile(rf"<@[!&]?({'|'.join(map(str, _own_ids(message)))})> ?")


def _own_ids(message: discord.Message) -> list[int]:
    """The bot, and the role of the same name that Discord's mention picker offers beside it."""
    assert message.guild
    role = message.guild.self_role
    return [message.guild.me.id, *([role.id] if role else [])]

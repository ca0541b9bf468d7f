"""Whether a message is meant for the bot, judged by Discord's metadata alone, and what it says."""

import re

import discord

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


def text_of(message: discord.Message) -> str:
    """The text without the bot's mention. It includes embeds, where other bots put their alerts."""
    own = "|".join(map(str, _own_ids(message)))
    texts: list[str | None] = [re.sub(rf"<@[!&]?({own})> ?", "", message.content)]
    texts += [snapshot.content for snapshot in message.message_snapshots]
    for embed in message.embeds if message.author.bot else ():
        texts += [embed.title, embed.description]
        texts += [f"{field.name}: {field.value}" for field in embed.fields]
    return "\n".join(filter(None, texts)).strip()


def _own_ids(message: discord.Message) -> list[int]:
    """The bot, and the role of the same name that Discord's mention picker offers beside it."""
    assert message.guild
    role = message.guild.self_role
    return [message.guild.me.id, *([role.id] if role else [])]

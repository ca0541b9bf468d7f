"""What a message says, wherever Discord keeps that: its text, embeds, components or a forward."""

import re
from collections.abc import Iterable, Iterator, Mapping

import discord

Said = discord.Message | discord.MessageSnapshot

# Code comes first, so that a mention within it is skipped: Discord shows that as it was typed.
_MENTION = re.compile(r"```.*?```|`[^`]+`|<(@!?|@&|#)(\d{1,20})>", re.DOTALL)


def text_of(said: Said) -> str:
    """A person's embeds are left out, since they only preview the links in the text."""
    typed = isinstance(said, discord.Message) and not said.author.bot
    embeds = (text for embed in said.embeds if not typed for text in _of_embed(embed))
    return "\n".join(filter(None, (said.content, *embeds, *_of_parts(said.components)))).strip()


def users_in(text: str) -> list[int]:
    return [int(found[2]) for found in _MENTION.finditer(text) if found[1] in ("@", "@!")]


def with_names(text: str, guild: discord.Guild, users: Mapping[int, str]) -> str:
    """Spells out each mention. One that cannot be looked up stays as it is."""

    def name(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0]
        target = int(found[2])
        if found[1] == "@&":
            role = guild.get_role(target)
            return f"@{role.name}" if role else found[0]
        if found[1] == "#":
            channel = guild.get_channel_or_thread(target)
            secret = isinstance(channel, discord.Thread) and channel.is_private()
            return f"#{channel.name}" if channel and not secret else found[0]
        return f"@{users[target]}" if target in users else found[0]

    return _MENTION.sub(name, text)


def _of_embed(embed: discord.Embed) -> Iterator[str | None]:
    yield from (embed.author.name, embed.title, embed.url, embed.description)
    yield from (f"{field.name}: {field.value}" for field in embed.fields)
    yield embed.footer.text


def _of_parts(components: Iterable[discord.Component]) -> Iterator[str | None]:
    for part in components:
        match part:
            case discord.TextDisplay():
                yield part.content
            case discord.Container() | discord.ActionRow():
                yield from _of_parts(part.children)
            case discord.SectionComponent():
                yield from _of_parts([*part.children, part.accessory])
            case discord.Button() if part.url:
                yield f"{part.label or 'Link'}: {part.url}"
            case discord.MediaGalleryComponent():
                yield from (item.description for item in part.items)

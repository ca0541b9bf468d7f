"""The tags of the posts that the bot opens in a forum."""

from collections.abc import Sequence

import discord

from bot.models import Whereabouts
from bot.runtime import Refusal, Runtime

_MOST_TAGS = 5


async def tags_for(
    runtime: Runtime, forum: discord.ForumChannel, inherited: Sequence[discord.ForumTag] = ()
) -> list[discord.ForumTag]:
    """The project's tag and the inherited ones; with none, the first if the forum requires one.

    The list is empty for a forum whose tags are all moderated, unless the bot manages threads.
    """
    moderator = forum.permissions_for(forum.guild.me).manage_threads
    usable = [tag for tag in forum.available_tags if moderator or not tag.moderated]
    wanted = (await _configured(runtime, forum) or "").casefold()
    own = [tag for tag in usable if wanted and wanted in (tag.name.casefold(), str(tag.id))][:1]
    tags = [*own, *(tag for tag in inherited if tag in usable and tag not in own)]
    return tags[:_MOST_TAGS] or (usable[:1] if forum.flags.require_tag else [])


async def _configured(runtime: Runtime, forum: discord.ForumChannel) -> str | None:
    try:
        found = await runtime.get(Whereabouts, f"/v1/discord/places/{forum.id}")
    except Refusal:  # The forum has left the config, and its last messages are still owed.
        return None
    return found.project.forum_tag

"""Starting a run from Discord: where it goes, its files, and its thread."""

import logging
from collections.abc import Sequence
from typing import Any

import discord

from bot.client import Client
from bot.file_warnings import file_warnings
from bot.models import Attachment, DiscordOrigin, RunRequest, ScheduleRequest
from bot.replies import UserError, strings, tell_everyone
from bot.retries import TRANSIENT
from bot.runtime import Runtime
from bot.strings import locale_for
from bot.text.markup import quote
from bot.threads import thread_name

log = logging.getLogger(__name__)

# The bot holds a file in memory on its way to the runtime, which has its own, stated limits.
MAX_DOWNLOAD_BYTES = 25 * 2**20


async def start_run(
    interaction: discord.Interaction,
    request: RunRequest | ScheduleRequest,
    *,
    title: str | None = None,
    files: Sequence[discord.Attachment | None] = (),
) -> None:
    """Submit the request of a command declared `answer="public"`, and show it in a thread.

    In a channel, the command's answer becomes the first message of a new thread; in a thread, the
    run joins its conversation.
    """
    bot = interaction.client
    assert isinstance(bot, Client)
    runtime = bot.runtime.acting_for(interaction.user)
    title = title or request.prompt
    request.discord = await destination_of(interaction, title, request.prompt)
    uploaded = await upload(runtime, [file for file in files if file])
    request.attachments = [file.id for file in uploaded]
    route = "/v1/runs" if isinstance(request, RunRequest) else "/v1/schedules"
    await runtime.post(route, request, key=interaction.id)
    await announce(interaction, title, request.discord, uploaded)


async def destination_of(
    interaction: discord.Interaction, title: str, prompt: str
) -> DiscordOrigin:
    """The origin of a public command's request. Its response counts as the request's message."""
    anchor = interaction.extras["message_id"] or (await interaction.original_response()).id
    return destination(interaction.channel, anchor, title, locale_for(prompt, interaction.locale))


async def announce(
    interaction: discord.Interaction,
    text: str,
    where: DiscordOrigin,
    files: Sequence[Attachment] = (),
) -> None:
    """Show what was asked in the command's answer, and open the thread from it."""
    assert isinstance(interaction.client, Client)
    # The run exists now, so a later error must not delete the message that starts its thread.
    interaction.extras["public"] = False
    await interaction.edit_original_response(content=quote(text, 900, 12) or thread_name(text))
    await open_thread(interaction.client, where)
    if warnings := file_warnings(strings(interaction), files):
        await tell_everyone(interaction, warnings)


def destination(channel: Any, message_id: int, title: str, locale: str) -> DiscordOrigin:
    """The `discord` field of a request that was made by this message.

    The runtime moves a cursor to `message_id`. A message that starts its thread goes without one,
    since the cursor would be the channel's, and earlier requests there may still be on their way.
    """
    in_thread = isinstance(channel, discord.Thread)
    thread_id = channel.id if in_thread else message_id
    return DiscordOrigin(
        channel_id=str(channel.parent_id if in_thread else channel.id),
        thread_id=str(thread_id),
        message_id=None if message_id == thread_id else str(message_id),
        guild_id=str(channel.guild.id),
        title=thread_name(channel.name if in_thread else title),
        locale=locale,
    )


async def open_thread(bot: Client, where: DiscordOrigin) -> None:
    """If this fails, the run's first delivery tries again, or answers in the channel."""
    if where.message_id is None:
        try:
            await bot.threads.open(int(where.channel_id), int(where.thread_id), where.title)
        except (discord.HTTPException, *TRANSIENT) as error:
            log.warning("Could not open a thread in channel %s: %s", where.channel_id, error)


async def upload(runtime: Runtime, files: Sequence[discord.Attachment]) -> list[Attachment]:
    """Uploads files to the runtime at once, since Discord's links expire."""
    route = "/v1/attachments"
    return [
        await runtime.post_for(Attachment, route, await content_of(file), name=file.filename)
        for file in files
    ]


async def content_of(file: discord.Attachment) -> bytes:
    if file.size > MAX_DOWNLOAD_BYTES:
        raise UserError("error.file_too_large", megabytes=MAX_DOWNLOAD_BYTES // 2**20)
    try:
        return await file.read()
    except (discord.NotFound, discord.Forbidden) as error:
        raise UserError("error.file_gone") from error

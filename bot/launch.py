"""Starting a run from Discord: where it goes, its files, and its thread."""

import logging
from collections.abc import Sequence
from typing import Any

import discord

from bot.cards.parts import lines
from bot.client import Client
from bot.context import Asking, Gathered, gather
from bot.file_warnings import file_warnings
from bot.models import DiscordOrigin, RunRequest, ScheduleRequest, UploadedFile
from bot.places import place_of
from bot.replies import UserError, strings, tell_everyone
from bot.retries import TRANSIENT
from bot.runtime import Runtime
from bot.strings import Strings, locale_for
from bot.text.markup import quote
from bot.text.splitter import split
from bot.threads import thread_name
from bot.transcripts import said_in, transcripts
from bot.uploads import upload

log = logging.getLogger(__name__)


async def start_run(
    interaction: discord.Interaction,
    request: RunRequest | ScheduleRequest,
    *,
    title: str | None = None,
    files: Sequence[discord.Attachment | None] = (),
    sent: discord.Message | None = None,
) -> None:
    """Submit the request of a command declared `answer="public"`, and show it in a thread.

    In a channel, the command's answer becomes the first message of a new thread; in a thread, the
    run joins its conversation. `sent` is the message that the request's text or a forward is from.
    """
    bot = interaction.client
    assert isinstance(bot, Client)
    runtime = bot.runtime.acting_for(interaction.user)
    uploaded = await upload(runtime, [file for file in files if file])
    request.attachments = [file.id for file in uploaded]
    route, left_out = "/v1/schedules", ""
    if isinstance(request, RunRequest):
        found = await gather_for(interaction, request.prompt, sent)
        if sent and not (found.subject or uploaded):
            raise found.refused[0][1] if found.refused else UserError("error.nothing_to_send")
        request.prompt, request.context = found.prompt, found.context
        route, left_out = "/v1/runs", found.left_out(strings(interaction))
        uploaded += found.files
        title = title or found.prompt or said_in(uploaded) or found.subject
    title = title or request.prompt or (uploaded[0].name if uploaded else "")
    request.discord = await destination_of(interaction, title, request.prompt + said_in(uploaded))
    title = await post_request(runtime, route, request, title, key=interaction.id)
    await announce(interaction, title, request.discord, uploaded, left_out)


async def post_request(
    runtime: Runtime, route: str, request: RunRequest | ScheduleRequest, title: str, *, key: int
) -> str:
    """Returns the title to show. It outlives the person's own message, so it has no secrets."""
    response = await runtime.request("POST", route, request, key=key)
    made = response.json() if response.content else {}
    shown: str = made.get("request", made).get("prompt", "")
    if title != request.prompt or "[masked]" not in shown:
        return title
    if request.discord and request.discord.message_id is None:
        request.discord.title = thread_name(shown)
    return shown


async def gather_for(
    interaction: discord.Interaction, text: str, sent: discord.Message | None = None
) -> Gathered:
    """Reads a thread from its start, since a command may be for an agent that is new to it."""
    bot, asker, place = interaction.client, interaction.user, interaction.channel
    assert isinstance(bot, Client)
    assert isinstance(asker, discord.Member)
    assert isinstance(place, discord.abc.GuildChannel | discord.Thread)
    if isinstance(place, discord.Thread):
        await place_of(interaction)  # It raises for an outsider, before anything is read.
    pointed = [("forwarded" if sent.message_snapshots else "sent", sent)] if sent else []
    return await gather(bot, Asking(asker, place, interaction.id, text, pointed))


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
    files: Sequence[UploadedFile] = (),
    left_out: str = "",
) -> None:
    """Show what was asked in the command's answer, and open the thread from it."""
    assert isinstance(interaction.client, Client)
    # The run exists now, so a later error must not delete the message that starts its thread.
    interaction.extras["public"] = False
    await interaction.edit_original_response(content=quote(text, 900, 12) or thread_name(text))
    thread = await open_thread(interaction.client, where)
    t = Strings.of(locale_for(said_in(files), interaction.locale))
    for notes in split(lines(transcripts(t, files), file_warnings(t, files), left_out)):
        if thread:
            await thread.send(notes, suppress_embeds=True)
        else:
            await tell_everyone(interaction, notes)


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


async def open_thread(bot: Client, where: DiscordOrigin) -> discord.PartialMessageable | None:
    """Returns the thread, if the request starts one.

    If opening it fails, the run's first delivery tries again, or answers in the channel.
    """
    if where.message_id is not None:
        return None
    try:
        await bot.threads.open(int(where.channel_id), int(where.thread_id), where.title)
    except (discord.HTTPException, *TRANSIENT) as error:
        log.warning("Could not open a thread in channel %s: %s", where.channel_id, error)
        return None
    return bot.get_partial_messageable(int(where.thread_id))

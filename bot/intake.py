"""Turns a Discord message into exactly one run, even if the message is seen twice."""

import asyncio
import contextlib
import logging
from functools import partial

import discord

from bot.cards.parts import lines
from bot.client import Client
from bot.file_warnings import file_warnings
from bot.launch import destination, open_thread, upload
from bot.mentions import from_person, is_aside, mentions_bot, replied_to, text_of
from bot.models import Attachment, DiscordOrigin, MoveCursorBody, RunRequest, Whereabouts
from bot.replies import UserError, explain
from bot.retries import TRANSIENT, retrying
from bot.runtime import Refusal, Runtime
from bot.strings import Strings, locale_for

log = logging.getLogger(__name__)

# About five seconds: long enough for the runtime to restart unnoticed.
_QUIET_TRIES = 7


def is_request(message: discord.Message) -> bool:
    """True for a mention, or a thread reply. The runtime decides if the thread is the bot's."""
    if message.guild is None or not from_person(message):
        return False
    if mentions_bot(message):
        return True
    in_thread = isinstance(message.channel, discord.Thread)
    return in_thread and not is_aside(message) and bool(text_of(message) or message.attachments)


async def take(bot: Client, message: discord.Message) -> None:
    """Submits the message, retrying until the runtime answers. A refusal gets a reply."""
    assert message.guild
    locale = locale_for(message.content, message.guild.preferred_locale)
    submit, t = partial(_submit, bot, message, locale), Strings.of(locale)
    try:
        try:
            where, uploaded = await retrying(submit, _QUIET_TRIES)
        except TRANSIENT:
            if mentions_bot(message):
                await _say(message, t("intake.delayed"), as_reply=False)
            where, uploaded = await retrying(submit)
    except (Refusal, UserError) as error:
        if not _should_ignore(message, error):
            again = t("intake.send_again") if message.attachments else None
            await _say(message, lines(explain(error, t), again), as_reply=True)
            if isinstance(message.channel, discord.Thread):
                await move_cursor(bot.runtime, message.channel.id, message.id)
        return
    if isinstance(message.channel, discord.Thread):
        # A quick run has no status message, so typing is the only sign that it was received.
        with contextlib.suppress(discord.HTTPException, *TRANSIENT):
            await asyncio.wait_for(bot.http.send_typing(message.channel.id), 2)
    else:
        await open_thread(bot, where)
    if warnings := file_warnings(t, uploaded):
        await _say(message, warnings, as_reply=True)


async def move_cursor(runtime: Runtime, place_id: int, message_id: int) -> None:
    path, body = f"/v1/discord/places/{place_id}/cursor", MoveCursorBody(message_id=str(message_id))
    # If the cursor is not moved, some messages are only read again, which is harmless.
    with contextlib.suppress(Refusal):
        await retrying(partial(runtime.request, "PUT", path, body))


async def _submit(
    bot: Client, message: discord.Message, locale: str
) -> tuple[DiscordOrigin, list[Attachment]]:
    runtime = bot.runtime.acting_for(await _member(message))
    prompt, files = text_of(message), list(message.attachments)
    title = prompt or (files[0].filename if files else "")
    if isinstance(message.channel, discord.Thread) and message.id == message.channel.id:
        # The first message of a forum post often leaves the subject to its title.
        prompt = f"{message.channel.name}\n\n{prompt}".strip()
    quoted = replied_to(message)
    if quoted and quoted.author != bot.user:
        prompt = "\n\n".join(filter(None, [prompt, _as_context(quoted)]))
        files += quoted.attachments
        title = title or text_of(quoted)
    if not prompt and not files:
        raise UserError("intake.empty")
    where = destination(message.channel, message.id, title, locale)
    if not mentions_bot(message):
        where.existing_only = True
        if files:
            await _require_conversation(bot.runtime, message.channel.id)
    uploaded = await upload(runtime, files)
    body = RunRequest(prompt=prompt, discord=where, attachments=[file.id for file in uploaded])
    await runtime.post("/v1/runs", body, key=message.id)
    return where, uploaded


async def _member(message: discord.Message) -> discord.Member:
    """A message read from history comes without its author's roles."""
    if isinstance(message.author, discord.Member):
        return message.author
    assert message.guild
    try:
        return await message.guild.fetch_member(message.author.id)
    except discord.NotFound as error:
        raise UserError("intake.left") from error


async def _require_conversation(runtime: Runtime, thread_id: int) -> None:
    """Raises outside a conversation, so that files in people's own threads are not uploaded."""
    if not (await runtime.get(Whereabouts, f"/v1/discord/places/{thread_id}")).conversation:
        raise Refusal(404, "unknown_thread", "This thread is not a conversation.")


def _as_context(quoted: discord.Message) -> str:
    return "\n".join(f"> {line}" for line in text_of(quoted).splitlines())


def _should_ignore(message: discord.Message, error: Refusal | UserError) -> bool:
    """The bot sees every thread, and must not answer in those that are not its own."""
    not_ours = isinstance(error, Refusal) and error.is_unknown_place
    left = isinstance(error, UserError) and error.key == "intake.left"
    return (not_ours or left) and not mentions_bot(message)


async def _say(message: discord.Message, text: str, *, as_reply: bool) -> None:
    """`as_reply` marks the message as handled: catching up skips those that the bot replied to."""
    send = partial(message.channel.send, text, nonce=f"{message.id}.{as_reply:d}")
    if as_reply:
        send = partial(send, reference=message.to_reference(fail_if_not_exists=False))
    try:
        await retrying(send, tries=4)
    except (discord.HTTPException, *TRANSIENT) as error:
        log.warning("Could not answer in channel %s: %s", message.channel.id, error)

"""One message becomes one run, however often it arrives."""

import asyncio
import contextlib
import logging
from functools import partial

import discord

from bot.client import Client
from bot.launch import destination, open_thread, upload
from bot.mentions import from_person, is_aside, mentions_bot, replied_to, text_of
from bot.models import DiscordOrigin, MoveCursorBody, RunRequest, Whereabouts
from bot.replies import Mistake, explain
from bot.retries import PASSING, patiently
from bot.runtime import Refusal, Runtime
from bot.strings import Words, locale_for

log = logging.getLogger(__name__)

# About five seconds: long enough for the runtime to restart unnoticed.
_QUIET_TRIES = 7


def is_request(message: discord.Message) -> bool:
    """A mention, or what may be a reply in one of the bot's threads: the runtime knows which."""
    if message.guild is None or not from_person(message):
        return False
    if mentions_bot(message):
        return True
    in_thread = isinstance(message.channel, discord.Thread)
    return in_thread and not is_aside(message) and bool(text_of(message) or message.attachments)


async def take(bot: Client, message: discord.Message) -> None:
    """Submit the message, for as long as it takes to get an answer, or say why it was refused."""
    assert message.guild
    locale = locale_for(message.content, message.guild.preferred_locale)
    submit, t = partial(_submit, bot, message, locale), Words.of(locale)
    try:
        try:
            where = await patiently(submit, _QUIET_TRIES)
        except PASSING:
            if mentions_bot(message):
                await _say(message, t("intake.delayed"), as_reply=False)
            where = await patiently(submit)
    except (Refusal, Mistake) as error:
        if not _passes_in_silence(message, error):
            await _say(message, explain(error, t), as_reply=True)
            if isinstance(message.channel, discord.Thread):
                await move_cursor(bot.runtime, message.channel.id, message.id)
        return
    if isinstance(message.channel, discord.Thread):
        # A quick run has no status message, so this is the only sign that it was heard.
        with contextlib.suppress(discord.HTTPException, *PASSING):
            await asyncio.wait_for(bot.http.send_typing(message.channel.id), 2)
    else:
        await open_thread(bot, where)


async def move_cursor(runtime: Runtime, place_id: int, message_id: int) -> None:
    path, body = f"/v1/discord/places/{place_id}/cursor", MoveCursorBody(message_id=str(message_id))
    # A cursor that stays behind only has some messages read again.
    with contextlib.suppress(Refusal):
        await patiently(partial(runtime.request, "PUT", path, body))


async def _submit(bot: Client, message: discord.Message, locale: str) -> DiscordOrigin:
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
        raise Mistake("intake.empty")
    where = destination(message.channel, message.id, title, locale)
    if not mentions_bot(message):
        where.existing_only = True
        if files:
            await _require_conversation(bot.runtime, message.channel.id)
    body = RunRequest(prompt=prompt, discord=where, attachments=await upload(runtime, files))
    await runtime.post("/v1/runs", body, key=message.id)
    return where


async def _member(message: discord.Message) -> discord.Member:
    """A message read from history comes without its author's roles."""
    if isinstance(message.author, discord.Member):
        return message.author
    assert message.guild
    try:
        return await message.guild.fetch_member(message.author.id)
    except discord.NotFound as error:
        raise Mistake("intake.left") from error


async def _require_conversation(runtime: Runtime, thread_id: int) -> None:
    """Files that people share in their own threads are none of the runtime's business."""
    if not (await runtime.get(Whereabouts, f"/v1/discord/places/{thread_id}")).conversation:
        raise Refusal(404, "unknown_thread", "This thread is not a conversation.")


def _as_context(quoted: discord.Message) -> str:
    return "\n".join(f"> {line}" for line in text_of(quoted).splitlines())


def _passes_in_silence(message: discord.Message, error: Refusal | Mistake) -> bool:
    """The bot hears every thread, but only some are its own."""
    not_ours = isinstance(error, Refusal) and error.status == 404
    left = isinstance(error, Mistake) and error.key == "intake.left"
    return (not_ours or left) and not mentions_bot(message)


async def _say(message: discord.Message, text: str, *, as_reply: bool) -> None:
    """Catching up takes a reply from the bot to mean that the message has been dealt with."""
    send = partial(message.channel.send, text, nonce=f"{message.id}.{as_reply:d}")
    if as_reply:
        send = partial(send, reference=message.to_reference(fail_if_not_exists=False))
    try:
        await patiently(send, tries=4)
    except (discord.HTTPException, *PASSING) as error:
        log.warning("Could not answer in channel %s: %s", message.channel.id, error)

"""Turns a Discord message into exactly one run, even if the message is seen twice."""

import asyncio
import contextlib
import logging
from functools import partial

import discord

from bot.cards.parts import lines
from bot.client import Client
from bot.context import Asking, gather
from bot.file_warnings import file_warnings
from bot.launch import destination, open_thread, post_request
from bot.mentions import from_person, is_aside, mentions_bot, names_others, replied_to, request_in
from bot.models import DiscordOrigin, MoveCursorBody, RunRequest, Whereabouts
from bot.places import whereabouts
from bot.replies import UserError, explain
from bot.retries import TRANSIENT, retrying
from bot.runtime import Refusal, Runtime
from bot.strings import Strings, locale_for
from bot.text.splitter import split
from bot.transcripts import said_in, transcripts
from bot.uploads import upload

log = logging.getLogger(__name__)

# About five seconds: long enough for the runtime to restart unnoticed.
_QUIET_TRIES = 7


def is_request(message: discord.Message) -> bool:
    """True for a mention, or a thread reply. The runtime decides if the thread is the bot's."""
    if message.guild is None or not from_person(message):
        return False
    if mentions_bot(message):
        return True
    has_content = request_in(message) or message.attachments or message.message_snapshots
    in_thread = isinstance(message.channel, discord.Thread)
    return in_thread and not is_aside(message) and bool(has_content)


async def take(bot: Client, message: discord.Message) -> None:
    """Submits the message, retrying until the runtime answers. A refusal gets a reply."""
    if bot.recent.was_submitted(message):
        return
    locale = await _locale(bot, message)
    submit, t = partial(_submit, bot, message, locale), Strings.of(locale)
    try:
        try:
            where, notes = await retrying(submit, _QUIET_TRIES)
        except TRANSIENT:
            if mentions_bot(message):
                await _say(message, t("intake.delayed"), as_reply=False)
            where, notes = await retrying(submit)
    except (Refusal, UserError) as error:
        if not _should_ignore(message, error):
            # The refusal of a voice message says what to do instead.
            again = (
                t("intake.send_again") if message.attachments and not message.flags.voice else None
            )
            await _say(message, lines(explain(error, t), again), as_reply=True)
            if isinstance(message.channel, discord.Thread):
                await move_cursor(bot.runtime, message.channel.id, message.id)
        return
    bot.recent.note_submitted(message)
    opened = None
    if isinstance(message.channel, discord.Thread):
        # A quick run has no status message, so typing is the only sign that it was received.
        with contextlib.suppress(discord.HTTPException, *TRANSIENT):
            async with asyncio.timeout(2):
                await bot.http.send_typing(message.channel.id)
    else:
        opened = await open_thread(bot, where)
    if notes:
        await _say(message, notes, as_reply=not opened, place=opened)


async def move_cursor(runtime: Runtime, place_id: int, message_id: int) -> None:
    path, body = f"/v1/discord/places/{place_id}/cursor", MoveCursorBody(message_id=str(message_id))
    # If the cursor is not moved, some messages are only read again, which is harmless.
    with contextlib.suppress(Refusal):
        await retrying(partial(runtime.request, "PUT", path, body))


async def _locale(bot: Client, message: discord.Message) -> str:
    """A voice message has no words to tell its language by, so it gets that of its thread."""
    assert message.guild
    usual: object = message.guild.preferred_locale
    if message.flags.voice and isinstance(message.channel, discord.Thread):
        with contextlib.suppress(Refusal, *TRANSIENT):
            known = (await whereabouts(bot.runtime, message.channel, or_parent=False)).conversation
            usual = (known and known.place and known.place.locale) or usual
    return locale_for(message.content, usual)


async def _submit(bot: Client, message: discord.Message, locale: str) -> tuple[DiscordOrigin, str]:
    """Returns the request's origin, and what its author should know of its files and links."""
    asker, place = await _member(message), message.channel
    assert isinstance(place, discord.abc.GuildChannel | discord.Thread)
    runtime, text, heard_until = bot.runtime.acting_for(asker), request_in(message), None
    if isinstance(place, discord.Thread):
        # This raises first, so that nothing is read for an outsider, or in people's own threads.
        known = await whereabouts(runtime, place, or_parent=mentions_bot(message))
        heard_until = _heard_until(bot, message, known)
        if message.id == place.id:
            # The first message of a forum post often leaves the subject to its title.
            text = f"{place.name}\n\n{text}".strip()
    asking = Asking(asker, place, message.id, text, _pointed_to(bot, message), heard_until)
    uploaded = await upload(runtime, message.attachments)
    found = await gather(bot, asking)
    if found.is_empty and not uploaded:
        raise found.refused[0][1] if found.refused else UserError("intake.empty")
    heard = [*uploaded, *found.files]
    title = found.prompt or said_in(heard) or found.subject or (heard[0].name if heard else "")
    locale = locale_for(said_in(heard), locale)
    where = destination(place, message.id, title, locale)
    where.existing_only, where.names_others = not mentions_bot(message), names_others(message)
    files = [file.id for file in uploaded]
    body = RunRequest(prompt=found.prompt, discord=where, attachments=files, context=found.context)
    await post_request(runtime, "/v1/runs", body, title, key=message.id)
    t = Strings.of(locale)
    return where, lines(transcripts(t, heard), file_warnings(t, heard), found.left_out(t))


def _heard_until(bot: Client, message: discord.Message, known: Whereabouts) -> int | None:
    """None if the agent has missed nothing, or the message is only evidence for a draft."""
    if known.conversation and known.conversation.mode == "investigate":
        return None
    until = int(known.heard_until or 0)
    quiet = until and bot.recent.nobody_spoke(message.channel.id, until, message.id)
    return None if quiet and not known.missed_answers else until


def _pointed_to(bot: Client, message: discord.Message) -> list[tuple[str, discord.Message]]:
    forward = message if message.message_snapshots else bot.recent.forward_before(message)
    related = {"forwarded": forward, "replied_to": replied_to(message)}
    return [(relation, other) for relation, other in related.items() if other]


async def _member(message: discord.Message) -> discord.Member:
    """A message read from history comes without its author's roles."""
    if isinstance(message.author, discord.Member):
        return message.author
    assert message.guild
    try:
        return await message.guild.fetch_member(message.author.id)
    except discord.NotFound as error:
        raise UserError("intake.left") from error


def _should_ignore(message: discord.Message, error: Refusal | UserError) -> bool:
    """The bot sees every thread, and must not answer in those that are not its own."""
    not_ours = isinstance(error, Refusal) and error.is_unknown_place
    left = isinstance(error, UserError) and error.key == "intake.left"
    return (not_ours or left) and not mentions_bot(message)


async def _say(
    message: discord.Message,
    text: str,
    *,
    as_reply: bool,
    place: discord.abc.Messageable | None = None,
) -> None:
    """`as_reply` marks the message as handled: catching up skips those that the bot replied to."""
    nonce = f"{message.id}.{2 if place else int(as_reply)}"
    send = partial((place or message.channel).send, suppress_embeds=True)
    if as_reply:
        send = partial(send, reference=message.to_reference(fail_if_not_exists=False))
    try:
        for number, piece in enumerate(split(text)):
            await retrying(partial(send, piece, nonce=f"{nonce}{number or ''}"), tries=4)
    except (discord.HTTPException, *TRANSIENT) as error:
        log.warning("Could not answer in channel %s: %s", message.channel.id, error)

"""Answers to interactions, and the one place where an error becomes a reply."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import discord
from discord import app_commands
from msgspec.structs import replace

from bot.card import Card
from bot.runtime import Refusal, Unreachable
from bot.strings import Strings
from bot.text.markup import plain
from bot.text.splitter import split

log = logging.getLogger(__name__)

_ICONS = {403: "🔒", 429: "⏳"}


class UserError(Exception):
    """An error that the person can correct. They are shown the string `key`."""

    def __init__(self, key: str, /, **fields: object) -> None:
        super().__init__(key)
        self.key, self.fields = key, fields


def strings(interaction: discord.Interaction) -> Strings:
    return Strings.of(interaction.locale)


def explain(error: BaseException, t: Strings) -> str:
    match error:
        case app_commands.CommandInvokeError():
            return explain(error.original, t)
        case UserError():
            return t(error.key, **error.fields)
        case Refusal():
            return _refused(error, t)
        case Unreachable():
            return t("error.unreachable")
        case discord.Forbidden():
            return t("error.permissions")
    log.error("A request failed", exc_info=error)
    return t("error.unexpected")


@contextmanager
def option_for(field: str, option: str) -> Iterator[None]:
    """Makes a refusal of the API's `field` name the command's option instead."""
    try:
        yield
    except Refusal as refusal:
        if (said := refusal.sentence) and said.fields.get("field") == field:
            english, korean = (text.replace(field, option, 1) for text in (said.en, said.ko))
            refusal.sentence = replace(said, en=english, ko=korean)
        raise


def _refused(refusal: Refusal, t: Strings) -> str:
    detail = plain(t.said(refusal.sentence, refusal.detail), 600)
    if (key := f"refusal.{refusal.code}") in t:
        return t(key, detail=detail)
    if refusal.sentence is None:
        return t("refusal.error", detail=detail)
    return f"{_ICONS.get(refusal.status, '⚠️')} {detail}"


async def reply(interaction: discord.Interaction, answer: Card | str) -> None:
    """Answer the person: in private, unless the command was declared `answer="public"`."""
    card = Card(answer) if isinstance(answer, str) else answer
    private = not interaction.extras.get("public")
    pieces = split(card.text)
    for index, piece in enumerate(pieces, 1):
        options: dict[str, Any] = {"ephemeral": private, "suppress_embeds": True}
        if index == len(pieces):
            options |= card.extras()
        if index == 1 and not private:
            last = card if len(pieces) == 1 else Card(piece)
            await interaction.edit_original_response(
                content=piece, view=last.view(), attachments=last.attachments()
            )
        elif interaction.response.is_done():
            await interaction.followup.send(piece, **options)
        else:
            await interaction.response.send_message(piece, **options)


async def tell_everyone(interaction: discord.Interaction, answer: Card | str) -> None:
    """Answers a click or a form with new messages, for everyone in its channel."""
    card = Card(answer) if isinstance(answer, str) else answer
    pieces = split(card.text)
    for index, piece in enumerate(pieces, 1):
        extras = card.extras() if index == len(pieces) else {}
        await interaction.followup.send(piece, suppress_embeds=True, **extras)


def is_private(interaction: discord.Interaction) -> bool:
    """Whether the clicked message is one that only this person sees, which no delivery updates."""
    return bool(interaction.message and interaction.message.flags.ephemeral)


async def redraw(interaction: discord.Interaction, card: Card) -> None:
    """Replaces the clicked message."""
    await interaction.edit_original_response(content=card.text, view=card.view())


async def reply_error(interaction: discord.Interaction, error: BaseException) -> None:
    text = explain(error, strings(interaction))
    try:
        # A public acknowledgement cannot be made private, so it is deleted first.
        if interaction.extras.pop("public", False):
            await interaction.delete_original_response()
        await reply(interaction, text)
    except discord.HTTPException as failure:
        log.warning("Could not tell %s about an error: %s", interaction.user.id, failure)

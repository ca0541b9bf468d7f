"""What the bot shows, before it is cut into Discord messages."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import discord
from discord import ButtonStyle, ui

from bot.text.markup import one_line

Control = ui.Button[Any] | ui.Select[Any]

# Discord's limits on what one message may carry.
MAX_FILES = 10
MAX_FILE_BYTES = 10 * 2**20
MAX_UPLOAD_BYTES = 24 * 2**20
MAX_OPTIONS = 25
# The length limit of a card that is edited later: with its reference, it must fit one message.
CARD_LIMIT = 1900


@dataclass(frozen=True)
class Upload:
    name: str
    data: bytes


@dataclass(frozen=True)
class Card:
    """Long text is split; the controls and files go on the last piece, the pings on the first."""

    text: str
    controls: Sequence[Control] = ()
    files: Sequence[Upload] = ()
    ping_users: Sequence[str] = ()
    ping_roles: Sequence[str] = ()
    # Only updates an existing message. If there is none, nothing is sent.
    edit_only: bool = False
    # Deletes the existing message. One that starts a forum post must stay, and gets the text.
    obsolete: bool = False
    # An edit changes only the controls. It is for text that takes several messages.
    keeps_text: bool = False
    # Sends it to this thread, in place of the one that its delivery names.
    thread_id: int | None = None

    def view(self) -> ui.View:
        view = ui.View(timeout=None)
        for control in self.controls:
            view.add_item(control)
        # discord.py keeps no stopped view in memory; clicks are routed by custom_id instead.
        view.stop()
        return view

    def attachments(self) -> list[discord.File]:
        return [discord.File(io.BytesIO(file.data), file.name) for file in self.files]

    def mentions(self) -> discord.AllowedMentions:
        return discord.AllowedMentions(
            everyone=False,
            users=[discord.Object(user) for user in self.ping_users],
            roles=[discord.Object(role) for role in self.ping_roles],
        )

    def extras(self) -> dict[str, Any]:
        """The arguments that add the controls and files to a `send`."""
        extras: dict[str, Any] = {"view": self.view()} if self.controls else {}
        return extras | ({"files": self.attachments()} if self.files else {})


def button(label: str, custom_id: str, style: ButtonStyle = ButtonStyle.secondary) -> Control:
    return ui.Button(label=one_line(label, 80), custom_id=custom_id, style=style)


def link_button(label: str, url: str | None) -> list[Control]:
    """No button for a URL that would make Discord refuse the whole message."""
    if url and len(url) <= 512 and "." in (urlsplit(url).hostname or ""):
        return [ui.Button(label=label, url=url)]
    return []


def menu(placeholder: str, custom_id: str, options: Sequence[tuple[str, str, str]]) -> Control:
    """`options` are (value, label, description)."""
    return ui.Select(
        custom_id=custom_id,
        placeholder=one_line(placeholder, 150),
        options=[
            discord.SelectOption(
                value=value,
                label=one_line(label, 100) or "–",
                description=one_line(description, 100) or None,
            )
            for value, label, description in options[:MAX_OPTIONS]
        ],
    )


def text_field(
    label: str,
    custom_id: str,
    *,
    hint: str = "",
    value: str = "",
    required: bool = True,
    limit: int = 4000,
    short: bool = False,
) -> ui.Label[Any]:
    box: ui.TextInput[Any] = ui.TextInput(
        custom_id=custom_id,
        style=discord.TextStyle.short if short else discord.TextStyle.paragraph,
        default=value[:limit] or None,
        required=required,
        max_length=limit,
    )
    return ui.Label(
        text=one_line(label, 45), description=one_line(hint, 100) or None, component=box
    )


def modal(title: str, custom_id: str, fields: Sequence[ui.Label[Any]]) -> ui.Modal:
    form = ui.Modal(title=one_line(title, 45), custom_id=custom_id)
    for field in fields:
        form.add_item(field)
    form.stop()
    return form

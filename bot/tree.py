"""Slash commands: described from the strings, grouped by name, and acknowledged before they run."""

from typing import Any

import discord
from discord import app_commands
from discord.app_commands import locale_str

from bot.feature import Answer
from bot.replies import reply_error
from bot.strings import Strings


class Translator(app_commands.Translator):
    async def translate(
        self, string: locale_str, locale: discord.Locale, context: object
    ) -> str | None:
        key = string.extras.get("key")
        return Strings("ko")(key) if key and locale is discord.Locale.korean else None


class Tree(app_commands.CommandTree[Any]):
    def add_slash(self, path: str, method: Any, answer: Answer) -> None:
        group, _, name = path.rpartition(" ")
        key = "command." + path.replace(" ", ".")
        command: app_commands.Command[Any, ..., None] = app_commands.Command(
            name=name, description=_localised(key), callback=method, extras={"answer": answer}
        )
        options = {option.name: _localised(f"{key}.{option.name}") for option in command.parameters}
        app_commands.describe(**options)(command)
        (self._group(group) if group else self).add_command(command)

    def add_message_menu(self, key: str, method: Any, answer: Answer) -> None:
        self.add_command(
            app_commands.ContextMenu(
                name=_localised(key), callback=method, extras={"answer": answer}
            )
        )

    def _group(self, name: str) -> app_commands.Group:
        group = self.get_command(name)
        if not isinstance(group, app_commands.Group):
            group = app_commands.Group(name=name, description=_localised(f"command.{name}"))
            self.add_command(group)
        return group

    async def interaction_check(self, interaction: discord.Interaction) -> bool:
        if interaction.type is discord.InteractionType.application_command and interaction.command:
            await acknowledge(interaction, interaction.command.extras["answer"])
        return True

    async def on_error(
        self, interaction: discord.Interaction, error: app_commands.AppCommandError
    ) -> None:
        await reply_error(interaction, error)


async def acknowledge(interaction: discord.Interaction, answer: Answer) -> None:
    """Responds before the runtime is called, since Discord allows only three seconds."""
    if answer == "modal":
        return
    if answer == "public":
        # A real message rather than "thinking…", so that a thread can start from it at once.
        response = await interaction.response.send_message("⏳", suppress_embeds=True)
        interaction.extras.update(public=True, message_id=response.message_id)
    else:
        await interaction.response.defer(ephemeral=True)
    # A member's roles are known only once their server has arrived over the gateway.
    await interaction.client.wait_until_ready()


def _localised(key: str) -> locale_str:
    return locale_str(Strings("en")(key), key=key)

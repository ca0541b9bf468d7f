"""/write: documents instead of commits."""

import discord
from discord import app_commands

from bot.cards.parts import dotted
from bot.client import Client
from bot.feature import Feature, command
from bot.launch import start_run
from bot.models import Preset, RunRequest
from bot.places import choices
from bot.replies import UserError
from bot.runtime import Refusal, Unreachable
from bot.text.markup import fence


async def preset_choices(
    interaction: discord.Interaction, typed: str
) -> list[app_commands.Choice[str]]:
    bot = interaction.client
    assert isinstance(bot, Client)
    try:
        presets = await bot.runtime.acting_for(interaction.user).items(Preset, "/v1/writers")
    except (Refusal, Unreachable):
        return []  # Autocomplete has no way to show an error.
    return choices(((each.name, dotted(each.name, each.description)) for each in presets), typed)


class Write(Feature):
    @command("write", answer="public")
    @app_commands.autocomplete(preset=preset_choices)
    async def write(
        self,
        interaction: discord.Interaction,
        task: str,
        topic: str | None = None,
        paths: str = "",
        preset: str | None = None,
        file: discord.Attachment | None = None,
    ) -> None:
        declared = [path.strip() for path in paths.split(",") if path.strip()]
        request = RunRequest(
            kind="write", prompt=task, topic=topic, paths=declared or None, preset=preset
        )
        try:
            await start_run(interaction, request, files=[file])
        except Refusal as refusal:
            if refusal.code != "topic_required":
                raise
            # Discord has cleared the input by now, so the reply repeats the task for copying.
            raise UserError("write.no_topic", task=fence(task)) from refusal

"""/write: documents instead of commits."""

import discord
from discord import app_commands

from bot.app import Simdeong
from bot.feature import Feature, command
from bot.launch import start_run
from bot.places import choices
from bot.replies import Mistake
from bot.runtime import Json, Refusal, Unreachable
from bot.text.markup import fence


async def preset_choices(
    interaction: discord.Interaction, typed: str
) -> list[app_commands.Choice[str]]:
    bot = interaction.client
    assert isinstance(bot, Simdeong)
    try:
        presets = await bot.runtime.acting_for(interaction.user).items("/v1/writers")
    except (Refusal, Unreachable):
        return []  # Autocomplete has no way to show an error.
    labelled = (
        (preset["name"], " · ".join(filter(None, [preset["name"], preset["description"]])))
        for preset in presets
    )
    return choices(labelled, typed)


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
        fields: Json = {
            "kind": "write",
            "topic": topic,
            "paths": declared or None,
            "preset": preset,
        }
        try:
            await start_run(interaction, task, files=[file], **fields)
        except Refusal as refusal:
            if refusal.code != "topic_required":
                raise
            # Discord has emptied the box by now, so the answer gives their words back.
            raise Mistake("write.no_topic", task=fence(task)) from refusal

"""/consult: two agents discuss a question."""

import discord
from discord import app_commands

from bot.feature import Feature, command
from bot.launch import start_run


class Consult(Feature):
    @command("consult", answer="public")
    async def consult(
        self,
        interaction: discord.Interaction,
        question: str,
        rounds: app_commands.Range[int, 1, 5] | None = None,
        file: discord.Attachment | None = None,
    ) -> None:
        await start_run(interaction, question, files=[file], kind="consult", rounds=rounds)

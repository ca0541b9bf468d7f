"""/consult: two agents discuss a question."""

import discord
from discord import app_commands

from bot.feature import Feature, command
from bot.launch import start_run
from bot.models import RunRequest


class Consult(Feature):
    @command("consult", answer="public")
    async def consult(
        self,
        interaction: discord.Interaction,
        question: str,
        rounds: app_commands.Range[int, 1, 5] | None = None,
        file: discord.Attachment | None = None,
    ) -> None:
        request = RunRequest(kind="consult", prompt=question, rounds=rounds)
        await start_run(interaction, request, files=[file])

"""/reload: an admin has the runtime read its config again."""

import discord

from bot.cards.parts import lines
from bot.feature import Feature, command
from bot.models import Reloaded
from bot.replies import reply, strings
from bot.text.markup import code

_LISTED = 12


class Reload(Feature):
    @command("reload")
    async def reload(self, interaction: discord.Interaction) -> None:
        t, runtime = strings(interaction), self.bot.runtime.acting_for(interaction.user)
        done = await runtime.post_for(Reloaded, "/v1/reload")

        def named(keys: list[str]) -> str:
            return ", ".join(map(code, keys[:_LISTED])) + " …" * (len(keys) > _LISTED)

        stranded = [each.project for each in done.stranded]
        text = lines(
            t("reload.changed", keys=named(done.changed)) if done.changed else t("reload.same"),
            t("reload.restart", keys=named(done.needs_restart)) if done.needs_restart else None,
            t("reload.stranded", projects=named(stranded)) if stranded else None,
        )
        await reply(interaction, text)

"""Tells the runtime that someone is typing in a thread, so that its engine starts ahead."""

from contextlib import suppress

import discord

from bot.feature import Feature
from bot.models import Whereabouts
from bot.runtime import Refusal, Unreachable


class TypingHints(Feature):
    @Feature.listener()
    async def on_typing(
        self, channel: object, user: discord.User | discord.Member, _: object
    ) -> None:
        if user.bot or not isinstance(channel, discord.Thread):
            return
        runtime = self.bot.runtime.acting_for(user)
        # It is only a hint. If it is refused or lost, the message that follows says why.
        with suppress(Refusal, Unreachable):
            here = await runtime.get(Whereabouts, f"/v1/discord/places/{channel.id}")
            if here.conversation:
                await runtime.post(f"/v1/conversations/{here.conversation.id}/warm-up")

"""Moves the demo's page between the channel and its threads, for which simcord has no sidebar."""

from typing import Any

import discord
import simcord

from bot.card import Card, button
from bot.client import Client
from bot.feature import Feature, handles

_THREADS_OFFERED = 9
_NEED_THE_CHANNEL = ("help", "investigate", "investigation import")


class Places(Feature):
    def __init__(
        self, bot: Client, preview: simcord.Preview, channel: simcord.ChannelHandle, hint: str
    ) -> None:
        super().__init__(bot)
        self._preview, self._channel, self._hint = preview, channel, hint
        self._offered: discord.Message | None = None

    async def offer(self) -> None:
        """Puts a button for each other place at the end of the one that is shown."""
        here = self._preview.channel.id
        places = [self._channel, *self._channel.threads[-_THREADS_OFFERED:]]
        buttons = [button(f"# {p.name}"[:32], f"show:{p.id}") for p in places if p.id != here]
        sent = await self.bot.get_partial_messageable(here).send(
            self._hint, **Card("", buttons).extras()
        )
        earlier, self._offered = self._offered, sent
        if earlier:
            await earlier.delete()

    @handles("show")
    async def clicked(self, interaction: discord.Interaction, place_id: str) -> None:
        await self._show(int(place_id))

    @Feature.listener()
    async def on_thread_create(self, thread: discord.Thread) -> None:
        await self._show(thread.id)

    @Feature.listener()
    async def on_app_command_completion(self, used: discord.Interaction, command: Any) -> None:
        if command.qualified_name in _NEED_THE_CHANNEL and used.channel_id != self._channel.id:
            await self.offer()

    async def _show(self, place_id: int) -> None:
        places = {place.id: place for place in (self._channel, *self._channel.threads)}
        self._preview.channel = places[place_id]
        # simcord, whose version is pinned, has no public way to move a page that is open.
        for page in self._preview._pages.values():
            page.channel_id, page.target_id, page.window_end_id = place_id, None, None
            page.generation += 1
        await self.offer()

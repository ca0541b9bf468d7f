"""A change's files and their diffs, in private messages that a phone can read."""

import asyncio

import discord

from bot import patches
from bot.cards.files import Menus, diff_page, files_page, page_count
from bot.feature import Feature, chosen, handles
from bot.patches import FileDiff
from bot.replies import UserError, redraw, reply, strings
from bot.runtime import segment


class Files(Feature):
    @handles("files")
    async def list_files(self, interaction: discord.Interaction, run_id: str) -> None:
        await self._list(interaction, *_of_run(run_id))

    @handles("file")
    async def show_file(self, interaction: discord.Interaction, run_id: str) -> None:
        await self._show(interaction, *_of_run(run_id))

    @handles("since")
    async def list_since_last(self, interaction: discord.Interaction, approval_id: str) -> None:
        await self._list(interaction, *_since_last(approval_id))

    @handles("since-file")
    async def show_since_last(self, interaction: discord.Interaction, approval_id: str) -> None:
        await self._show(interaction, *_since_last(approval_id))

    @handles("edits")
    async def list_offered(self, interaction: discord.Interaction, offer_id: str) -> None:
        """An edit to one file is shown at once."""
        route, menus = _of_offer(offer_id)
        diffs = await self._diffs(interaction, route)
        if len(diffs) > 1:
            await self._list(interaction, route, menus)
        else:
            parts = await asyncio.to_thread(diffs[0].parts)
            await reply(interaction, diff_page(strings(interaction), diffs[0], 0, parts, 0, menus))

    @handles("edits-file")
    async def show_offered(self, interaction: discord.Interaction, offer_id: str) -> None:
        await self._show(interaction, *_of_offer(offer_id))

    async def _list(self, interaction: discord.Interaction, route: str, menus: Menus) -> None:
        """A card's button opens the list, and the list's own menu turns its pages."""
        t, diffs = strings(interaction), await self._diffs(interaction, route)
        if interaction.data and interaction.data.get("values"):
            page = _position(chosen(interaction), page_count(diffs))
            await redraw(interaction, files_page(t, diffs, page, menus))
        else:
            await reply(interaction, files_page(t, diffs, 0, menus))

    async def _show(self, interaction: discord.Interaction, route: str, menus: Menus) -> None:
        diffs = await self._diffs(interaction, route)
        file, _, page = chosen(interaction).partition(".")
        at = _position(file, len(diffs))
        parts = await asyncio.to_thread(diffs[at].parts)
        part = _position(page, len(parts) or 1)
        await reply(interaction, diff_page(strings(interaction), diffs[at], at, parts, part, menus))

    async def _diffs(self, interaction: discord.Interaction, route: str) -> list[FileDiff]:
        patch = await self.runtime(interaction).download(route)
        if not patch:
            raise UserError("files.none")
        return await asyncio.to_thread(patches.parse, patch)


def _of_run(run_id: str) -> tuple[str, Menus]:
    return f"/v1/runs/{segment(run_id)}/diff", Menus(f"files:{run_id}", f"file:{run_id}")


def _of_offer(offer_id: str) -> tuple[str, Menus]:
    menus = Menus(f"edits:{offer_id}", f"edits-file:{offer_id}")
    return f"/v1/offers/{segment(offer_id)}/diff", menus


def _since_last(approval_id: str) -> tuple[str, Menus]:
    menus = Menus(f"since:{approval_id}", f"since-file:{approval_id}")
    return f"/v1/approvals/{segment(approval_id)}/since-last", menus


def _position(value: str, count: int) -> int:
    if not (value.isdecimal() and int(value) < count):
        raise UserError("error.unknown_control")
    return int(value)

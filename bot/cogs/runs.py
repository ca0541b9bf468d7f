"""A run's status and result, their buttons, and the /run commands."""

import asyncio
from dataclasses import replace

import discord
from discord import app_commands

from bot import patches
from bot.card import CARD_LIMIT, MAX_UPLOAD_BYTES, Card
from bot.cards.parts import lines
from bot.cards.result import failed_its_checks, result_card
from bot.cards.shown import Shown
from bot.cards.status import status_card
from bot.delivery import Delivery
from bot.downloads import outputs_of, patch_file, patch_of
from bot.feature import Feature, command, handles, renders
from bot.models import Artifact, Resume, Run, RunPage, ShownFile, SteerRunBody, Stop
from bot.offers import with_edits
from bot.places import Place, place_of
from bot.replies import UserError, is_private, reply, strings
from bot.runtime import segment
from bot.text.markup import excerpt, fence, length, quote, visible


class Runs(Feature):
    @renders("status")
    async def status(self, delivery: Delivery) -> Card:
        assert delivery.run
        return status_card(delivery.strings, delivery.run, delivery.link)

    @renders("result")
    async def result(self, delivery: Delivery) -> Card:
        assert delivery.run
        assert delivery.run.result
        run, result = delivery.run, delivery.run.result
        # The screenshots of a change that landed are on its card already.
        evidence = result.evidence if result.outcome == "failed" or result.reviewed else []
        wanted: list[Artifact | ShownFile] = [*result.artifacts, *evidence, *Shown.of(run).files]
        patch = await patch_of(self.bot.runtime, run.id) if failed_its_checks(result) else b""
        diffs = await asyncio.to_thread(patches.parse, patch) if patch else []
        outputs = await outputs_of(self.bot.runtime, run.id, wanted, MAX_UPLOAD_BYTES - len(patch))
        outputs = replace(outputs, files=[*patch_file(patch), *outputs.files])
        remaining = await with_edits(self.bot.runtime, delivery.next_steps)
        card = result_card(delivery.strings, run, delivery.link, outputs, diffs, remaining)
        # A result is edited as its buttons are used. One that someone deleted stays deleted.
        is_long = length(card.text) > CARD_LIMIT
        return replace(card, edit_only=bool(delivery.message_id), keeps_text=is_long)

    @handles("stop")
    async def stop_clicked(self, interaction: discord.Interaction, run_id: str) -> None:
        await self.runtime(interaction).post(f"/v1/runs/{segment(run_id)}/cancel")

    @handles("resume")
    async def resume_clicked(self, interaction: discord.Interaction, run_id: str) -> None:
        await self._go_on(interaction, run_id, "resume")

    @handles("resume_at_reset")
    async def resume_at_reset_clicked(self, interaction: discord.Interaction, run_id: str) -> None:
        await self._go_on(interaction, run_id, "resume", Resume(at_reset=True))

    @handles("resume_on_other")
    async def resume_on_other_clicked(self, interaction: discord.Interaction, run_id: str) -> None:
        result = (await self.runtime(interaction).get(Run, f"/v1/runs/{segment(run_id)}")).result
        limit = result.usage_limit if result else None
        how = Resume(engine=limit.other_engine if limit else None)
        await self._go_on(interaction, run_id, "resume", how)

    @handles("override")
    async def override_clicked(self, interaction: discord.Interaction, run_id: str) -> None:
        await self._go_on(interaction, run_id, "override")

    @handles("reopen")
    async def reopen_clicked(self, interaction: discord.Interaction, run_id: str) -> None:
        await self._go_on(interaction, run_id, "reopen")

    @handles("land_in_scope")
    async def land_in_scope_clicked(self, interaction: discord.Interaction, run_id: str) -> None:
        await self._go_on(interaction, run_id, "land-in-scope")

    @handles("request_paths")
    async def request_paths_clicked(self, interaction: discord.Interaction, run_id: str) -> None:
        await self._go_on(interaction, run_id, "request-paths")

    @handles("repair")
    async def repair_clicked(self, interaction: discord.Interaction, run_id: str) -> None:
        await self._go_on(interaction, run_id, "repair")

    @handles("reassign")
    async def reassign_clicked(self, interaction: discord.Interaction, run_id: str) -> None:
        await self._go_on(interaction, run_id, "reassign")

    async def _go_on(
        self, interaction: discord.Interaction, run_id: str, route: str, how: Resume | None = None
    ) -> None:
        """The runtime then has the card drawn again, without the buttons that no longer work."""
        await self.runtime(interaction).post(f"/v1/runs/{segment(run_id)}/{route}", how)

    @handles("offer")
    async def offer_clicked(self, interaction: discord.Interaction, offer_id: str) -> None:
        await self._take(interaction, offer_id, "accept")

    @handles("join")
    async def join_clicked(self, interaction: discord.Interaction, offer_id: str) -> None:
        await self._take(interaction, offer_id, "join")

    async def _take(self, interaction: discord.Interaction, offer_id: str, route: str) -> None:
        await self.runtime(interaction).post(f"/v1/offers/{segment(offer_id)}/{route}")
        if interaction.message and is_private(interaction):
            view = discord.ui.View.from_message(interaction.message, timeout=None)
            for control in view.children:
                if isinstance(control, discord.ui.Button) and offer_id in (control.custom_id or ""):
                    view.remove_item(control)
            view.stop()
            await interaction.edit_original_response(view=view)

    @command("run stop")
    async def stop(self, interaction: discord.Interaction, everything: bool = False) -> None:
        place = await place_of(interaction)
        path = f"/v1/conversations/{place.conversation_id}/stop"
        stopped = await place.runtime.post_for(RunPage, path, Stop(everything=everything))
        if not stopped.items:
            raise UserError("run.idle")
        await reply(interaction, strings(interaction)("run.stopping", count=len(stopped.items)))

    @command("run steer", answer="public")
    async def steer(
        self, interaction: discord.Interaction, text: app_commands.Range[str, 1]
    ) -> None:
        place = await place_of(interaction)
        queue = await _queue(place)
        # A turn that waits for an answer or for a command's approval is in progress too.
        if not (begun := [run for run in queue if run.state != "queued"]):
            raise UserError("refusal.not_running")
        at_work = next((run for run in begun[::-1] if run.state == "running"), begun[-1])
        await place.runtime.post(f"/v1/runs/{at_work.id}/steer", SteerRunBody(text=text))
        await reply(interaction, lines(strings(interaction)("run.steered"), quote(text, 900, 12)))

    @command("run diff")
    async def diff(self, interaction: discord.Interaction) -> None:
        place, t = await place_of(interaction), strings(interaction)
        patch = await place.runtime.download(f"/v1/conversations/{place.conversation_id}/diff")
        if not patch:
            raise UserError("run.no_diff")
        text = patch[:8000].decode(errors="replace").replace("\t", "    ").rstrip("\n")
        start, cut = excerpt(visible(text), 1500, 40)
        files = patch_file(patch)
        note = t("run.diff_cut" if files else "run.diff_too_large") if cut else None
        await reply(interaction, Card(lines(fence(start, "diff"), note), files=files))


async def _queue(place: Place) -> list[Run]:
    runs = await place.runtime.items(Run, f"/v1/conversations/{place.conversation_id}/queue")
    if not runs:
        raise UserError("run.idle")
    return runs

"""What people do with a change besides voting: read it, edit it, send it back, waive an alarm."""

import discord
from msgspec import convert

from bot.approval_cards import redraw_copy
from bot.cards.message import edit_form, full_text, request_form
from bot.cards.suspects import waived_card, waiver_form
from bot.feature import Feature, chosen, filled, handles, in_time_for_form
from bot.forms import open_form, require_permission
from bot.models import (
    Approval,
    LandDetails,
    Waived,
    WaiverRequest,
    Wording,
)
from bot.replies import UserError, is_private, reply, strings, tell_everyone
from bot.runtime import segment
from bot.sending_back import send_back


class Changes(Feature):
    @handles("text")
    async def show_text(self, interaction: discord.Interaction, approval_id: str) -> None:
        details = _details(await self._approval(interaction, approval_id))
        await reply(interaction, full_text(strings(interaction), details))

    @handles("edit", answer="modal")
    async def ask_for_words(self, interaction: discord.Interaction, approval_id: str) -> None:
        async with in_time_for_form():
            await require_permission(self.runtime(interaction), "edit", approval_id)
            approval = await self._approval(interaction, approval_id)
        form = edit_form(strings(interaction), approval.id, _details(approval))
        await interaction.response.send_modal(form)

    @handles("edited")
    async def edit(self, interaction: discord.Interaction, approval_id: str) -> None:
        typed, path = filled(interaction), f"/v1/approvals/{segment(approval_id)}/edit"
        words = Wording(title=typed.get("title"), description=typed.get("description"))
        approval = await self.runtime(interaction).post_for(Approval, path, words)
        if approval.id == approval_id:
            raise UserError("land.not_edited")
        if is_private(interaction):
            await redraw_copy(interaction, self.runtime(interaction), approval.id)

    @handles("changes", answer="modal")
    async def ask_what(self, interaction: discord.Interaction, approval_id: str) -> None:
        form = request_form(strings(interaction), approval_id)
        await open_form(interaction, self.runtime(interaction), "request-changes", form)

    @handles("requested")
    async def request_changes(self, interaction: discord.Interaction, approval_id: str) -> None:
        await send_back(interaction, self.runtime(interaction), approval_id)

    @handles("waive", answer="modal")
    async def ask_why(self, interaction: discord.Interaction, _: str) -> None:
        form = waiver_form(strings(interaction), chosen(interaction)[:64])
        await open_form(interaction, self.runtime(interaction), "waive", form)

    @handles("waiver")
    async def waive(self, interaction: discord.Interaction, suspect_id: str) -> None:
        body = WaiverRequest(reason=filled(interaction).get("reason", "").strip() or None)
        path = f"/v1/suspects/{segment(suspect_id)}/waive"
        waived = await self.runtime(interaction).post_for(Waived, path, body)
        await tell_everyone(interaction, waived_card(strings(interaction), waived))

    async def _approval(self, interaction: discord.Interaction, approval_id: str) -> Approval:
        path = f"/v1/approvals/{segment(approval_id)}"
        return await self.runtime(interaction).get(Approval, path)


def _details(approval: Approval) -> LandDetails:
    if approval.kind != "land":
        raise UserError("refusal.not_a_change")
    return convert(approval.details, LandDetails)

"""The buttons of a plan's card."""

import discord
from msgspec import convert

from bot.approval_cards import decide
from bot.card import modal, text_field
from bot.cards.plan import full_plan
from bot.feature import Feature, handles
from bot.forms import open_form
from bot.models import Approval, Ballot, PlanDetails
from bot.replies import reply, strings
from bot.runtime import segment
from bot.sending_back import send_back


class Plans(Feature):
    @handles("plan_start")
    async def start(self, interaction: discord.Interaction, approval_id: str) -> None:
        await decide(
            interaction, self.runtime(interaction), approval_id, Ballot(decision="approve")
        )

    @handles("plan_discard")
    async def discard(self, interaction: discord.Interaction, approval_id: str) -> None:
        await decide(interaction, self.runtime(interaction), approval_id, Ballot(decision="deny"))

    @handles("plan_text")
    async def show_text(self, interaction: discord.Interaction, approval_id: str) -> None:
        path = f"/v1/approvals/{segment(approval_id)}"
        plan = convert((await self.runtime(interaction).get(Approval, path)).details, PlanDetails)
        await reply(interaction, full_plan(strings(interaction), plan))

    @handles("plan_revise", answer="modal")
    async def ask_what(self, interaction: discord.Interaction, approval_id: str) -> None:
        t = strings(interaction)
        field = text_field(t("plan.revise_what"), "text", hint=t("plan.revise_hint"))
        form = modal(t("plan.revise_form"), f"plan_revised:{approval_id}", [field])
        await open_form(interaction, self.runtime(interaction), "request-changes", form)

    @handles("plan_revised")
    async def revise(self, interaction: discord.Interaction, approval_id: str) -> None:
        await send_back(interaction, self.runtime(interaction), approval_id)

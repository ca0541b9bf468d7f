"""Approval cards and their buttons. A button carries an id; the runtime judges each click."""

from dataclasses import replace

import discord

from bot.approval_cards import decide, fetch_card
from bot.card import Card, modal, text_field
from bot.delivery import Delivery
from bot.feature import Feature, filled, handles, renders
from bot.forms import open_form
from bot.models import Ballot
from bot.replies import strings


class Approvals(Feature):
    @renders("approval")
    async def render(self, delivery: Delivery) -> Card:
        assert delivery.approval
        t, approval = delivery.strings, delivery.approval
        runtime, is_edit = self.bot.runtime, bool(delivery.message_id)
        card = await fetch_card(
            runtime,
            t,
            approval,
            delivery.approvers,
            delivery.link,
            delivery.run,
            delivery.next_steps,
            is_edit,
        )
        # A card that someone deleted comes back only while it still needs a decision.
        return replace(card, edit_only=is_edit and approval.state != "pending")

    @handles("approve")
    async def approve(self, interaction: discord.Interaction, approval_id: str) -> None:
        await decide(
            interaction, self.runtime(interaction), approval_id, Ballot(decision="approve")
        )

    @handles("deny", answer="modal")
    async def ask_why(self, interaction: discord.Interaction, approval_id: str) -> None:
        t = strings(interaction)
        reason = text_field(t("approval.reason"), "reason", required=False, limit=500)
        form = modal(t("approval.deny"), f"denial:{approval_id}", [reason])
        await open_form(interaction, self.runtime(interaction), "deny", form)

    @handles("denial")
    async def deny(self, interaction: discord.Interaction, approval_id: str) -> None:
        reason = filled(interaction).get("reason", "").strip() or None
        await decide(
            interaction,
            self.runtime(interaction),
            approval_id,
            Ballot(decision="deny", reason=reason),
        )

"""Approval cards and their buttons. A button carries an id; the runtime judges each click."""

from dataclasses import replace
from functools import partial

import discord

from bot.card import MAX_FILE_BYTES, MAX_UPLOAD_BYTES, Card, menu, modal, text_field
from bot.cards.approval import approval_card, details_of, subject, worker_of
from bot.cards.files import SMALL_PATCH_BYTES, files_of, may_be_small
from bot.cards.parts import delegated, dotted, lines, listed, when, who
from bot.cards.result import Outputs
from bot.cards.shown import Shown
from bot.delivery import Delivery
from bot.downloads import outputs_of, patch_file, patch_of
from bot.feature import Feature, chosen, command, filled, handles, renders
from bot.links import page_link
from bot.models import Approval, Approvers, Artifact, Ballot, LandDetails, Run
from bot.places import place_of
from bot.replies import UserError, is_private, redraw, reply, strings
from bot.runtime import Runtime, segment
from bot.strings import Strings
from bot.text.markup import code, plain


class Approvals(Feature):
    @renders("approval")
    async def render(self, delivery: Delivery) -> Card:
        assert delivery.approval
        t, approval = delivery.strings, delivery.approval
        runtime, is_edit = self.bot.runtime, bool(delivery.message_id)
        card = await _card(
            runtime, t, approval, delivery.approvers, delivery.link, delivery.run, is_edit
        )
        # A card that someone deleted comes back only while it still needs a decision.
        return replace(card, edit_only=is_edit and approval.state != "pending")

    @handles("approve")
    async def approve(self, interaction: discord.Interaction, approval_id: str) -> None:
        await self._decide(interaction, approval_id, Ballot(decision="approve"))

    @handles("deny", answer="modal")
    async def ask_why(self, interaction: discord.Interaction, approval_id: str) -> None:
        t = strings(interaction)
        reason = text_field(t("approval.reason"), "reason", required=False, limit=500)
        await interaction.response.send_modal(
            modal(t("approval.deny"), f"denial:{approval_id}", [reason])
        )

    @handles("denial")
    async def deny(self, interaction: discord.Interaction, approval_id: str) -> None:
        reason = filled(interaction).get("reason", "").strip() or None
        await self._decide(interaction, approval_id, Ballot(decision="deny", reason=reason))

    async def _decide(
        self, interaction: discord.Interaction, approval_id: str, vote: Ballot
    ) -> None:
        path = f"/v1/approvals/{segment(approval_id)}/decision"
        approval = await self.runtime(interaction).post_for(Approval, path, vote)
        if is_private(interaction):
            await redraw(interaction, approval_card(strings(interaction), approval, None))

    @command("team approvals")
    async def waiting(self, interaction: discord.Interaction) -> None:
        place, t = await place_of(interaction), strings(interaction)
        project = place.project.name
        pending = await place.runtime.items(
            Approval, "/v1/approvals", project=project, state="pending"
        )
        if not pending:
            raise UserError("approval.none")

        def line(approval: Approval) -> str:
            expiry = t("approval.expires", when=when(approval.expires_at))
            worker = worker_of(details_of(approval))
            facts = dotted(worker and code(worker, 40), who(approval.requester), expiry)
            return lines(f"**{kind(approval)}** {plain(subject(approval), 60)}", f"-# {facts}")

        def kind(approval: Approval) -> str:
            return t(f"approval.kind.{approval.kind}")

        options = [(each.id, subject(each), kind(each)) for each in pending]
        text = lines(t("approval.waiting", count=len(pending)), listed(t, pending, line, 10))
        await reply(interaction, Card(text, [menu(t("approval.open"), "approval:", options)]))

    @handles("approval")
    async def show(self, interaction: discord.Interaction, _: str) -> None:
        runtime = self.runtime(interaction)
        approval = await runtime.get(Approval, f"/v1/approvals/{segment(chosen(interaction))}")
        run_id = approval.run_id
        link = await page_link(runtime, f"/v1/runs/{run_id}") if run_id else None
        run = await runtime.get(Run, f"/v1/runs/{run_id}") if run_id else None
        card = await _card(runtime, strings(interaction), approval, None, link, run)
        await reply(interaction, card)


async def _card(
    runtime: Runtime,
    t: Strings,
    approval: Approval,
    approvers: Approvers | None,
    link: str | None,
    run: Run | None,
    is_edit: bool = False,
) -> Card:
    run_id, details = approval.run_id, details_of(approval)
    pending, shown = approval.state == "pending", Shown.of(run, approval.id)
    evidence: list[Artifact] = []
    patch, diff = b"", ""
    if run_id and isinstance(details, LandDetails) and pending:
        small, evidence = may_be_small(files_of(details)), details.evidence
        # An edit attaches nothing, so it needs the patch only if the card shows it.
        if small or not is_edit:
            most = SMALL_PATCH_BYTES if is_edit else MAX_FILE_BYTES
            patch = await patch_of(runtime, run_id, most)
        diff = patch.decode(errors="replace") if small and len(patch) <= SMALL_PATCH_BYTES else ""
    outputs = Outputs()
    if run_id:
        room = MAX_UPLOAD_BYTES - MAX_FILE_BYTES
        outputs = await outputs_of(runtime, run_id, [*evidence, *shown.files], room)
    files, notes = [*patch_file(patch), *outputs.files], partial(shown.on_card, t, outputs.links)
    return approval_card(t, approval, approvers, link, diff, files, delegated(t, run), notes)

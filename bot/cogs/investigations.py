"""/investigate, the /investigation commands, and the buttons of an investigation's cards."""

from collections.abc import Sequence
from typing import Any

import discord
from msgspec import Struct, convert, json
from msgspec.structs import replace

from bot.card import MAX_FILE_BYTES, Card, Upload, modal, text_field
from bot.cards.investigation import batch_card, brief_card, checklist_card, entry_card, tracker_card
from bot.delivery import Delivery
from bot.feature import Feature, command, filled, handles, renders
from bot.launch import announce, content_of, destination_of, upload
from bot.models import (
    Attachment,
    DiscordOrigin,
    Evidence,
    Intake,
    Investigation,
    InvestigationPayload,
    Marks,
    Overview,
    Reason,
)
from bot.places import place_of
from bot.replies import UserError, reply, strings
from bot.runtime import segment

_ROUTE = "/v1/investigations"


class Investigations(Feature):
    @renders("investigation")
    async def render(self, delivery: Delivery) -> Card:
        t, payload = delivery.strings, convert(delivery.payload, InvestigationPayload)
        path = f"{_ROUTE}/{payload.investigation_id}"
        case = await self.bot.runtime.get(Overview, path)
        if payload.card == "batch":
            return batch_card(t, case, str(payload.about), payload.fate)
        entry = case.audit[int(payload.about) - 1]
        if payload.card == "checklist":
            return checklist_card(t, case, entry)
        if payload.card == "tracker":
            return tracker_card(t, case, entry)
        files = []
        if entry.state in ("resolved", "escalated", "abandoned"):
            files = [Upload("report.md", await self.bot.runtime.download(f"{path}/report"))]
        return entry_card(t, case, entry, files)

    @command("investigate", answer="public")
    async def investigate(
        self, interaction: discord.Interaction, symptom: str, file: discord.Attachment | None = None
    ) -> None:
        runtime = self.runtime(interaction)
        where = await _destination(interaction, symptom)
        uploaded = await upload(runtime, [file] if file else [])
        body = Intake(symptom=symptom, attachments=[each.id for each in uploaded], discord=where)
        await _announce(
            interaction, await runtime.post_for(Overview, _ROUTE, body), where, uploaded
        )

    @command("investigation import", answer="public")
    async def import_(self, interaction: discord.Interaction, file: discord.Attachment) -> None:
        where = await _destination(interaction, file.filename)
        case = await self.runtime(interaction).post_for(
            Overview,
            f"{_ROUTE}/import",
            await content_of(file),
            discord=json.encode(where).decode(),
        )
        await _announce(interaction, case, where)

    @command("investigation brief")
    async def brief(self, interaction: discord.Interaction) -> None:
        case = await self.runtime(interaction).get(Overview, f"{_ROUTE}/{await _here(interaction)}")
        await reply(interaction, brief_card(strings(interaction), case))

    @command("investigation export")
    async def export(self, interaction: discord.Interaction) -> None:
        here = await _here(interaction)
        data = await self.runtime(interaction).download(f"{_ROUTE}/{here}/export")
        if len(data) > MAX_FILE_BYTES:
            raise UserError("investigation.export_too_large", route=f"{_ROUTE}/{here}/export")
        text = strings(interaction)("investigation.exported")
        await reply(interaction, Card(text, files=[Upload(f"{here}.zip", data)]))

    @command("investigation escalate")
    async def escalate(self, interaction: discord.Interaction, reason: str = "") -> None:
        await self._command(interaction, "escalate", reason)

    @command("investigation abandon")
    async def abandon(self, interaction: discord.Interaction, reason: str = "") -> None:
        await self._command(interaction, "abandon", reason)

    @command("investigation reopen")
    async def reopen(self, interaction: discord.Interaction, reason: str = "") -> None:
        await self._command(interaction, "reopen", reason)

    async def _command(self, interaction: discord.Interaction, action: str, reason: str) -> None:
        await self._act(interaction, await _here(interaction), action, Reason(reason=reason))
        await reply(interaction, strings(interaction)("investigation.done"))

    @handles("inv-submit")
    async def submit_clicked(self, interaction: discord.Interaction, target: str) -> None:
        await self._act(interaction, target, "evidence", Evidence())

    @handles("inv-retry")
    async def retry_clicked(self, interaction: discord.Interaction, target: str) -> None:
        await self._act(interaction, target, "retry", Reason())

    @handles("inv-take")
    async def take_over_clicked(self, interaction: discord.Interaction, target: str) -> None:
        case = await self.runtime(interaction).get(Overview, f"{_ROUTE}/{segment(target)}")
        if case.owner.id == f"discord:{interaction.user.id}":
            await reply(interaction, brief_card(strings(interaction), case))
        else:
            await self._act(interaction, target, "take-over", Reason())

    @handles("inv-reopen", answer="modal")
    async def reopen_clicked(self, interaction: discord.Interaction, target: str) -> None:
        t = strings(interaction)
        why = text_field(t("investigation.why"), "reason", required=False)
        form = modal(t("investigation.reopen"), f"inv-reason:{target}", [why])
        await interaction.response.send_modal(form)

    @handles("inv-reason")
    async def reason_given(self, interaction: discord.Interaction, target: str) -> None:
        reason = filled(interaction).get("reason", "")
        await self._act(interaction, target, "reopen", Reason(reason=reason))

    @handles("inv-discard")
    async def discard_clicked(self, interaction: discord.Interaction, target: str) -> None:
        investigation, _, batch = map(segment, target.partition(":"))
        await self.runtime(interaction).request("DELETE", f"{_ROUTE}/{investigation}/draft/{batch}")

    @handles("inv-done")
    async def mark_done(self, interaction: discord.Interaction, target: str) -> None:
        await self._mark(interaction, target, "done")

    @handles("inv-impossible")
    async def mark_impossible(self, interaction: discord.Interaction, target: str) -> None:
        await self._mark(interaction, target, "impossible")

    @handles("inv-open")
    async def unmark(self, interaction: discord.Interaction, target: str) -> None:
        await self._mark(interaction, target, "open")

    async def _mark(self, interaction: discord.Interaction, target: str, mark: str) -> None:
        data: Any = interaction.data
        marks = dict.fromkeys(data["values"], mark)
        await self._act(interaction, target, "checks", Marks(marks=marks))

    async def _act(
        self, interaction: discord.Interaction, investigation: str, action: str, body: Struct
    ) -> None:
        await self.runtime(interaction).post(f"{_ROUTE}/{segment(investigation)}/{action}", body)


async def _destination(interaction: discord.Interaction, text: str) -> DiscordOrigin:
    """Without a title, so that the thread is named after the symptom once that is masked."""
    return replace(await destination_of(interaction, text, text), title="")


async def _announce(
    interaction: discord.Interaction,
    case: Overview,
    where: DiscordOrigin,
    files: Sequence[Attachment] = (),
) -> None:
    await announce(interaction, case.symptom, replace(where, title=case.title), files)


async def _here(interaction: discord.Interaction) -> str:
    place = await place_of(interaction)
    if place.conversation is None or place.conversation.mode != "investigate":
        raise UserError("investigation.not_here")
    (found,) = await place.runtime.items(
        Investigation, _ROUTE, conversation_id=place.conversation_id
    )
    return found.id

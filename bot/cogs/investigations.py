"""/investigate, the /investigation commands, and the buttons of an investigation's cards."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import discord
from msgspec import UNSET, Struct, convert, json
from msgspec.structs import replace

from bot.card import MAX_FILE_BYTES, Card, Upload, modal, text_field
from bot.cards.evidence import CLOSED, Piece, batch_card, evidence_card, evidence_form, time_field
from bot.cards.investigation import brief_card, checklist_card, entry_card, is_newest, tracker_card
from bot.delivery import Delivery
from bot.feature import Feature, chosen, command, filled, handles, in_time_for_form, renders
from bot.forms import open_form, require_permission
from bot.launch import announce, destination_of, gather_for
from bot.models import (
    Applied,
    DiscordOrigin,
    Evidence,
    EvidenceCorrection,
    FixRequest,
    Intake,
    Investigation,
    InvestigationPayload,
    Marks,
    Overview,
    Reason,
    UploadedFile,
)
from bot.places import place_of
from bot.replies import UserError, is_private, redraw, reply, strings
from bot.runtime import Runtime, segment
from bot.uploads import content_of, upload

_ROUTE = "/v1/investigations"
_WITH_REPORT = ("verified", "escalated", "abandoned", "fix_applied", "rollback_applied")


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
        # A card that has lost its buttons is only edited, and an edit keeps its report.
        edit_only = bool(delivery.message_id) and not is_newest(case, entry)
        files = []
        if entry.state in CLOSED and entry.action in _WITH_REPORT and not edit_only:
            files = [Upload("report.md", await self.bot.runtime.download(f"{path}/report"))]
        return dataclasses.replace(entry_card(t, case, entry, files), edit_only=edit_only)

    @command("investigate", answer="public")
    async def investigate(
        self, interaction: discord.Interaction, symptom: str, file: discord.Attachment | None = None
    ) -> None:
        runtime = self.runtime(interaction)
        where = await _destination(interaction, symptom)
        uploaded = await upload(runtime, [file] if file else [])
        found = await gather_for(interaction, symptom)
        files = [each.id for each in uploaded]
        body = Intake(
            symptom=found.prompt, attachments=[*files], discord=where, context=found.context
        )
        case = await runtime.post_for(Overview, _ROUTE, body)
        left_out = found.left_out(strings(interaction))
        await _announce(interaction, case, where, [*uploaded, *found.files], left_out)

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
        case = await self._case(interaction, await _here(interaction))
        await reply(interaction, brief_card(strings(interaction), case))

    @command("investigation evidence")
    async def evidence(self, interaction: discord.Interaction) -> None:
        case = await self._case(interaction, await _here(interaction))
        await reply(interaction, evidence_card(strings(interaction), case))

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
        case = await self._case(interaction, target)
        if case.owner.id == f"discord:{interaction.user.id}":
            await reply(interaction, brief_card(strings(interaction), case))
        else:
            await self._act(interaction, target, "take-over", Reason())

    @handles("inv-reopen", answer="modal")
    async def reopen_clicked(self, interaction: discord.Interaction, target: str) -> None:
        t = strings(interaction)
        why = text_field(t("investigation.why"), "reason", required=False)
        form = modal(t("investigation.button.reopen"), f"inv-reason:{target}", [why])
        await open_form(interaction, self.runtime(interaction), "investigate", form)

    @handles("inv-reason")
    async def reason_given(self, interaction: discord.Interaction, target: str) -> None:
        reason = filled(interaction).get("reason", "")
        await self._act(interaction, target, "reopen", Reason(reason=reason))

    @handles("inv-resume")
    async def reopen_with_draft_clicked(
        self, interaction: discord.Interaction, target: str
    ) -> None:
        await self._act(interaction, target, "reopen", Reason())

    @handles("inv-fix")
    async def fix_clicked(self, interaction: discord.Interaction, target: str) -> None:
        await self._act(interaction, target, "fix", FixRequest())

    @handles("inv-applied", answer="modal")
    async def applied_clicked(self, interaction: discord.Interaction, target: str) -> None:
        await _ask_when(interaction, self.runtime(interaction), target, "fix")

    @handles("inv-rolledback", answer="modal")
    async def rolled_back_clicked(self, interaction: discord.Interaction, target: str) -> None:
        await _ask_when(interaction, self.runtime(interaction), target, "rollback")

    @handles("inv-recorded")
    async def applied_given(self, interaction: discord.Interaction, target: str) -> None:
        (investigation, _, what), given = target.partition(":"), filled(interaction)
        body = Applied(what=what, at=given.get("time") or None, note=given.get("note", ""))
        await self._act(interaction, investigation, "applied", body)

    @handles("inv-edit", answer="modal")
    async def edit_clicked(self, interaction: discord.Interaction, target: str) -> None:
        investigation, _, piece_id = target.partition(":")
        async with in_time_for_form():
            await require_permission(self.runtime(interaction), "investigate", investigation)
            case = await self._case(interaction, investigation)
        piece = _piece(case, piece_id or chosen(interaction))
        await interaction.response.send_modal(evidence_form(strings(interaction), case, piece))

    @handles("inv-edited")
    async def edit_given(self, interaction: discord.Interaction, target: str) -> None:
        (investigation, _, piece_id), given = target.partition(":"), filled(interaction)
        body = EvidenceCorrection(
            kind=given.get("kind") or UNSET,
            source=given.get("source", ""),
            captured_at=given.get("time") or UNSET,
        )
        path = f"{_ROUTE}/{segment(investigation)}/evidence/{segment(piece_id)}"
        await self.runtime(interaction).request("PATCH", path, body)
        if is_private(interaction):
            case = await self._case(interaction, investigation)
            await redraw(interaction, evidence_card(strings(interaction), case))

    @handles("inv-page")
    async def older_clicked(self, interaction: discord.Interaction, target: str) -> None:
        investigation, _, page = target.partition(":")
        case = await self._case(interaction, investigation)
        await redraw(interaction, evidence_card(strings(interaction), case, int(page)))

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
        if is_private(interaction):  # A private brief, which no delivery brings up to date.
            case = await self._case(interaction, investigation)
            await redraw(interaction, brief_card(strings(interaction), case))

    async def _case(self, interaction: discord.Interaction, investigation: str) -> Overview:
        return await self.runtime(interaction).get(Overview, f"{_ROUTE}/{segment(investigation)}")


async def _ask_when(
    interaction: discord.Interaction, runtime: Runtime, investigation: str, what: str
) -> None:
    t = strings(interaction)
    fields = [
        time_field(t, t("investigation.form.when"), t("investigation.form.when.hint")),
        text_field(t("investigation.form.note"), "note", required=False),
    ]
    form = modal(t(f"investigation.form.{what}"), f"inv-recorded:{investigation}:{what}", fields)
    await open_form(interaction, runtime, "investigate", form)


def _piece(case: Overview, piece_id: str) -> Piece:
    pieces: list[Piece] = [*case.evidence, *case.draft]
    if (piece := next((each for each in pieces if each.id == piece_id), None)) is None:
        raise UserError("investigation.piece_gone")
    return piece


async def _destination(interaction: discord.Interaction, text: str) -> DiscordOrigin:
    """Without a title, so that the thread is named after the symptom once that is masked."""
    return replace(await destination_of(interaction, text, text), title="")


async def _announce(
    interaction: discord.Interaction,
    case: Overview,
    where: DiscordOrigin,
    files: Sequence[UploadedFile] = (),
    left_out: str = "",
) -> None:
    await announce(interaction, case.symptom, replace(where, title=case.title), files, left_out)


async def _here(interaction: discord.Interaction) -> str:
    place = await place_of(interaction)
    if place.conversation is None or place.conversation.mode != "investigate":
        raise UserError("investigation.not_here")
    (found,) = await place.runtime.items(
        Investigation, _ROUTE, conversation_id=place.conversation_id
    )
    return found.id

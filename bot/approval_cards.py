"""Approval cards with what they need from the runtime: in a thread, and as private copies."""

from functools import partial

import discord

from bot.card import MAX_FILE_BYTES, MAX_UPLOAD_BYTES, Card
from bot.cards.approval import approval_card, details_of
from bot.cards.files import SMALL_PATCH_BYTES, files_of, may_be_small
from bot.cards.parts import delegated
from bot.cards.result import Outputs
from bot.cards.shown import Shown
from bot.downloads import outputs_of, patch_file, patch_of
from bot.links import page_link
from bot.models import Approval, Approvers, Artifact, Ballot, LandDetails, NextSteps, Run
from bot.offers import with_edits
from bot.replies import is_private, redraw, strings
from bot.runtime import Runtime, segment
from bot.strings import Strings


async def fetch_card(
    runtime: Runtime,
    t: Strings,
    approval: Approval,
    approvers: Approvers | None,
    link: str | None,
    run: Run | None,
    steps: NextSteps | None,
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
    task, remaining = delegated(t, run), await with_edits(runtime, steps)
    return approval_card(t, approval, approvers, link, diff, files, task, notes, remaining)


async def private_copy(runtime: Runtime, t: Strings, approval_id: str) -> Card:
    approval = await runtime.get(Approval, f"/v1/approvals/{segment(approval_id)}")
    if not approval.run_id:
        return await fetch_card(runtime, t, approval, None, None, None, None)
    path = f"/v1/runs/{approval.run_id}"
    run, steps = await runtime.get(Run, path), await runtime.get(NextSteps, f"{path}/next-steps")
    return await fetch_card(runtime, t, approval, None, await page_link(runtime, path), run, steps)


async def decide(
    interaction: discord.Interaction, runtime: Runtime, approval_id: str, vote: Ballot
) -> None:
    try:
        await runtime.post(f"/v1/approvals/{segment(approval_id)}/decision", vote)
    finally:
        # Also if it was refused, since someone else may have settled it.
        if is_private(interaction):
            await redraw_copy(interaction, runtime, approval_id)


async def redraw_copy(interaction: discord.Interaction, runtime: Runtime, approval_id: str) -> None:
    """No delivery edits a private copy, so it is brought up to date when it is used."""
    await redraw(interaction, await private_copy(runtime, strings(interaction), approval_id))

"""Sends a plan or a change back with a form's text, and with what the thread has said since."""

import discord

from bot.approval_cards import redraw_copy
from bot.cards.parts import lines, who
from bot.feature import filled
from bot.launch import destination, gather_for
from bot.models import RequestChangesBody, Run
from bot.replies import is_private, strings, tell_everyone
from bot.runtime import Runtime, segment
from bot.text.markup import quote


async def send_back(interaction: discord.Interaction, runtime: Runtime, approval_id: str) -> None:
    t, path = strings(interaction), f"/v1/approvals/{segment(approval_id)}/request-changes"
    body, left_out = RequestChangesBody(text=filled(interaction).get("text", "")), ""
    # A private copy of the card may have been opened anywhere.
    if isinstance(place := interaction.channel, discord.Thread) and not is_private(interaction):
        found = await gather_for(interaction, body.text)
        body.text, body.context, left_out = found.prompt, found.context, found.left_out(t)
        body.discord = destination(place, interaction.id, "", str(interaction.locale))
    run = await runtime.post_for(Run, path, body)
    if is_private(interaction):
        await redraw_copy(interaction, runtime, approval_id)
    else:
        asked = t("land.requested", person=who(run.requester))
        await tell_everyone(interaction, lines(asked, quote(run.prompt, 900, 12), left_out))

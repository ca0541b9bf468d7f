"""Opens a form only for someone who may submit it, so that nobody types in vain."""

from contextlib import suppress

import discord

from bot.feature import in_time_for_form
from bot.runtime import Runtime, Unreachable, segment


async def require_permission(runtime: Runtime, action: str, subject_id: str) -> None:
    """Raises the refusal that the action would get. The runtime judges again on submission."""
    await runtime.download(f"/v1/permissions/{action}/{segment(subject_id)}")


async def open_form(
    interaction: discord.Interaction, runtime: Runtime, action: str, form: discord.ui.Modal
) -> None:
    """The form's custom_id is `<verb>:<subject>`. A slow runtime does not hold the form up."""
    with suppress(Unreachable):
        async with in_time_for_form():
            await require_permission(runtime, action, form.custom_id.split(":")[1])
    await interaction.response.send_modal(form)

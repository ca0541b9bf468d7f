"""/thread pin and /thread handoff, which keep a long conversation usable."""

from typing import Literal

import discord
from discord import app_commands

from bot.cards.parts import lines, who
from bot.feature import Feature, command
from bot.models import AddPinBody, NewChoice, Pin, WithSessions
from bot.places import choices, place_if_known, place_of
from bot.replies import UserError, option_for, reply, strings
from bot.runtime import segment
from bot.strings import Strings
from bot.text.markup import plain


async def _pin_choices(
    interaction: discord.Interaction, typed: str
) -> list[app_commands.Choice[str]]:
    place = await place_if_known(interaction)
    pins = place.conversation.pins if place and place.conversation else []
    return choices(((pin.id, pin.text) for pin in pins), typed)


class Continuity(Feature):
    @command("thread pin")
    @app_commands.autocomplete(remove=_pin_choices)
    async def pin(self, interaction: discord.Interaction, fact: str = "", remove: str = "") -> None:
        place = await place_of(interaction)
        path = f"/v1/conversations/{place.conversation_id}"
        if remove:
            pins = (await place.runtime.get(WithSessions, path)).pins
            by_number = {str(number): pin.id for number, pin in enumerate(pins, 1)}
            if (pin_id := by_number.get(remove, remove)) not in by_number.values():
                raise UserError("pin.unknown")
        # Add before removing, so that the old pin stays if its replacement is refused.
        if fact.strip():
            with option_for("text", "fact"):
                await place.runtime.post(f"{path}/pins", AddPinBody(text=fact))
        if remove:
            await place.runtime.request("DELETE", f"{path}/pins/{segment(pin_id)}")
        pins = (await place.runtime.get(WithSessions, path)).pins
        await reply(interaction, _listed(strings(interaction), pins))

    @command("thread handoff")
    async def handoff(
        self, interaction: discord.Interaction, engine: Literal["codex", "claude"] | None = None
    ) -> None:
        place = await place_of(interaction)
        path = f"/v1/conversations/{place.conversation_id}/handoff"
        await place.runtime.post(path, NewChoice(engine=engine))
        await reply(interaction, strings(interaction)("handoff.started"))


def _listed(t: Strings, pins: list[Pin]) -> str:
    if not pins:
        return t("pin.none")
    rows = (
        f"{number}. {plain(pin.text, 300)} · {who(pin.by)}" for number, pin in enumerate(pins, 1)
    )
    return lines(t("pin.heading"), *rows)

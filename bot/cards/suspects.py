"""Suspected secrets that block a change, and their waivers."""

from collections.abc import Sequence

from discord import ui

from bot.card import Card, Control, menu, modal, text_field
from bot.cards.parts import dotted, lines, who
from bot.models import SuspectedSecret, Waived, Waiver
from bot.strings import Strings
from bot.text.markup import clip, code, fence, quote, visible


def suspect_lines(t: Strings, suspects: Sequence[SuspectedSecret]) -> str:
    """Every one, even if that takes several messages: nobody should waive what they cannot see."""

    def line(suspect: SuspectedSecret) -> str:
        kind = t("suspect.own") if suspect.own else code(suspect.rule, 40)
        heading = dotted(f"🔑 {_location(suspect, 70)}", kind)
        return lines(heading, fence(clip(visible(suspect.excerpt.strip()), 300)))

    can_waive = any(not each.own for each in suspects)
    return lines(*map(line, suspects), t("suspect.advice") if can_waive else None)


def waive_menu(t: Strings, suspects: Sequence[SuspectedSecret]) -> list[Control]:
    options = [
        (each.id, f"{each.path[-80:]}:{each.line}", each.excerpt)
        for each in suspects
        if not each.own
    ]
    return [menu(t("suspect.choose"), "waive:", options)] if options else []


def waiver_form(t: Strings, suspect_id: str) -> ui.Modal:
    reason = text_field(t("suspect.reason"), "reason", hint=t("suspect.hint"), limit=1000)
    return modal(t("suspect.form"), f"waiver:{suspect_id}", [reason])


def waiver_lines(t: Strings, waiver: Waiver, width: int) -> str:
    place = _location(waiver, min(width, 70))
    heading = t("suspect.waived", person=who(waiver.by), place=place)
    return lines(heading, quote(waiver.reason or "", width, 1 + width // 100))


def waived_card(t: Strings, waived: Waived) -> Card:
    if remaining := waived.remaining:
        onward = t("suspect.remaining", count=len(remaining))
    else:
        onward = t("suspect.goes_on" if waived.run else "suspect.stays")
    return Card(lines(waiver_lines(t, waived.waiver, 400), onward))


def _location(found: SuspectedSecret | Waiver, width: int) -> str:
    return code(f"{found.path}:{found.line}", width)

"""Work that a run offers to other workers. Proposed edits are shown before anyone hands them on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from discord import ButtonStyle

from bot.card import Control, button
from bot.cards.files import small_diff, totals
from bot.cards.parts import dotted, lines, listed, who
from bot.models import NextSteps, OpenOffer
from bot.patches import FileDiff
from bot.strings import Strings
from bot.text.markup import code, quote

# With their two buttons each, they take three of a message's five rows.
MOST_OFFERS = 7


@dataclass(frozen=True)
class Remaining:
    """What can still be done about a run, with the edits of its open offers by their ids."""

    steps: NextSteps = field(default_factory=NextSteps)
    edits: Mapping[str, Sequence[FileDiff]] = field(default_factory=dict)


def offer_lines(t: Strings, remaining: Remaining, rows: int, title: str = "offer.for") -> str:
    def offer(found: OpenOffer) -> str:
        paths = [code(path, 50) for path in found.paths]
        more = t("card.more", count=len(paths) - 2) if len(paths) > 2 else None
        heading = dotted(t(title, worker=code(found.worker, 40)), *paths[:2], more)
        if not found.has_edits:
            return lines(heading, quote(t.said(found.sentence, found.task), 40 + 20 * rows, 2))
        diffs = remaining.edits.get(found.id, ())
        inline = small_diff(diffs) if rows >= 6 else None
        return lines(heading, inline or (totals(t, [d.file for d in diffs]) if diffs else None))

    handed = [
        t("taken.accept", person=who(each.by), worker=code(each.worker or "", 40))
        for each in remaining.steps.taken
        if each.action == "accept"
    ]
    return lines(listed(t, remaining.steps.offers, offer, rows), *handed[:rows])


def offer_buttons(t: Strings, remaining: Remaining, style: ButtonStyle) -> list[Control]:
    """Later offers get their buttons as earlier ones are accepted."""
    controls = []
    for offer in remaining.steps.offers[:MOST_OFFERS]:
        if offer.has_edits:
            controls.append(button(t("offer.see", worker=offer.worker), f"edits:{offer.id}"))
        controls.append(button(t("offer.accept", worker=offer.worker), f"offer:{offer.id}", style))
    return controls

"""Work that a run offers to other workers. Proposed edits are shown before anyone hands them on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from discord import ButtonStyle

from bot.card import Control, button
from bot.cards import joint
from bot.cards.files import small_diff, totals
from bot.cards.parts import dotted, lines, listed, who
from bot.models import NextSteps, OpenOffer, Sentence
from bot.patches import FileDiff
from bot.strings import Strings
from bot.text.markup import code, quote

# Their buttons take three of a message's five rows.
MOST_OFFERS, _MOST_BUTTONS = 7, 14


@dataclass(frozen=True)
class Remaining:
    """What can still be done about a run, with the edits of its open offers by their ids."""

    steps: NextSteps = field(default_factory=NextSteps)
    edits: Mapping[str, Sequence[FileDiff]] = field(default_factory=dict)


def tells_of_join(ending: Sentence | None) -> bool:
    """Whether a run's ending says what `offer_lines` says of a join. A message needs only one."""
    return ending is not None and ending.code == "join.superseded"


def offer_lines(
    t: Strings, remaining: Remaining, rows: int, title: str = "offer.for", *, joins: bool = True
) -> str:
    def offer(found: OpenOffer) -> str:
        paths = [code(path, 50) for path in found.paths]
        more = t("card.more", count=len(paths) - 2) if len(paths) > 2 else None
        heading = dotted(t(title, worker=code(_workers(found), 60)), *paths[:2], more)
        if not found.has_edits:
            return lines(heading, quote(t.said(found.sentence, found.task), 40 + 20 * rows, 2))
        diffs = remaining.edits.get(found.id, ())
        inline = small_diff(diffs) if rows >= 6 else None
        return lines(heading, inline or (totals(t, [d.file for d in diffs]) if diffs else None))

    handed = [
        t(f"taken.{each.action}", person=who(each.by), worker=code(each.worker or "", 40))
        for each in remaining.steps.taken
        if each.action == "accept" or (each.action == "join" and joins)
    ]
    return lines(listed(t, remaining.steps.offers, offer, rows), *handed[:rows])


def offer_buttons(
    t: Strings, remaining: Remaining, style: ButtonStyle, joining: str = "offer.join"
) -> list[Control]:
    """Later offers get their buttons as earlier ones are accepted."""
    controls: list[Control] = []
    for offer in remaining.steps.offers[:MOST_OFFERS]:
        worker, own = _workers(offer), []
        if offer.has_edits:
            own.append(button(t("offer.see", worker=worker), f"edits:{offer.id}"))
        if offer.can_join:
            own.append(button(t(joining, worker=worker), f"join:{offer.id}", style))
        own.append(button(t("offer.accept", worker=worker), f"offer:{offer.id}", style))
        if len(controls) + len(own) > _MOST_BUTTONS:
            break
        controls += own
    return controls


def _workers(offer: OpenOffer) -> str:
    return joint.names([part.worker for part in offer.parts]) or offer.worker

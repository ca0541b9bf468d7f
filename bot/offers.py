"""Fetches what a card needs in order to show a run's open offers."""

from contextlib import suppress

from bot import patches
from bot.cards.files import SMALL_PATCH_BYTES
from bot.cards.offers import MOST_OFFERS, Remaining
from bot.models import NextSteps
from bot.runtime import Refusal, Runtime


async def with_edits(runtime: Runtime, steps: NextSteps | None) -> Remaining:
    """An edit that is large, or no longer kept, is left to its button."""
    steps, edits = steps or NextSteps(), {}
    for offer in steps.offers[:MOST_OFFERS]:
        if offer.has_edits:
            with suppress(Refusal):
                route = f"/v1/offers/{offer.id}/diff"
                if patch := await runtime.download_within(SMALL_PATCH_BYTES, route):
                    edits[offer.id] = patches.parse(patch)
    return Remaining(steps, edits)

"""/search: what this project has done and decided."""

import discord

from bot.access import readable
from bot.cards.parts import dotted, lines, when
from bot.feature import Feature, command
from bot.models import Hit, HitPage
from bot.places import place_of
from bot.replies import option_for, reply, strings
from bot.strings import Strings
from bot.text.markup import code, plain

_SHOWN, _FETCHED = 5, 25


class Search(Feature):
    @command("search")
    async def search(self, interaction: discord.Interaction, query: str) -> None:
        place, t = await place_of(interaction), strings(interaction)
        project = place.project.name
        with option_for("q", "query"):
            found = await place.runtime.get(
                HitPage, "/v1/search", q=query, project=project, limit=_FETCHED
            )
        # Not even a placeholder for the others: it would tell that the words were said there.
        open_to_them = await readable(interaction, (hit.place for hit in found.items))
        hits = [hit for hit in found.items if hit.place in open_to_them]
        shown = [_shown(t, hit) for hit in hits[:_SHOWN]] or [t("search.nothing")]
        more = found.next_cursor or len(hits) > _SHOWN
        await reply(interaction, lines(*shown, t("search.more") if more else None))


def _shown(t: Strings, hit: Hit) -> str:
    where = f"<#{hit.thread_id}>" if hit.thread_id else code(hit.run_id or hit.id)
    heading = dotted(t(f"search.kind.{hit.kind}"), when(hit.at), where)
    return f"{heading}\n> {plain(t.said(hit.sentence, hit.snippet), 410)}"

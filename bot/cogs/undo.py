"""/run rollback and /run revert."""

from datetime import UTC, datetime

import discord
from discord import app_commands

from bot.cards.parts import dotted
from bot.feature import Feature, command
from bot.models import Listed, ListedPage, Run, RunPage
from bot.places import Place, choices, place_of
from bot.replies import Mistake, reply, words
from bot.runtime import Refusal, Unreachable, segment
from bot.strings import Words


async def _snapshots(place: Place) -> list[Listed]:
    path = f"/v1/conversations/{place.conversation_id}/snapshots"
    return (await place.runtime.get(ListedPage, path, changed=True, limit=200)).items


async def _changes(place: Place) -> list[Run]:
    """Newest first: of this thread, or elsewhere of the whole project."""
    here = place.conversation and place.conversation.id
    query = {"project": place.project.name, "conversation_id": here, "limit": 200}
    return (await place.runtime.get(RunPage, "/v1/changes", **query)).items


async def _change(place: Place, name: str) -> Run:
    """Without a name, only a thread's own latest change is clear enough to be meant."""
    if not name:
        page = await place.runtime.get(
            RunPage, "/v1/changes", conversation_id=place.conversation_id, limit=1
        )
        if not page.items:
            raise Mistake("undo.no_change")
        return page.items[0]
    # Discord sends a choice's label, which starts with the commit, if the person has edited it.
    path = f"/v1/changes/{segment(name.partition(' ')[0])}"
    try:
        return await place.runtime.get(Run, path, project=place.project.name)
    except Refusal as refusal:
        if refusal.status != 404:
            raise
        raise Mistake("undo.no_change") from refusal


def _commit(run: Run) -> str:
    assert run.result
    assert run.result.commit
    return run.result.commit[:8]


def _label(t: Words, snapshot: Listed) -> str:
    cut_short = t("undo.interrupted") if snapshot.cause == "interrupted" else None
    return dotted(_age(t, snapshot), cut_short, snapshot.worker, snapshot.prompt)


def _age(t: Words, snapshot: Listed) -> str:
    """A choice cannot hold a timestamp that Discord would put in the reader's time zone."""
    seconds = (datetime.now(UTC) - snapshot.created_at).total_seconds()
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= size:
            return t(f"undo.{unit}", n=int(seconds // size))
    return t("undo.now")


async def _snapshot_choices(
    interaction: discord.Interaction, typed: str
) -> list[app_commands.Choice[str]]:
    try:
        found = await _snapshots(await place_of(interaction))
    except (Mistake, Refusal, Unreachable):
        return []
    return choices(((each.id, _label(words(interaction), each)) for each in found), typed)


async def _change_choices(
    interaction: discord.Interaction, typed: str
) -> list[app_commands.Choice[str]]:
    try:
        runs = await _changes(await place_of(interaction))
    except (Refusal, Unreachable):
        return []
    labelled = ((run.id, dotted(_commit(run), run.worker, run.prompt[:200])) for run in runs)
    return choices(labelled, typed)


class Undo(Feature):
    @command("run rollback", answer="public")
    @app_commands.autocomplete(snapshot=_snapshot_choices)
    async def rollback(self, interaction: discord.Interaction, snapshot: str) -> None:
        place, t = await place_of(interaction), words(interaction)
        if snapshot not in [each.id for each in await _snapshots(place)]:
            raise Mistake("undo.no_snapshot")
        await place.runtime.post(f"/v1/snapshots/{snapshot}/restore", key=interaction.id)
        await reply(interaction, t("undo.rolling_back"))

    @command("run revert", answer="public")
    @app_commands.autocomplete(change=_change_choices)
    async def revert(self, interaction: discord.Interaction, change: str = "") -> None:
        place, t = await place_of(interaction), words(interaction)
        run = await _change(place, change.strip())
        await place.runtime.post(f"/v1/runs/{run.id}/revert")
        await reply(interaction, t("undo.reverting", commit=_commit(run)))

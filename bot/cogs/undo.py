"""/run rollback and /run revert."""

from datetime import UTC, datetime

import discord
from discord import app_commands

from bot.cards.parts import dotted
from bot.feature import Feature, command
from bot.places import Place, choices, place_of
from bot.replies import Mistake, reply, words
from bot.runtime import Json, Refusal, Unreachable
from bot.strings import Words


async def _snapshots(place: Place, t: Words) -> dict[str, str]:
    """Labels by id, newest first. Of turns in a row that changed nothing, the first is listed."""
    path = f"/v1/conversations/{place.conversation_id}/snapshots"
    labels: dict[str, str] = {}
    trees: dict[str, str] = {}
    for each in reversed((await place.runtime.get(path, limit=200))["items"]):
        if trees.get(each["conversation_id"]) != each["tree"]:
            cut_short = t("undo.interrupted") if each["cause"] == "interrupted" else None
            labels[each["id"]] = dotted(_age(t, each), cut_short, each["worker"], each["prompt"])
        trees[each["conversation_id"]] = each["tree"]
    return dict(reversed(labels.items()))


async def _landed(place: Place, *, here: bool) -> dict[str, str]:
    """Labels by run id, newest first: of this thread, or of the whole project."""
    where = {"conversation_id": place.conversation_id} if here else {}
    page = await place.runtime.get(
        "/v1/runs", project=place.project["name"], kind="code", state="finished", limit=200, **where
    )
    return {
        run["id"]: dotted(commit[:8], run["worker"], run["prompt"][:200])
        for run in page["items"]
        if (commit := run["result"].get("commit"))
    }


def _age(t: Words, snapshot: Json) -> str:
    """A choice cannot hold a timestamp that Discord would put in the reader's time zone."""
    seconds = (datetime.now(UTC) - datetime.fromisoformat(snapshot["created_at"])).total_seconds()
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= size:
            return t(f"undo.{unit}", n=int(seconds // size))
    return t("undo.now")


async def _snapshot_choices(
    interaction: discord.Interaction, typed: str
) -> list[app_commands.Choice[str]]:
    try:
        labels = await _snapshots(await place_of(interaction), words(interaction))
    except (Mistake, Refusal, Unreachable):
        return []
    return choices(labels.items(), typed)


async def _change_choices(
    interaction: discord.Interaction, typed: str
) -> list[app_commands.Choice[str]]:
    try:
        place = await place_of(interaction)
        labels = await _landed(place, here=place.conversation is not None)
    except (Refusal, Unreachable):
        return []
    return choices(labels.items(), typed)


class Undo(Feature):
    @command("run rollback", answer="public")
    @app_commands.autocomplete(snapshot=_snapshot_choices)
    async def rollback(self, interaction: discord.Interaction, snapshot: str) -> None:
        place, t = await place_of(interaction), words(interaction)
        if snapshot not in await _snapshots(place, t):
            raise Mistake("undo.no_snapshot")
        await place.runtime.post(f"/v1/snapshots/{snapshot}/restore", key=interaction.id)
        await reply(interaction, t("undo.rolling_back"))

    @command("run revert", answer="public")
    @app_commands.autocomplete(change=_change_choices)
    async def revert(self, interaction: discord.Interaction, change: str = "") -> None:
        place, t = await place_of(interaction), words(interaction)
        # Only a thread's own latest change is clear enough to be the default.
        landed = await _landed(place, here=not change)
        named = (
            run_id
            for run_id, label in landed.items()
            if change in ("", run_id) or (len(change) >= 7 and label.startswith(change[:8]))
        )
        if (run_id := next(named, None)) is None:
            raise Mistake("undo.no_change")
        await place.runtime.post(f"/v1/runs/{run_id}/revert")
        await reply(interaction, t("undo.reverting", commit=landed[run_id][:8]))

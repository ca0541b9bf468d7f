"""The /thread commands: fork a conversation, or choose its model."""

import itertools
from typing import Literal

import discord
from discord import app_commands
from msgspec import UNSET, UnsetType

from bot.cards.parts import dotted, lines
from bot.feature import Feature, command
from bot.forum_tags import tags_for
from bot.launch import destination
from bot.models import ForkConversationBody, NewChoice, WithSessions
from bot.places import choices, place_if_known, place_of
from bot.replies import UserError, reply, strings
from bot.retries import retrying
from bot.runtime import Refusal, Runtime, Unreachable
from bot.strings import Strings
from bot.text.markup import code
from bot.threads import thread_name

DEFAULT = "default"


async def _effort_choices(
    interaction: discord.Interaction, typed: str
) -> list[app_commands.Choice[str]]:
    place = await place_if_known(interaction)
    offered = [name for each in (place.project.engines if place else ()) for name in each.efforts]
    return choices(((name, name) for name in dict.fromkeys([DEFAULT, *offered])), typed)


async def _model_choices(
    interaction: discord.Interaction, typed: str
) -> list[app_commands.Choice[str]]:
    """Those of the config, and those that this thread has used. Any other name can be typed."""
    if (place := await place_if_known(interaction)) is None:
        return []
    used = [each.model for each in place.conversation.sessions] if place.conversation else []
    offered = [name for each in place.project.engines for name in each.models]
    names = dict.fromkeys([DEFAULT, *used, *offered])
    return choices(((name, name) for name in names if name), typed)


class Conversations(Feature):
    @command("thread fork")
    async def fork(self, interaction: discord.Interaction, title: str = "") -> None:
        place, t, here = await place_of(interaction), strings(interaction), interaction.channel
        path = f"/v1/conversations/{place.conversation_id}/fork"
        if not isinstance(here, discord.Thread):
            raise UserError("error.no_conversation")
        name = thread_name(title or t("thread.fork_name", name=here.name))
        intro = t("thread.forked", person=interaction.user.mention, thread=here.mention)
        thread, first = await _new_thread(place.runtime, here, name, intro, since=interaction.id)
        where = destination(thread, first.id, name, str(interaction.locale))
        try:
            await place.runtime.post(path, ForkConversationBody(discord=where))
        except (Refusal, Unreachable):
            await first.edit(content=t("thread.not_forked"))
            raise
        await reply(interaction, t("thread.continue", thread=thread.mention))

    @command("thread model")
    @app_commands.autocomplete(model=_model_choices, effort=_effort_choices)
    async def model(
        self,
        interaction: discord.Interaction,
        engine: Literal["default", "codex", "claude"] | None = None,
        model: str | None = None,
        effort: str | None = None,
    ) -> None:
        place = await place_of(interaction)
        path = f"/v1/conversations/{place.conversation_id}"
        if engine or model or effort:
            choice = NewChoice(engine=_change(engine), model=_change(model), effort=_change(effort))
            await place.runtime.request("PATCH", path, choice)
        conversation = await place.runtime.get(WithSessions, path)
        await reply(interaction, model_lines(strings(interaction), conversation))


def _change(typed: str | None) -> str | UnsetType | None:
    """An omitted option stays unchanged (UNSET). "default" resets it to the config's (None)."""
    return None if typed == DEFAULT else typed or UNSET


def model_lines(t: Strings, conversation: WithSessions) -> str:
    choice = conversation.choice
    picked = [code(each) for each in (choice.engine, choice.model, choice.effort) if each]
    text = t("thread.choice", choice=dotted(*picked)) if picked else t("thread.no_choice")
    if not conversation.sessions:
        return text
    session = conversation.sessions[-1]
    model = code(session.model or session.engine)
    return lines(text, t("thread.session", model=model, fill=f"{session.usage_ratio:.0%}"))


async def _new_thread(
    runtime: Runtime, beside: discord.Thread, name: str, intro: str, since: int
) -> tuple[discord.Thread, discord.PartialMessage]:
    """Creates a thread, and returns it with its first message. `since` is any earlier id."""
    if (parent := beside.parent) is None:
        raise UserError("error.permissions")
    tags = []
    if isinstance(parent, discord.ForumChannel):
        tags = await tags_for(runtime, parent, beside.applied_tags)
        if parent.flags.require_tag and not tags:
            raise UserError("forum.no_tag")
    failures = itertools.count()

    async def create() -> discord.Thread:
        # An attempt that failed may have created the thread anyway.
        for made in await beside.guild.active_threads() if next(failures) else ():
            ours = made.owner_id == beside.guild.me.id and made.id > since
            if ours and (made.parent_id, made.name) == (parent.id, name):
                return made
        if isinstance(parent, discord.ForumChannel):
            return (await parent.create_thread(name=name, content=intro, applied_tags=tags)).thread
        kind = discord.ChannelType.private_thread if beside.is_private() else beside.type
        return await parent.create_thread(name=name, type=kind)

    thread = await retrying(create, tries=6)
    if isinstance(parent, discord.ForumChannel):
        return thread, thread.get_partial_message(thread.id)
    # A mention is what adds a person to a thread.
    return thread, await thread.send(intro, allowed_mentions=discord.AllowedMentions(users=True))

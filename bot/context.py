"""Gathers what a person in the thread would know of a request. The runtime bounds and words it."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass

import discord

from bot import fetching
from bot.audiences import Channel
from bot.cards.parts import lines
from bot.client import Client
from bot.fetching import History, if_quick
from bot.message_text import Said, text_of, users_in, with_names
from bot.models import ContextAuthor, ContextMessage, RequestContext, UploadedFile
from bot.replies import UserError, explain
from bot.runtime import Refusal
from bot.strings import Strings
from bot.text.markup import code
from bot.uploads import try_upload

# These keep a request within the runtime's limit for a body. Its own bounds are tighter.
_CHARACTERS, _ALL_CHARACTERS = 8_000, 100_000
_POINTED_FILES, _EARLIER_FILES = 10, 5
_POINTED_SECONDS, _EARLIER_SECONDS = 120, 10
_MEMBERS_FETCHED = 10

_SPOKEN = (
    discord.MessageType.default,
    discord.MessageType.reply,
    discord.MessageType.chat_input_command,
    discord.MessageType.context_menu_command,
)


@dataclass(frozen=True)
class Asking:
    """A request, and where it was made."""

    asker: discord.Member
    place: Channel
    message_id: int
    text: str
    pointed: Sequence[tuple[str, discord.Message]] = ()
    """The messages that it replies to, forwards or sends, each with its relation."""
    heard_until: int | None = 0
    """The thread is read from this message on. With None, it is not read."""


@dataclass(frozen=True)
class Gathered:
    prompt: str
    """The request's text, with names for its mentions."""
    context: RequestContext
    files: list[UploadedFile]
    """Those of the messages that the request points to."""
    refused: list[tuple[str, Refusal | UserError]]
    """The names of their other files, each with the reason."""

    @property
    def is_empty(self) -> bool:
        """A bare mention in a thread is not, but a forward whose only file was refused is."""
        has_content = any(each.text or each.attachments for each in self.context.messages)
        return not (self.subject or (has_content and not self.refused))

    @property
    def subject(self) -> str:
        pointed = (each.text for each in self.context.messages if each.relation != "earlier")
        return next(filter(None, (self.prompt, *pointed, *(f.name for f in self.files))), "")

    def left_out(self, t: Strings) -> str:
        """Tells the asker what the agent does not get."""
        links = self.context.links_left_out
        return lines(
            t("intake.links_left_out", number=links, most=fetching.MOST_LINKS) if links else None,
            *(
                t("intake.file_left_out", file=code(name, 60), reason=explain(error, t))
                for name, error in self.refused[:2]
            ),
        )


@dataclass(frozen=True)
class _Part:
    """A message's own content, or a message that it forwards."""

    relation: str
    message: discord.Message
    said: Said

    @property
    def is_own(self) -> bool:
        assert self.message.guild
        return self.said is self.message and self.message.author == self.message.guild.me

    @property
    def text(self) -> str:
        if self.relation == "sent":
            return ""
        # The bot's small print is about its message: costs, and a reference.
        text = re.sub(r"(?m)^-# .*", "", self.said.content) if self.is_own else text_of(self.said)
        # The API refuses a NUL, and another person's message must not fail this request.
        return text.replace("\0", "").strip()[:_CHARACTERS]

    @property
    def files(self) -> list[discord.Attachment]:
        if self.relation == "sent" or (self.is_own and self.relation == "earlier"):
            return []
        files = self.said.attachments
        return [file for file in files if not (self.is_own and file.filename.endswith(".diff"))]


async def gather(bot: Client, asking: Asking) -> Gathered:
    asker, place = asking.asker, asking.place
    history, (linked, links_left_out) = await asyncio.gather(
        _history(asking), fetching.linked(asker, place, asking.text)
    )
    related = [*asking.pointed, *(("linked", message) for message in linked)]
    pointed = [part for relation, message in related for part in _parts(relation, message)]
    known = {message.id for _, message in related}
    unheard = [each for each in history.messages if each.id not in known and each.type in _SPOKEN]
    said = [part for message in unheard for part in _parts("earlier", message)]
    earlier = _newest([part for part in said if part.text or part.files])
    parts = [*earlier, *pointed]

    members, uploads = await asyncio.gather(
        _members(bot, asking, parts), _uploads(bot, asker, pointed, earlier)
    )
    seen = [user for part in parts for user in (part.message.author, *part.message.mentions)]
    names = {user.id: user.display_name for user in (*seen, *members.values())}

    def record(part: _Part) -> ContextMessage:
        results = [(file, uploads.get(file.id)) for file in part.files]
        return ContextMessage(
            id=str(part.message.id),
            relation=part.relation,
            author=_author(part, members),
            at=part.said.created_at,
            text=with_names(part.text, asker.guild, names)[:_CHARACTERS],
            attachments=[made.id for _, made in results if isinstance(made, UploadedFile)],
            files_left_out=[
                f.filename for f, made in results if not isinstance(made, UploadedFile)
            ],
        )

    context = RequestContext(
        title=place.name if isinstance(place, discord.Thread) else "",
        messages=[record(part) for part in parts],
        has_older=history.has_older,
        history_unread=history.unread,
        links_left_out=links_left_out,
    )
    outcomes = [(file.filename, uploads.get(file.id)) for part in pointed for file in part.files]
    return Gathered(
        with_names(asking.text, asker.guild, names),
        context,
        files=[made for _, made in outcomes if isinstance(made, UploadedFile)],
        refused=[(name, made) for name, made in outcomes if isinstance(made, Exception)],
    )


async def _history(asking: Asking) -> History:
    thread, after = asking.place, asking.heard_until
    if not isinstance(thread, discord.Thread) or after is None or asking.message_id == thread.id:
        return History()
    return await fetching.history(asking.asker, thread, after, asking.message_id)


def _parts(relation: str, message: discord.Message) -> list[_Part]:
    forwarded = [_Part(relation, message, said) for said in message.message_snapshots]
    return forwarded or [_Part(relation, message, message)]


def _newest(parts: list[_Part]) -> list[_Part]:
    """The first stays, since it may be the thread's opening."""
    while sum(len(part.text) for part in parts) > _ALL_CHARACTERS:
        del parts[1]
    return parts


async def _members(
    bot: Client, asking: Asking, parts: Sequence[_Part]
) -> dict[int, discord.Member]:
    """A fetched message has neither the roles nor the nicknames of the people in it."""
    guild = asking.asker.guild
    authors = [part.message.author.id for part in parts[::-1] if not part.message.author.bot]
    mentioned = [user for part in parts[::-1] for user in users_in(part.text)]
    wanted = dict.fromkeys((*users_in(asking.text), *authors, *mentioned))
    found = {user: bot.recent.member(guild, user) for user in wanted}
    found[asking.asker.id] = asking.asker
    missing = [user for user, member in found.items() if member is None][:_MEMBERS_FETCHED]
    fetched = await asyncio.gather(*(if_quick(guild.fetch_member(user)) for user in missing))
    return {member.id: member for member in (*found.values(), *fetched) if member}


async def _uploads(
    bot: Client, asker: discord.Member, pointed: Sequence[_Part], earlier: Sequence[_Part]
) -> dict[int, UploadedFile | Refusal | UserError]:
    """By Discord's id of each file. Of the thread's files: its opening's, then the newest."""
    runtime = bot.runtime.acting_for(asker)
    first = [file for part in pointed for file in part.files][:_POINTED_FILES]
    then = [file for part in (*earlier[:1], *earlier[:0:-1]) for file in part.files]
    patience = dict.fromkeys(then[:_EARLIER_FILES], _EARLIER_SECONDS)
    patience |= dict.fromkeys(first, _POINTED_SECONDS)
    results = await asyncio.gather(*(try_upload(runtime, *each) for each in patience.items()))
    return {file.id: result for file, result in zip(patience, results, strict=True)}


def _author(part: _Part, members: dict[int, discord.Member]) -> ContextAuthor | None:
    """Discord does not say who wrote a forwarded message."""
    if part.said is not part.message:
        return None
    author = part.message.author
    if author.bot:
        return ContextAuthor(name=author.display_name, kind="agent" if part.is_own else "bot")
    member = members.get(author.id)
    return ContextAuthor(
        name=(member or author).display_name,
        discord_user=str(author.id),
        discord_roles=[str(role.id) for role in member.roles] if member else None,
    )

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from pydantic import BeforeValidator, Field
from sqlalchemy import Column, Connection, Index, bindparam, select, type_coerce

from agent_runtime.core import events
from agent_runtime.core.config import AgentChoice, EngineName
from agent_runtime.core.errors import NotFound
from agent_runtime.core.events import DomainEvent, LogEntry
from agent_runtime.core.schema import (
    Id,
    Instant,
    Json,
    Key,
    LongText,
    Record,
    Serial,
    Word,
    new_id,
    now,
    one_of,
    table,
)
from agent_runtime.core.sentences import Sentence, say
from approval_store import Person

Mode = Annotated[str, one_of("conversation modes")]
"""A kind of run, or `lead`: a chat whose agent may start other runs."""

conversations = table(
    "conversations",
    Column("seq", Serial, primary_key=True),
    Column("id", Id, nullable=False, unique=True),
    Column("project", Word, nullable=False),
    Column("parent_id", Id),
    Column("mode", Word, nullable=False),
    Column("worker", Word),
    Column("title", Key, nullable=False),
    Column("thread_id", Id, unique=True),
    Column("place", Json),
    Column("choice", Json, nullable=False),
    Column("pins", Json, nullable=False),
    Column("files", Json),
    Column("created_by", Json, nullable=False),
    Column("created_at", Instant, nullable=False),
    Column("active_at", Instant, nullable=False),
    Column("parts", Json),
    Column("part_of", Id),
    Column("machine", Word),
    Index("conversations_by_parent", "parent_id", "project"),
    Index("conversations_by_worker", "worker", "project"),
    Index("conversations_by_project", "project"),
    Index("conversations_by_project_activity", "project", "active_at"),
    Index("conversations_by_activity", "active_at"),
)

_BY_ID = select(conversations).where(conversations.c.id == bindparam("id"))
_BY_THREAD = select(conversations).where(conversations.c.thread_id == bindparam("id"))
_CHILDREN = select(conversations.c.id).where(conversations.c.parent_id == bindparam("id"))
_UPDATE = conversations.update().where(conversations.c.id == bindparam("conversation"))


class Place(Record):
    """Where in Discord something is shown."""

    channel_id: str
    thread_id: str | None = None
    guild_id: str | None = None
    title: str = ""
    locale: str | None = None

    @property
    def thread_url(self) -> str | None:
        known = self.guild_id and self.thread_id
        return f"https://discord.com/channels/{self.guild_id}/{self.thread_id}" if known else None


class Choice(Record):
    """The agent settings that people chose for this conversation. They override the config."""

    engine: EngineName | None = None
    model: str | None = Field(None, pattern=r"^\w[\w.:/@\[\]-]{0,99}$")
    effort: str | None = Field(None, pattern=r"^[a-z]{1,16}$")

    def over(self, configured: AgentChoice) -> AgentChoice:
        engine = self.engine or configured.engine
        # A model's name means nothing to the other engine.
        base = configured if engine == configured.engine else AgentChoice()
        model, effort = self.model or base.model, self.effort or base.effort
        return AgentChoice(engine=engine, model=model, effort=effort, mcp=configured.mcp)


class Pin(Record):
    id: str
    text: str
    by: Person


class Files(Record):
    """What the conversation's checkout holds between runs."""

    base: str
    tree: str
    fork: str | None = None
    """Set while `base` is unmerged: the commit that its branch started from."""
    branch: str | None = None
    """The branch that `base` is from, unless that is the project's, or was made for one run."""
    guides: str | None = None
    """On other people's branches: the commit that instructions come from, in place of `base`."""
    conflicts: tuple[str, ...] = ()
    """Files that were given conflict markers."""
    owners: dict[str, str] = {}
    """In a joint change: the worker that each changed file belongs to."""
    denied: bool = False
    """People denied this tree, so they are not asked about it again unless it changes."""
    untrusted: bool = False
    """The tree is a stranger's, such as a fork's. It is only read, and gets no secrets."""


class Conversation(Record):
    id: str
    project: str
    parent_id: str | None = None
    """A child shares its parent's thread, with a queue, session and checkout of its own."""
    mode: Mode
    """The kind of run that a plain reply starts, or `lead`."""
    worker: str | None = None
    parts: Annotated[tuple[str, ...], BeforeValidator(lambda stored: stored or ())] = ()
    """If several workers make its changes together: all of them, in order."""
    part_of: str | None = None
    """Set if it only holds the session of one such worker: the conversation with the change."""
    title: str
    place: Place | None = None
    choice: Choice = Choice()
    pins: tuple[Pin, ...] = ()
    files: Files | None = Field(None, exclude=True)
    machine: str | None = Field(None, exclude=True)
    """The one that has its checkout and its session. None until it works in a pool."""
    created_by: Person
    created_at: datetime
    active_at: datetime


@dataclass
class ConversationEvent(DomainEvent):
    conversation: Conversation

    def entry(self) -> LogEntry:
        return LogEntry(self.conversation.project, self.conversation.id)


class ConversationCreated(ConversationEvent):
    type = "conversation.created"


class PinsChanged(ConversationEvent):
    type = "conversation.pinned"


@dataclass
class NoticePosted(ConversationEvent):
    type = "conversation.notice"
    notice: dict[str, Any]
    """A `code`, for which the bot has a message template, and the template's values."""

    def entry(self) -> LogEntry:
        return LogEntry(self.conversation.project, self.conversation.id, data=self.notice)


def create(conn: Connection, by: Person, **fields: Any) -> Conversation:
    fields.setdefault("id", new_id("cnv"))
    made = Conversation(created_by=by, created_at=now(), active_at=now(), **fields)
    thread_id = made.place.thread_id if made.place and not made.parent_id else None
    conn.execute(conversations.insert(), {**dict(made), "thread_id": thread_id})
    events.append(conn, ConversationCreated(made))
    return made


def find(conn: Connection, conversation_id: str) -> Conversation | None:
    row = conn.execute(_BY_ID, {"id": conversation_id}).first()
    return Conversation.model_validate(row) if row else None


def get(conn: Connection, conversation_id: str) -> Conversation:
    if (conversation := find(conn, conversation_id)) is None:
        raise NotFound(say("refusal.no_such.conversation"))
    return conversation


def in_thread(conn: Connection, thread_id: str) -> Conversation | None:
    row = conn.execute(_BY_THREAD, {"id": thread_id}).first()
    return Conversation.model_validate(row) if row else None


def guild_of(conn: Connection, project: str, channel_id: str) -> str | None:
    """The Discord server of a channel in which the project has had a conversation."""
    stored = type_coerce(conversations.c.place, LongText)
    there = stored.contains(f'"channel_id":"{channel_id}"') & stored.contains('"guild_id":"')
    query = select(conversations.c.place).filter_by(project=project).where(there)
    found = conn.scalar(query.order_by(conversations.c.seq.desc()).limit(1))
    return Place.model_validate(found).guild_id if found else None


def child(conn: Connection, parent_id: str, mode: Mode, worker: str | None) -> Conversation | None:
    """A joint change in which the worker has a part comes before a change of its own."""
    children = select(conversations).filter_by(parent_id=parent_id, mode=mode, part_of=None)
    found = [Conversation.model_validate(row) for row in conn.execute(children)]
    joint = (each for each in found if worker in each.parts)
    return next(joint, None) or next((each for each in found if each.worker == worker), None)


def with_parts(conn: Connection, conversation_id: str) -> list[str]:
    """The conversation's id, and those that hold the sessions of its other workers."""
    joint = get(conn, conversation_id)
    own = {"parent_id": joint.parent_id or joint.id, "part_of": joint.id}
    others = conn.scalars(select(conversations.c.id).filter_by(**own)) if joint.parts else ()
    return [joint.id, *others]


def family(conn: Connection, conversation_id: str) -> list[str]:
    """The conversation's id, and those of its children."""
    return [conversation_id, *conn.scalars(_CHILDREN, {"id": conversation_id})]


def last_active(
    conn: Connection, projects: Sequence[str], worker: str | None, limit: int
) -> list[Conversation]:
    """Those that are no children. Each project is asked apart, so that its index has the order."""
    query = select(conversations).where(conversations.c.parent_id.is_(None))
    query = query.filter_by(worker=worker) if worker else query
    query = query.order_by(conversations.c.active_at.desc()).limit(limit)
    rows = [row for name in projects for row in conn.execute(query.filter_by(project=name))]
    rows.sort(key=lambda row: row.active_at, reverse=True)
    return [Conversation.model_validate(row) for row in rows[:limit]]


def threads_active_since(conn: Connection, since: datetime) -> dict[str, str]:
    """The project of each such Discord thread, by the thread's id."""
    own = conversations.c
    recent = select(own.thread_id, own.project).where(
        own.active_at > since, own.thread_id.is_not(None)
    )
    return dict(conn.execute(recent).all())


def update(conn: Connection, conversation_id: str, /, **changes: Any) -> None:
    conn.execute(_UPDATE, {"conversation": conversation_id, **changes})


def announce(conn: Connection, conversation: Conversation, code: str, **fields: Any) -> None:
    """Posts a one-line notice in the thread. The bot has the text for each `code`.

    A field that is a sentence is given in English, and whole in `sentences`.
    """
    if worded := {name: each for name, each in fields.items() if isinstance(each, Sentence)}:
        fields |= {name: each.en for name, each in worded.items()}
        fields["sentences"] = {name: each.model_dump(mode="json") for name, each in worded.items()}
    events.append(conn, NoticePosted(conversation, {"code": code, **fields}))

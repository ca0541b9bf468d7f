"""The branches that threads land on, and their pull requests."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from pydantic import Field
from sqlalchemy import Boolean, Column, Connection, Index, Integer, bindparam, select

from agent_runtime.conversations import store as conversations
from agent_runtime.conversations.store import Conversation
from agent_runtime.core.errors import NotFound
from agent_runtime.core.schema import (
    Id,
    Instant,
    Key,
    LongText,
    Record,
    Serial,
    Word,
    new_id,
    now,
    table,
)
from agent_runtime.core.sentences import say
from agent_runtime.forges.protocol import PullState

branches = table(
    "branches",
    Column("seq", Serial, primary_key=True),
    Column("id", Id, nullable=False, unique=True),
    Column("project", Word, nullable=False),
    Column("conversation_id", Id, nullable=False),
    Column("name", Key, nullable=False),
    Column("target", Key, nullable=False),
    Column("ours", Boolean, nullable=False),
    Column("from_fork", Boolean, nullable=False),
    Column("current", Boolean, nullable=False),
    Column("apart_for", Id),
    Column("left_at", Instant),
    Column("tip", Word),
    Column("state", Word, nullable=False),
    Column("pushed", Word),
    Column("pushed_onto", Word),
    Column("pull_request", Integer),
    Column("url", LongText),
    Column("created_at", Instant, nullable=False),
    Index("branches_by_conversation", "conversation_id"),
    Index("branches_by_name", "project", "name"),
    Index("branches_by_state", "state"),
)

_OWN = (branches.c.apart_for == bindparam("own")) & branches.c.left_at.is_(None)
_CURRENT = (
    select(branches)
    .filter_by(conversation_id=bindparam("thread"))
    .where(branches.c.current | _OWN)
    .order_by(branches.c.current)
)


class Branch(Record):
    id: str
    project: str
    conversation_id: str
    """The thread's own conversation. Its children share the branch."""
    name: str
    target: str
    """The branch that it is to be merged into."""
    ours: bool
    """Simdeong named and made it."""
    from_fork: bool = False
    current: bool = False
    """The thread's work starts and lands here. A branch for one run is not, unless it is named."""
    apart_for: str | None = Field(None, exclude=True)
    """A revert's conversation, which works here wherever the rest of its thread does."""
    left_at: datetime | None = None
    """When the thread went on elsewhere."""
    tip: str | None = None
    """Its commit when Simdeong last looked. Null while a card has only reserved the name."""
    state: PullState = "open"
    pushed: str | None = None
    """The last commit that Simdeong pushed to it."""
    pushed_onto: str | None = Field(None, exclude=True)
    """The parent of that commit."""
    pull_request: int | None = None
    url: str | None = None
    created_at: datetime


def add(conn: Connection, **fields: Any) -> Branch:
    made = Branch(id=new_id("brn"), created_at=now(), **fields)
    conn.execute(branches.insert(), dict(made))
    return made


def get(conn: Connection, branch_id: str) -> Branch:
    if not (found := find(conn, id=branch_id)):
        raise NotFound(say("refusal.no_such.branch"))
    return found[0]


def thread_of(conversation: Conversation) -> str:
    return conversation.parent_id or conversation.id


def current(conn: Connection, conversation: Conversation) -> Branch | None:
    """Where its work starts and lands: the branch that it has apart, or else its thread's."""
    keys = {"thread": thread_of(conversation), "own": conversation.part_of or conversation.id}
    row = conn.execute(_CURRENT, keys).first()
    return Branch.model_validate(row) if row else None


def sharing(conn: Connection, conversation: Conversation) -> list[str]:
    """The ids of the thread's conversations that work where this one does."""
    here, family = current(conn, conversation), conversations.family(conn, thread_of(conversation))
    return [each for each in family if current(conn, conversations.get(conn, each)) == here]


def leave(conn: Connection, branch: Branch) -> None:
    update(conn, branch.id, current=False, left_at=now())


def find(conn: Connection, /, **equal: Any) -> list[Branch]:
    """Oldest first."""
    query = select(branches).filter_by(**equal).order_by(branches.c.seq)
    return [Branch.model_validate(row) for row in conn.execute(query)]


def shown_for(conn: Connection, threads: Collection[str]) -> dict[str, Branch]:
    """By thread: the branch that it works on, or else the last one that it landed on."""
    made = branches.c.conversation_id.in_(threads), branches.c.tip.is_not(None)
    rows = conn.execute(select(branches).where(*made).order_by(branches.c.current, branches.c.seq))
    return {row.conversation_id: Branch.model_validate(row) for row in rows}


def with_open_pull_request(conn: Connection, projects: Collection[str]) -> list[Branch]:
    """Oldest first."""
    wanted = branches.c.pull_request.is_not(None), branches.c.project.in_(projects)
    query = select(branches).filter_by(state="open").where(*wanted).order_by(branches.c.seq)
    return [Branch.model_validate(row) for row in conn.execute(query)]


def update(conn: Connection, branch_id: str, /, **fields: Any) -> None:
    conn.execute(branches.update().filter_by(id=branch_id), fields)

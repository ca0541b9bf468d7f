"""What was said around a request, as its run keeps it: masked, bounded and attributed."""

from datetime import datetime
from typing import Literal

from agent_runtime.attachments.store import Attachment
from agent_runtime.core.schema import Record

Relation = Literal["earlier", "replied_to", "linked", "forwarded", "sent", "selected"]
FromForge = Literal["review_comment", "ci_log"]
Standing = Literal["member", "non_member", "unverified", "bot", "agent"]


class Quote(Record):
    """A message other than the request."""

    relation: Relation | FromForge
    about: str = ""
    """The file and lines of a review comment or a selection, or a CI job's name."""
    id: str = ""
    """For an agent that can name it in a tool call."""
    author: str | None = None
    standing: Standing = "unverified"
    at: datetime | None = None
    text: str = ""
    files: tuple[Attachment, ...] = ()
    files_left_out: tuple[str, ...] = ()


class RunContext(Record):
    """It informs the agent, and no decision of the runtime reads its words."""

    title: str = ""
    quotes: tuple[Quote, ...] = ()
    shortened: bool = False
    """Some messages did not fit."""
    history_unread: bool = False
    links_left_out: int = 0
    message_ids: tuple[int, ...] = ()
    """The Discord messages that make up the request."""
    last_line_at: datetime | None = None
    """For a request made of plain messages, which more lines can join: when the last one came."""

    @property
    def files(self) -> tuple[Attachment, ...]:
        return tuple(file for quote in self.quotes for file in quote.files)

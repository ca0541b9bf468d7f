"""A request for a run, and the `Plan` that its kind turns it into."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Connection

from agent_runtime.changes.messages import Title
from agent_runtime.conversations.store import Choice, Conversation
from agent_runtime.core.config import Config
from agent_runtime.core.config.branches import LONGEST_NAME
from agent_runtime.core.errors import Invalid
from agent_runtime.core.schema import one_of
from agent_runtime.core.sentences import Sentence, say
from agent_runtime.policy.scopes import Scope
from agent_runtime.runs.context import Relation
from agent_runtime.runs.run import Kind, Memo, NamedBranch, Options

MAX_PROMPT = 200_000
MAX_ATTACHMENTS = 10
MAX_PARTS = 8
MAX_PART_PROMPT = 20_000

Label = Annotated[str, Field(max_length=100)]
PullRequestUrl = Annotated[str, Field(min_length=1, max_length=500)]
Snowflake = Annotated[str, Field(pattern=r"^[0-9]{1,20}$")]


class Input(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Callback(Input):
    conversation_id: Label
    resume_required: bool = False


class DiscordOrigin(Input):
    """Only the bot sends this."""

    channel_id: Snowflake
    thread_id: Snowflake
    message_id: Snowflake | None = None
    guild_id: Snowflake | None = None
    title: str = Field("", max_length=4000)
    locale: Label | None = None
    existing_only: bool = False
    names_others: bool = Field(False, description="It is said to people, so answers no question.")


class ContextAuthor(Input):
    name: Label
    kind: Literal["person", "bot", "agent"] = Field(
        "person", description="`agent` is Simdeong. Only the bot is believed in that."
    )
    discord_user: Snowflake | None = None
    discord_roles: tuple[Snowflake, ...] | None = Field(
        None, max_length=300, description="From the bot: it tells members from others."
    )


class ContextMessage(Input):
    relation: Relation = Field("earlier", description="What it has to do with the request.")
    author: ContextAuthor | None = None
    at: datetime | None = None
    about: str = Field("", max_length=1100, description="Where it is from, as `app.py:12-20`.")
    text: str = Field("", max_length=MAX_PROMPT)
    attachments: tuple[Label, ...] = Field((), max_length=MAX_ATTACHMENTS)
    files_left_out: tuple[Annotated[str, Field(max_length=1024)], ...] = Field(
        (), max_length=50, description="The names of its files that were not uploaded."
    )
    id: Snowflake | None = Field(None, description="From the bot: an agent hears a message once.")


class RequestContext(Input):
    """What was said around a request. It informs the agent, and grants nothing."""

    title: str = Field("", max_length=4000, description="The thread's.")
    messages: tuple[ContextMessage, ...] = Field((), max_length=100, description="Oldest first.")
    has_older: bool = Field(False, description="The thread has more messages than these.")
    history_unread: bool = Field(False, description="The thread's messages could not be read.")
    links_left_out: int = Field(0, ge=0, le=10_000, description="Links that were not followed.")


class PartRequest(Input):
    worker: Label
    prompt: str = Field(max_length=MAX_PART_PROMPT, description="What this worker is to do.")


class NewChoice(Choice):
    model_config = ConfigDict(extra="forbid")


class RunRequest(Input):
    project: Label | None = Field(None, description="May be left out with `conversation_id`.")
    kind: Annotated[str, one_of("requestable kinds")] | None = Field(
        None, description="Left out, it is what a mention or a reply in Discord would be."
    )
    prompt: str = Field("", max_length=MAX_PROMPT)
    worker: Label | None = None
    parts: tuple[PartRequest, ...] = Field(
        (),
        max_length=MAX_PARTS,
        description="`code`: in place of `worker`, several that make one change, in this order.",
    )
    conversation_id: Label | None = None
    attachments: tuple[Label, ...] = Field((), max_length=MAX_ATTACHMENTS)
    context: RequestContext | None = None
    extra_paths: tuple[str, ...] = Field(
        (), max_length=50, description="`code`: paths beyond the worker's, once people approve."
    )
    title: Title | None = Field(None, description="`code`: the commit's subject.")
    plan: bool | None = Field(
        None,
        description="`code`: the agent only reads until people start its plan. `false` leaves a "
        "plan that was not started, and is refused for a worker that always plans.",
    )
    branch: str | None = Field(
        None,
        min_length=1,
        max_length=LONGEST_NAME,
        description="An existing branch to work on and land on. The conversation stays on it.",
    )
    pull_request: Annotated[int, Field(ge=1, lt=10**9, strict=True)] | PullRequestUrl | None = (
        Field(None, description="As `branch`, by a pull request's number or URL.")
    )
    update_branch: bool | None = Field(
        None, description="`code`: first merges the branch's target into it."
    )
    draft: bool | None = Field(
        None, description="`code`: a new pull request is a draft. Left out, the project decides."
    )
    topic: str | None = Field(None, description="`write`: the folder of its files.")
    paths: tuple[str, ...] | None = Field(None, description="`write`: the files that it makes.")
    preset: Label | None = Field(None, description="`write`: a writer from the config.")
    rounds: int | None = Field(None, ge=1, le=5, description="`consult`: how long they discuss.")
    choice: NewChoice | None = Field(
        None, description="Replaces the `choice` of its conversation, in time for this run."
    )
    callback: Callback | None = None
    discord: DiscordOrigin | None = None

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "project": "payments",
                    "kind": "code",
                    "worker": "wallet-api",
                    "prompt": "Round fees half up.",
                }
            ]
        }
    )

    @property
    def named_branch(self) -> NamedBranch | None:
        named = NamedBranch(branch=self.branch, pull_request=self.pull_request)
        return None if named == NamedBranch() else named


@dataclass(frozen=True)
class Plan:
    kind: Kind
    step: str
    scope: Scope | None = None
    options: Options = field(default_factory=Options)
    memo: Memo = field(default_factory=Memo)
    choose_worker: tuple[str, ...] = ()
    """If set, a person must pick one of these before the run is queued."""
    prompt: Sentence | str = ""
    """What stands for the request, if that has no `prompt` of its own."""


@dataclass(frozen=True)
class RunKind:
    """A kind of work. Its name is stored as the `kind` of runs and the `mode` of conversations."""

    name: str
    plan: Callable[[Connection, Config, Conversation, RunRequest], Plan] | None = None
    """Validates a request and returns its plan. None if only the runtime starts such runs."""
    requestable: bool = True
    """Whether `POST /v1/runs` accepts this kind."""
    own_fields: Sequence[str] = ()
    """The fields of `RunRequest` that no other kind takes."""
    takes_branch: bool = False
    """Whether its requests may name a `branch` or a `pull_request`."""
    takes_callbacks: bool = True
    """Whether its conversations have a session, to which another run's result can be reported."""
    posts_result: bool = True
    """Whether Discord gets a result card when one of its runs ends."""


def require_kind(kind: str | None, known: Collection[str]) -> None:
    if kind is not None and kind not in known:
        choice = say("invalid.choice", choices=[repr(each) for each in known])
        raise Invalid(say("invalid.field", field="kind", remedy=choice))

"""What a caller may ask for, and what the runtime makes of it."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from agent_runtime.policy.scopes import Scope
from agent_runtime.runs.run import Kind, Memo, Options

MAX_PROMPT = 200_000

Label = Annotated[str, Field(max_length=100)]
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


class RunRequest(Input):
    project: Label | None = Field(None, description="May be left out with `conversation_id`.")
    kind: Literal["chat", "code", "write", "consult"] | None = Field(
        None, description="Left out, it is what a mention or a reply in Discord would be."
    )
    prompt: str = Field("", max_length=MAX_PROMPT)
    worker: Label | None = None
    conversation_id: Label | None = None
    attachments: tuple[Label, ...] = Field((), max_length=10)
    extra_paths: tuple[str, ...] = Field(
        (), max_length=50, description="`code`: paths beyond the worker's, once people approve."
    )
    topic: str | None = Field(None, description="`write`: the folder of its files.")
    paths: tuple[str, ...] | None = Field(None, description="`write`: the files that it makes.")
    preset: Label | None = Field(None, description="`write`: a writer from the config.")
    rounds: int | None = Field(None, ge=1, le=5, description="`consult`: how long they discuss.")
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


@dataclass(frozen=True)
class Plan:
    kind: Kind
    step: str
    scope: Scope | None = None
    options: Options = field(default_factory=Options)
    memo: Memo = field(default_factory=Memo)
    choose_worker: tuple[str, ...] = ()
    """If set, a person must pick one of these before the run is queued."""

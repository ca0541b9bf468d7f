"""The interface between the runtime and an engine, in both directions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol

from pydantic import Field

from agent_runtime.core.config import AgentChoice
from agent_runtime.core.errors import SimdeongError
from agent_runtime.core.sentences import Sentence, sentence_of
from agent_runtime.core.view import View
from agent_runtime.policy.actions import Action


class EngineError(SimdeongError):
    """The turn failed. The message tells the user why."""

    code = "model_error"


class EngineCrashed(EngineError):
    code = "engine_crashed"


class ContextOverflow(EngineError):
    """The thread no longer fits the model's context window. It is of no further use."""

    code = "context_overflow"


class LimitReached(EngineError):
    """The provider's rate or usage limit, which outlasted every retry."""

    code = "rate_limited"

    def __init__(self, message: Sentence, resets_at: datetime | None = None) -> None:
        super().__init__(message)
        self.resets_at = resets_at


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    input_schema: Mapping[str, Any]

    def as_json(self) -> dict[str, Any]:
        """The tool in MCP's format, which both engines accept."""
        schema = {"type": "object", **self.input_schema}
        return {"name": self.name, "description": self.description, "inputSchema": schema}


@dataclass(frozen=True)
class Launch:
    """The settings that are fixed for an engine process. Equal launches can share a process."""

    choice: AgentChoice
    home: Path
    """The engine's private folder. Its threads are kept here, so they outlive the process.

    Only one process may use it at a time.
    """
    view: View
    instructions: str = ""
    tools: tuple[ToolSpec, ...] = ()
    text_only: bool = False
    """The model gets no built-in tools, and `instructions` replace the engine's system prompt."""


@dataclass(frozen=True)
class Prompt:
    text: str
    images: tuple[Path, ...] = ()
    """Files on the host. The engine passes their bytes on to the model."""
    output_schema: Mapping[str, Any] | None = None
    """Asked for, but never enforced: the caller validates `Reply.text`."""


@dataclass(frozen=True)
class Reply:
    text: str
    """The agent's last message. With an output schema, its JSON answer."""


@dataclass(frozen=True)
class Accepted:
    """The engine has accepted the prompt into `thread`."""

    thread: str


@dataclass(frozen=True)
class Activity:
    """An entry for the transcript. A `delta` is a fragment of a message still being streamed.

    A `wait` says why nothing happens for now, as before a retry.
    """

    kind: Literal[
        "delta",
        "message",
        "reasoning",
        "command",
        "output",
        "edit",
        "tool",
        "notice",
        "host",
        "wait",
    ]
    text: str
    exit_code: int | None = None
    sentence: Sentence | None = None
    """The `text` in each language, if it is the runtime's."""

    @classmethod
    def of(cls, kind: Literal["notice", "host", "wait"], words: Sentence | str) -> "Activity":
        return cls(kind, str(words), sentence=sentence_of(words))


# Checked in what a machine reports, since a run whose totals cannot be stored cannot end.
_Tokens = Annotated[int, Field(ge=0, lt=2**31)]
_Dollars = Annotated[float, Field(ge=-1e6, le=1e6)]


@dataclass(frozen=True)
class Spent:
    """Tokens used since the last `Spent`, and how full the context is now."""

    input_tokens: _Tokens = 0
    cached_tokens: _Tokens = 0
    output_tokens: _Tokens = 0
    cost_usd: _Dollars | None = None
    context_tokens: _Tokens | None = None
    context_window: _Tokens | None = None


@dataclass(frozen=True)
class Alive:
    """The engine is at work, with nothing to show: the model thinks, or a command runs."""


EngineEvent = Accepted | Activity | Spent | Alive


@dataclass(frozen=True)
class Permission:
    granted: bool
    reason: str = ""
    sentence: Sentence | None = None
    """The `reason` as people are told it."""


@dataclass(frozen=True)
class ToolResult:
    text: str
    ok: bool = True


@dataclass(frozen=True)
class Question:
    text: str
    options: Sequence[str] = field(default=())


class TurnHandler(Protocol):
    """The runtime's side of a turn. Calls may overlap, and may wait minutes for a person."""

    @property
    def granted_hosts(self) -> Sequence[str]:
        """The hosts that people have approved for this run, in addition to the view's `hosts`."""

    def observe(self, event: EngineEvent) -> None: ...

    async def permit(self, action: Action) -> Permission: ...

    async def call_tool(self, name: str, arguments: Mapping[str, Any]) -> ToolResult: ...

    async def ask(self, questions: Sequence[Question]) -> Sequence[str]:
        """One answer for each question."""


class Engine(Protocol):
    """One sandboxed process that holds one thread."""

    @property
    def alive(self) -> bool: ...

    @property
    def model(self) -> str | None:
        """The model that the engine really uses, once a thread is open."""

    def adopt(self, launch: Launch) -> None:
        """Takes the instructions, tools, model and effort of another launch.

        So a spare can start with only the engine, `home`, `view` and `choice.mcp`, which must not
        change. Tools and model apply from `open_thread`; instructions, from the next turn.
        """

    async def open_thread(self, resume: str | None) -> str:
        """Returns the thread's id: `resume`, or a new one if that could not be resumed."""

    async def turn(self, prompt: Prompt, handler: TurnHandler) -> Reply:
        """Nothing that the turn started is still running when it returns.

        After an error or a cancellation, only `close` may be called.
        """

    async def steer(self, text: str) -> bool:
        """Adds a message to the turn in progress. False if there is no turn."""

    async def close(self) -> None:
        """Returns once every process is gone."""

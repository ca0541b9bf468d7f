"""The steps of a script, and the requests that the model gets, independent of either API."""

import re
import secrets
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Say:
    """A message. It ends the turn, unless more steps follow."""

    text: str


@dataclass(frozen=True)
class Answer:
    """Structured output, for a prompt that has a schema."""

    value: Any


@dataclass(frozen=True)
class Run:
    command: str


@dataclass(frozen=True)
class Write:
    """Creates or replaces a file with the engine's own edit tool. Codex ends it with a newline."""

    path: str
    content: str


@dataclass(frozen=True)
class Call:
    """Calls one of the runtime's tools. An MCP server's tool is named `SERVER__TOOL`."""

    tool: str
    arguments: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Ask:
    """Asks as the model's own prompt says: with `request_user_input_async`, if it has that tool."""

    question: str
    options: Sequence[str] = ("Yes", "No")


@dataclass(frozen=True)
class Think:
    """Thinks for that long before the next step, aloud or with nothing to show."""

    seconds: float
    aloud: bool = True


@dataclass(frozen=True)
class Native:
    """Calls a tool of the engine's own, by its name there, or as `NAMESPACE.NAME`."""

    tool: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True)
class Fail:
    """An HTTP error, on every retry too."""

    status: int
    message: str = "The scripted model was told to fail."


@dataclass(frozen=True)
class Throttle:
    """The provider's rate limit, which says how soon to try again."""

    seconds: float


@dataclass(frozen=True)
class UsageLimit:
    """A subscription has no usage left until then."""

    resets_at: datetime


@dataclass(frozen=True)
class Overflow:
    """The request does not fit the model's context window."""


@dataclass(frozen=True)
class Hang:
    """Never answers."""


@dataclass(frozen=True)
class Hold:
    """Waits for the event, then goes on to the next step."""

    event: threading.Event


@dataclass(frozen=True)
class Tokens:
    """The usage that each later response of the script reports. `input` includes `cached`."""

    input: int = 100
    output: int = 10
    cached: int = 0


@dataclass(frozen=True)
class Request:
    body: Mapping[str, Any] = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    """Names are in lower case."""
    prompts: tuple[str, ...]
    """What the user said in this thread, oldest first."""
    tool_outputs: tuple[str, ...]
    """What tools returned since the latest prompt."""
    tool_names: tuple[str, ...]
    calls: tuple[str, ...]
    """The ids of the model's calls since the latest prompt."""

    @property
    def prompt(self) -> str:
        return self.prompts[-1] if self.prompts else ""

    @property
    def model(self) -> str:
        return str(self.body.get("model"))

    @property
    def text(self) -> str:
        """Every string in the request: instructions, history and tools."""
        return "\n".join(strings(self.body))

    @property
    def position(self) -> int:
        """The script's next step. Each call's id names its step, so the server keeps no state."""
        steps = (re.match(r"call_(\d+)_", call) for call in self.calls)
        return max((int(step[1]) + 1 for step in steps if step), default=0)


@dataclass(frozen=True)
class HttpError:
    status: int
    error: Json
    headers: Mapping[str, str] = field(default_factory=dict)


Stream = Iterable[Json | float]
"""Server-sent events. A number is a pause, in seconds."""
Refusal = Fail | Throttle | UsageLimit | Overflow
Output = Say | Answer | Run | Write | Call | Ask | Native | Think
Planned = list[tuple[int, Output]]
"""The outputs of one response, each with its position in the script."""
FixedStep = Output | Refusal | Hang | Hold | Tokens
Step = FixedStep | Callable[[Request], FixedStep]


def call_id(position: int) -> str:
    return f"call_{position}_{secrets.token_hex(6)}"


def thoughts(think: Think, delta: Json) -> Stream:
    """What is streamed while the model thinks: `delta` ten times a second, or nothing."""
    return [delta, 0.1] * round(think.seconds * 10) if think.aloud else [think.seconds]


def strings(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list):
        return [text for part in value for text in strings(part)]
    return [value] if isinstance(value, str) else []


def text_of(content: str | Sequence[Mapping[str, Any]]) -> str:
    """Both APIs give content as a string, or as a list of parts."""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if "text" in part)

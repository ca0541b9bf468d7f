"""The interface between a step and a machine: all the work that needs a sandbox.

It speaks in ids and hashes, so that the machine may be on another host. A checkout is named by a
key, files by a git tree, and an image by its blob.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from agent_runtime.core.config import AgentChoice, Worker
from agent_runtime.core.hosts import Address
from agent_runtime.core.sentences import Sentence
from agent_runtime.engines.protocol import ToolSpec, TurnHandler
from agent_runtime.engines.sandbox import Finished
from agent_runtime.machines.checks.check_results import CheckResult
from agent_runtime.policy.scopes import Scope

Folder = Literal["inbox", "outbox", "staging"]
"""A conversation's folders are the runtime's. After a turn, they hold what the agent left."""


class MachineLost(Exception):
    """It is no `SimdeongError`, so that nothing takes it for the result of a check or a review."""

    def __init__(self, name: str) -> None:
        super().__init__(f"The machine {name} was lost.")
        self.name = name


@dataclass(frozen=True)
class Target:
    """What a checkout is to hold, and whose commands will run in it."""

    project: str
    key: str
    """A conversation's id, or a `copy_key` for a clean copy."""
    base: str
    tree: str
    scope: Scope
    worker: Worker | None = None
    """As it is configured."""
    untrusted: bool = False
    """The worker loses its secrets and privileges."""


@dataclass(frozen=True)
class Opened:
    root: str
    """Where an agent finds the repository."""
    folders: dict[Folder, str]
    """Where it finds the conversation's folders."""
    fresh: bool
    """The checkout has none of the ignored files that earlier turns left."""
    warning: Sentence | str
    """What could not be fetched, and why. Empty if nothing."""


@dataclass(frozen=True)
class Sight:
    """What an agent sees. In a conversation's checkout, it also has its worker's settings."""

    checkout: str | None = None
    """The key of one that is open. None for an empty folder."""
    writable: bool = False
    cwd: str | None = None
    """As the sandbox shows it, in place of the scope's."""
    conversation: str = ""
    folders: tuple[Folder, ...] = ()
    untrusted: bool = False


@dataclass(frozen=True)
class AgentSpec:
    choice: AgentChoice
    sight: Sight
    instructions: str = ""
    tools: tuple[ToolSpec, ...] = ()
    text_only: bool = False
    session: str | None = None
    """The conversation whose threads it can resume. Without one, its thread is thrown away."""


@dataclass(frozen=True)
class Started:
    thread: str
    model: str | None
    cwd: str


@dataclass(frozen=True)
class Message:
    text: str
    images: tuple[str, ...] = ()
    """The hashes of blobs."""
    output_schema: Mapping[str, Any] | None = field(default=None, repr=False)


class Listener(Protocol):
    """The runtime's side of a `setup`, a check or a preview."""

    @property
    def granted_hosts(self) -> Sequence[str]:
        """The hosts that people have approved for this run."""

    def refused(self, address: Address) -> None: ...

    def setup_started(self, command: str) -> None: ...

    def setup_ended(self, command: str, done: Finished) -> None: ...

    def notice(self, text: Sentence) -> None: ...

    def progress(self, text: Sentence) -> None: ...


class Machine(Protocol):
    """One use of a machine, until `close`. Any call but the last two may raise `MachineLost`."""

    async def open(self, target: Target) -> Opened:
        """Brings a conversation's checkout to the target. Its ignored files stay, if they can."""

    async def install(
        self, key: str, listener: Listener | None, as_for: str | None = None, build: bool = True
    ) -> tuple[str, ...]:
        """Adds the environment that the checkout's tree needs, or that the tree `as_for` needs.

        Returns what `setup` made that git does not ignore. Without `build`, it raises rather than
        run `setup`.
        """

    async def snapshot(self, key: str) -> str:
        """Returns the tree of the checkout's files, which the runtime's repository then has."""

    def assume_unchanged(self, key: str) -> None:
        """Spares the next `open` a scan, for a caller that knows that nothing was written."""

    async def open_copy(self, target: Target) -> None:
        """A throwaway checkout of exactly this tree. Agents can only read it."""

    async def set_up(self, key: str, listener: Listener) -> tuple[str, ...]:
        """Adds a copy's environment. Returns the approved hosts that `setup` needed."""

    async def check(self, key: str, command: str, listener: Listener) -> CheckResult:
        """A copy's checks share their services, and each starts from the same tracked files."""

    async def stop_services(self, key: str) -> None: ...

    async def preview(self, key: str, listener: Listener) -> list[CheckResult]:
        """Serves the worker's preview from a copy, and walks its flows."""

    async def close_copy(self, key: str) -> None: ...

    async def start_agent(self, agent: str, spec: AgentSpec, thread: str | None) -> Started:
        """`agent` is a new id. If `thread` cannot be resumed here, the agent has a new one."""

    async def turn(self, agent: str, message: Message, handler: TurnHandler) -> str:
        """Returns the reply. After an error or a cancellation, the agent can only be stopped."""

    async def steer(self, agent: str, text: str) -> bool:
        """Adds a message to the turn in progress. False if there is no turn."""

    async def stop_agent(self, agent: str, keep_warm: bool = False) -> None: ...

    async def close(self) -> None:
        """Ends all that was started, except the engines that are kept warm."""

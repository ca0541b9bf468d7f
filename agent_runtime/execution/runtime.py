"""The parts that every workflow shares, and the ways in which a feature plugs into them."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import structlog
from pydantic import BaseModel
from sqlalchemy import Connection

from agent_runtime.conversations.store import Conversation, Mode
from agent_runtime.core.config import Config
from agent_runtime.core.database import Database
from agent_runtime.core.errors import SimdeongError
from agent_runtime.core.events import Event
from agent_runtime.core.secrets import Secrets
from agent_runtime.core.storage import Storage
from agent_runtime.engines.sandbox import Sandbox
from agent_runtime.environments.provider import Environments
from agent_runtime.environments.setup import Setup
from agent_runtime.execution.endings import Ending
from agent_runtime.execution.pool import EnginePool
from agent_runtime.execution.requests import Plan, RunRequest
from agent_runtime.execution.spares import Spares
from agent_runtime.execution.transcript import read as read_transcript
from agent_runtime.policy.roles import Actor
from agent_runtime.runs.lifecycle import LAND
from agent_runtime.runs.results import Artifact
from agent_runtime.runs.run import Run
from agent_runtime.workspace.checkouts import Checkouts
from agent_runtime.workspace.repository import Repository

if TYPE_CHECKING:
    from agent_runtime.execution.job import Job

log = structlog.get_logger()

# A team's pattern for long numbers would otherwise cut into hashes and ids.
_OUR_NAMES = frozenset({"id", "base", "branch", "commit", "sha256"})

Step = Callable[["Job"], Awaitable[Ending]]


@dataclass(frozen=True)
class Tool:
    """Something an agent can call. A `SimdeongError` from `call` goes back to it as a refusal."""

    name: str
    description: str
    arguments: type[BaseModel]
    call: Callable[["Job", Any], Awaitable[str]]
    modes: tuple[Mode, ...]
    """The conversations that have it. An engine fixes a thread's tools when the thread starts."""


@dataclass(frozen=True)
class Feature:
    plans: Mapping[str, Callable[[Connection, Config, Conversation, RunRequest], Plan]] = field(
        default_factory=dict
    )
    """By kind: checks a request, and fixes what its run may do."""
    steps: Mapping[str, Step] = field(default_factory=dict)
    tools: Sequence[Tool] = ()
    guards: Sequence[Callable[[Connection, Config, Actor, str], None]] = ()
    """Called with the project before each new run. They raise to refuse it."""
    reactions: Sequence[Callable[[Connection, "Runtime", Event], None]] = ()
    """Called for every event, inside its transaction."""
    loops: Sequence[Callable[["Runtime"], Awaitable[None]]] = ()
    """Run in the background while the runtime does, and again after an error."""


class Runtime:
    def __init__(self, config: Config, features: Sequence[Feature]) -> None:
        self.config = config
        self.storage = Storage(config.data_dir)
        self.db = Database(config.database)
        self.secrets = Secrets(config.own_secrets, config.secret_patterns)
        self.sandbox = Sandbox.of(config)
        self.checkouts = Checkouts(self.storage.checkouts)
        setup = Setup(config, self.sandbox, self.secrets)
        self.environments = Environments(self.storage.environments, setup, self.checkouts)
        self.engines = EnginePool(config, self.sandbox)
        self.spares = Spares()
        self.repositories = {
            name: Repository.of(self.storage.repositories / name, project, config.environment)
            for name, project in config.projects.items()
        }
        self.jobs: dict[str, Job] = {}
        """The runs that are being executed, by id."""

        self.plans = {kind: plan for each in features for kind, plan in each.plans.items()}
        self.steps = {name: step for each in features for name, step in each.steps.items()}
        self.tools = [tool for each in features for tool in each.tools]
        self.guards = [guard for each in features for guard in each.guards]
        self.loops = [loop for each in features for loop in each.loops]
        self._reactions = [reaction for each in features for reaction in each.reactions]
        self.db.reactions.append(self._react)

    def masked(self, value: Any) -> Any:
        """A copy of a record, or of plain data, with the secrets in its strings masked."""
        match value:
            case str():
                return self.secrets.mask(value)
            case Artifact():
                return value
            case BaseModel():
                return value.model_copy(update=self.masked(dict(value)))
            case dict():
                return {k: v if k in _OUR_NAMES else self.masked(v) for k, v in value.items()}
            case list() | tuple():
                return tuple(map(self.masked, value))
        return value

    async def patch(self, run: Run) -> bytes:
        """The run's diff, as it may leave the runtime."""
        if run.diff is None:
            return b""
        # A patch that has not passed the guard may be huge, or hide a secret in a binary file.
        passed = run.step == LAND
        raw = await self.repositories[run.project].patch(
            run.diff.base,
            run.diff.tree,
            binary=passed,
            limit=None if passed else self.config.limits.change_bytes,
        )
        text = raw.decode(errors="surrogateescape")
        return (await self.secrets.scrub(text)).encode(errors="surrogateescape")

    def transcript(self, run_id: str, offset: int = 0) -> tuple[bytes, int]:
        """The whole lines from `offset` on, as they may leave the runtime, and where they end.

        It waits for the scanner, so call it in a thread.
        """
        raw = read_transcript(self.storage.transcript(run_id), offset)
        self.secrets.find(text := raw.decode(errors="replace"))
        return self.secrets.mask_found(text).encode(), offset + len(raw)

    def ready_a_checkout(self, project: str) -> None:
        """On a large repository, making a checkout takes seconds. So one is kept in stock."""
        prepare = partial(self.checkouts.prepare, self.repositories[project])
        self.spares.later(f"checkout:{project}", prepare)

    def _react(self, conn: Connection, event: Event) -> None:
        for reaction in self._reactions:
            try:
                reaction(conn, self, event)
            except SimdeongError as refusal:
                # The config may have changed under an old run. It must still be able to end.
                log.error("reaction refused", type=event.type, cause=str(refusal))

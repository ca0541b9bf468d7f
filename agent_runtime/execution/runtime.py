"""The services that every workflow shares, and the rules that features have registered."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import UnionType
from typing import Any, Literal, Protocol

import structlog
from pydantic import BaseModel
from sqlalchemy import Connection

from agent_runtime.conversations.store import Conversation
from agent_runtime.core.config import Config
from agent_runtime.core.database import Database
from agent_runtime.core.errors import Conflict, SimdeongError
from agent_runtime.core.events import DomainEvent
from agent_runtime.core.redaction import Redactor
from agent_runtime.core.secrets import Secrets
from agent_runtime.core.sentences import Sentence
from agent_runtime.core.storage import Storage
from agent_runtime.engines.sandbox import Sandbox
from agent_runtime.execution import transcript
from agent_runtime.execution.endings import Finish
from agent_runtime.execution.patches import Patches
from agent_runtime.execution.requests import RunKind
from agent_runtime.execution.warm_ups import WarmUps
from agent_runtime.forges.connect import connect
from agent_runtime.forges.protocol import Forge
from agent_runtime.machines.host import Host
from agent_runtime.machines.pool import Pool
from agent_runtime.policy.roles import Actor
from agent_runtime.runs import lifecycle
from agent_runtime.runs.results import Artifact, Usage
from agent_runtime.runs.run import Run
from agent_runtime.workspace.repository import Repository
from approval_store import Person

log = structlog.get_logger()

# Fields that are never masked: a team's pattern for long numbers would match hashes and ids.
_NEVER_MASKED = frozenset({"id", "base", "branch", "tree", "commit", "sha256"})

Guard = Callable[[Connection, Config, Actor, str], None]
"""Called with the project's name before each new run. It raises to refuse the run."""
Reaction = Callable[[Connection, "Runtime", Any], None]
Resume = Callable[[Connection, "Runtime", Actor, Run], Run]


@dataclass(frozen=True, kw_only=True)
class StepRules:
    """How the queue and the dispatcher treat a run that is at this step."""

    takes_slot: bool = True
    """Whether the step counts against `limits.concurrent_runs`."""
    cancel_refusal: Callable[[], Conflict] | None = None
    """If set, the started step cannot be cancelled: people get this error, and a pause waits."""
    withdraw: Callable[[Connection, Run], bool] | None = None
    """Tried before `cancel_refusal`. If it returns True, the run is cancelled after all."""
    after_crash: Literal["end", "requeue"] = "end"
    """`end` finishes the run as `crashed`. Choose `requeue` only if the step is safe to repeat."""
    resume: Resume | None = None
    """Queues a run to continue one that stopped at this step. If None, none can be resumed."""
    diff_is_guarded: bool = False
    """Whether the diff has passed the diff guard, and so is served whole, with binary files."""


class ActiveJob(Protocol):
    """What code outside a step may do with a `Job`."""

    run: Run
    conversation: Conversation

    @property
    def usage(self) -> Usage: ...

    def abort(self, ending: Finish) -> None: ...

    async def steer(self, person: Person, text: str) -> bool: ...


class Installable(Protocol):
    def install(self, runtime: "Runtime") -> None: ...


class Runtime:
    def __init__(self, config: Config, features: Sequence[Installable]) -> None:
        self.config = config
        self.storage = Storage(config.data_dir)
        self.db = Database(config.database)
        self.secrets = Secrets(config.own_secrets, config.secret_patterns)
        self.redactor = Redactor(self.secrets)
        self.patches = Patches(self.secrets, config.limits.change_bytes)
        self.host = Host(config, self.secrets, lambda project: self.repositories[project])
        self.machines = Pool(self.host)
        self.warm_ups = WarmUps()
        self.repositories = {name: self._repository(name) for name in config.projects}
        self._forges: dict[str, Forge] = {}
        self.jobs: dict[str, ActiveJob] = {}
        """The runs that are being executed, by id."""
        self.stopping = False
        """Once set, no run starts. Requests are still queued, for the next start."""

        self.kinds: dict[str, RunKind] = {}
        self.steps: dict[str, StepRules] = {}
        self.guards: list[Guard] = []
        self.reactions: list[tuple[type[DomainEvent] | UnionType, Reaction]] = []
        for feature in features:
            feature.install(self)
        self.db.reactions.append(self._react)

    def adopt(self, config: Config) -> None:
        """Hands a reloaded config to every service. Running processes keep their settings."""
        self.config = config
        self.secrets.adopt(config.own_secrets, config.secret_patterns)
        self.patches = Patches(self.secrets, config.limits.change_bytes)
        self.host.adopt(config, Sandbox.of(config))
        self.machines.recount()
        known, self._forges = self.repositories, {}
        self.repositories = {n: known.get(n) or self._repository(n) for n in config.projects}
        for name, project in config.projects.items():
            self.repositories[name].adopt(project, config.environment, self.secrets)

    def _repository(self, name: str) -> Repository:
        project, root = self.config.projects[name], self.storage.repositories / name
        return Repository.of(root, project, self.config.environment, self.secrets)

    def forge(self, project: str) -> Forge:
        """Raises `ConfigError` if the project has none. Do not keep it: a reload replaces it."""
        if project not in self._forges:
            config, credentials = self.config, self.repositories[project].remote.credentials
            self._forges[project] = connect(
                config.projects[project], config.environment, credentials
            )
        return self._forges[project]

    def rules_for(self, run: Run) -> StepRules:
        """An unknown step gets the default rules, so that a removed feature's run can still end."""
        return self.steps.get(run.step) or StepRules()

    @property
    def slotless_steps(self) -> set[str]:
        return {name for name, rules in self.steps.items() if not rules.takes_slot}

    def is_resumable(self, run: Run) -> bool:
        return self.rules_for(run).resume is not None

    def end_run(self, conn: Connection, run: Run, ending: Finish) -> Run:
        if ending.also:
            ending.also(conn)
        resumable = self.is_resumable(run)
        return lifecycle.finish(conn, run, ending.outcome, ending.summary, ending.code, resumable)

    def masked(self, value: Any) -> Any:
        """A copy of a record, or of plain data, with the secrets in its strings masked.

        For what is stored or told to an agent. It never waits, so it knows a rarer kind of secret
        only from a recent scan. What leaves the runtime goes through `redactor`.
        """
        match value:
            case str() | Sentence():
                return self.secrets.mask_words(value)
            case Artifact():
                return value
            case BaseModel():
                return value.model_copy(update=self.masked(dict(value)))
            case dict():
                return {k: v if k in _NEVER_MASKED else self.masked(v) for k, v in value.items()}
            case list() | tuple():
                return tuple(map(self.masked, value))
        return value

    async def patch(self, run: Run, since: str | None = None) -> bytes:
        """The run's diff as a patch. Unless it has passed the diff guard, secrets are masked.

        `since` is a tree to start from, in place of the run's base. It must have passed the guard
        too, because its lines are shown like the base's.
        """
        if run.diff is None:
            return b""
        repository, base = self.repositories[run.project], since or run.diff.base
        return await self.patches.get(repository, base, run.diff.tree, guarded=self.is_guarded(run))

    def is_guarded(self, run: Run) -> bool:
        """Whether the run's diff has passed the diff guard. Only such a change is evaluated."""
        evaluated = run.result is not None and run.result.code == "evaluation_failed"
        return evaluated or self.rules_for(run).diff_is_guarded

    def transcript(self, run_id: str, offset: int = 0) -> tuple[bytes, int]:
        """Returns the complete lines from `offset` on, with secrets masked, and the next offset.

        It blocks on the secret scanner, so call it in a thread.
        """
        raw = transcript.read(self.storage.transcript(run_id), offset)
        entries = transcript.parsed(raw)
        return transcript.dumped(self.redactor.apply(entries)), offset + len(raw)

    def reactions_to(self, event: type[DomainEvent]) -> list[Reaction]:
        return [reaction for wanted, reaction in self.reactions if issubclass(event, wanted)]

    def _react(self, conn: Connection, event: DomainEvent) -> None:
        for reaction in self.reactions_to(type(event)):
            try:
                reaction(conn, self, event)
            except SimdeongError as refusal:
                # The config may have changed under an old run. It must still be able to end.
                log.error("reaction refused", type=event.type, cause=str(refusal))

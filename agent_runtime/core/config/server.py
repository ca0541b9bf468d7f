"""The top level of the config."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import unquote

from pydantic import (
    Field,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    field_validator,
    model_validator,
)

from agent_runtime.core.config.agents import AgentChoice, EngineConfig, EngineName, McpServer
from agent_runtime.core.config.base import DiscordId, LocalPath, Name, Section, Url
from agent_runtime.core.config.budgets import Price
from agent_runtime.core.config.consult import Consult
from agent_runtime.core.config.machines import Machines
from agent_runtime.core.config.projects import Project
from agent_runtime.core.config.retention import Retention
from agent_runtime.core.config.transcription import Transcription
from agent_runtime.core.config.webhooks import Webhook
from agent_runtime.core.config.writers import Artifacts, Writer
from agent_runtime.core.errors import ConfigError
from agent_runtime.core.sentences import say

Ability = Literal["run", "approve", "admin"]


class Limits(Section):
    command_approval_seconds: PositiveFloat = 120
    land_approval_seconds: PositiveFloat = 72 * 3600
    question_seconds: PositiveFloat = 1800
    stall_seconds: PositiveFloat = 600
    run_seconds: PositiveFloat = 3600
    check_seconds: PositiveFloat = 900
    drain_seconds: float = Field(60, ge=0)
    branch_poll_seconds: PositiveFloat = 60
    link_seconds: PositiveFloat = 72 * 3600
    idle_engine_seconds: float = Field(300, ge=0)
    spare_engine: bool = True
    handoff_ratio: float = Field(0.65, gt=0, le=1)
    concurrent_runs: PositiveInt = 8
    queue_length: PositiveInt = 50
    queued_runs: PositiveInt = 1000
    requests_per_minute: PositiveInt = 6000
    open_waits: PositiveInt = 500
    change_files: PositiveInt = 1000
    change_bytes: PositiveInt = 20 * 2**20
    # Below the least of these, no engine starts. The most is what the kernel takes.
    sandbox_memory_mb: int = Field(4096, ge=128, le=2**30)
    sandbox_processes: int = Field(2048, ge=64, le=4_000_000)
    sandbox_scratch_mb: int = Field(2048, ge=1, le=2**30)


class Role(Section):
    discord_roles: tuple[DiscordId, ...] = ()
    discord_users: tuple[DiscordId, ...] = ()
    can: tuple[Ability, ...] = ("run",)


class Config(Section):
    data_dir: LocalPath = Field(Path("data"), validate_default=True)
    listen: str = "127.0.0.1:8770"
    public_url: Url | None = None
    database_url: str | None = None
    sandbox: Literal["required", "off"] = "required"
    browser: str | None = None
    secret_patterns: tuple[str, ...] = ()
    limits: Limits = Limits()
    engines: dict[EngineName, EngineConfig] = {}
    mcp: dict[Name, McpServer] = {}
    artifacts: Artifacts = Artifacts()
    writers: dict[Name, Writer] = {}
    consult: Consult = Consult()
    transcription: Transcription | None = None
    webhooks: dict[Name, Webhook] = {}
    prices: dict[str, Price] = {}
    retention: Retention = Retention()
    machines: Machines | None = None
    roles: dict[Name, Role] = {}
    projects: dict[Name, Project] = {}

    _environment: Mapping[str, str] = PrivateAttr(default_factory=dict)
    _sources: tuple[Path, ...] = PrivateAttr(default=())

    def with_environment(self, environment: Mapping[str, str], *sources: Path) -> Self:
        """`sources` are the files that the config and its secrets were read from."""
        copy = self.model_copy()
        copy._environment, copy._sources = environment, sources
        return copy

    @property
    def sources(self) -> tuple[Path, ...]:
        """The config file, and then its `.env`."""
        return self._sources

    @property
    def private_paths(self) -> tuple[Path, ...]:
        """The paths that must be hidden from every sandbox."""
        key = self.machines.tls_key if self.machines else None
        return (self.data_dir, *self._sources, *filter(None, [key]))

    @property
    def own_secrets(self) -> list[str]:
        """The values that must never leave the runtime."""
        named = (
            self.environment.get(name, "") for name in ("DISCORD_TOKEN", *self.secret_variables)
        )
        password = re.match(r"[^/]*//[^:/]*:([^@]*)@", self.database)
        return [*named, unquote(password[1]) if password else ""]

    @property
    def secret_variables(self) -> list[str]:
        """The variables that any `..._env` or `..._secrets` key names."""
        return list(_variables(self.model_dump()))

    @property
    def environment(self) -> Mapping[str, str]:
        """The variables of `.env`, overridden by the process's. Secrets come only from here."""
        return self._environment

    def secret(self, variable: str) -> str:
        if value := self._environment.get(variable):
            return value
        raise ConfigError(say("run_error.variable_not_set", variable=variable))

    def engine(self, name: EngineName) -> EngineConfig:
        return self.engines.get(name, EngineConfig())

    @property
    def works_locally(self) -> bool:
        """Whether agents and checks may run on the runtime's own host."""
        return self.machines is None or self.machines.local

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]"), int(port)

    @property
    def local_url(self) -> str:
        """Where a process on this machine reaches the runtime."""
        host, port = self.address
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    @property
    def database(self) -> str:
        return (
            self._environment.get("SIMDEONG_DATABASE_URL")
            or self.database_url
            or f"sqlite:///{self.data_dir / 'simdeong.db'}"
        )

    @field_validator("listen")
    @classmethod
    def _host_and_port(cls, listen: str) -> str:
        host, _, port = listen.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 2**16):
            raise ValueError('expected HOST:PORT, such as "127.0.0.1:8770"')
        return listen

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        claimed: dict[str, str] = {}
        for name, project in self.projects.items():
            for role in (*(project.members or ()), *(project.approvers or ())):
                if role not in self.roles:
                    raise ValueError(
                        f"projects.{name} names the role {role!r}, which is not defined"
                    )
            for worker, each in project.workers.items():
                self._require_approvers(f"projects.{name}.workers.{worker}", each.approvers)
            for login, person in project.pull_requests.people.items():
                if unknown := set(person.roles) - set(self.roles):
                    raise ValueError(
                        f"projects.{name}.pull_requests.people.{login} names the role "
                        f"{min(unknown)!r}, which is not defined"
                    )
            agents = [project.lead, project.reviewer, *project.workers.values()]
            self._require_servers(f"projects.{name}", agents)
            for channel in project.channels:
                if claimed.setdefault(channel, name) != name:
                    raise ValueError(f"channel {channel} is in both {claimed[channel]} and {name}")
        taken = set(self.projects)
        for name, project in self.projects.items():
            if twice := taken.intersection(project.formerly):
                raise ValueError(f"projects.{name}.formerly: {min(twice)!r} is another's name too")
            taken.update(project.formerly)
        for name, webhook in self.webhooks.items():
            if unknown := set(webhook.projects or ()) - set(self.projects):
                raise ValueError(f"webhooks.{name} names the unknown project {min(unknown)!r}")
        self._require_servers("consult.agents", self.consult.agents or ())
        return self

    @model_validator(mode="after")
    def _machines_fit(self) -> Self:
        if self.machines and self.sandbox == "off":
            raise ValueError('[machines] needs the sandbox. Remove sandbox = "off"')
        for name, project in self.projects.items():
            for worker, each in project.workers.items():
                if each.runs_on and not self.machines:
                    raise ValueError(f"projects.{name}.workers.{worker}.runs_on needs [machines]")
        return self

    def _require_approvers(self, key: str, roles: Iterable[str]) -> None:
        for role in roles:
            if role not in self.roles:
                raise ValueError(f"{key}.approvers names the role {role!r}, which is not defined")
            if "approve" not in self.roles[role].can:
                raise ValueError(
                    f"{key}.approvers names the role {role!r}, which cannot approve. "
                    f'Add "approve" to roles.{role}.can'
                )

    def _require_servers(self, key: str, agents: Iterable[AgentChoice | None]) -> None:
        for server in (s for agent in agents if agent for s in agent.mcp):
            if server not in self.mcp:
                raise ValueError(f"{key} names [mcp.{server}], which is not defined")


def _variables(table: Mapping[str, Any]) -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, dict) and key != "env":
            yield from _variables(value)
        elif key.endswith(("_env", "_secrets")) and value:
            yield from [value] if isinstance(value, str) else value

"""Projects and their workers."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from agent_runtime.core import hosts
from agent_runtime.core.config.agents import AgentChoice
from agent_runtime.core.config.base import DiscordId, LocalPath, Name, Section, Variable, anchored
from agent_runtime.core.config.branches import RUN_BRANCH, BranchGlob, BranchTemplate
from agent_runtime.core.config.budgets import Budget
from agent_runtime.core.config.gate import GateConfig
from agent_runtime.core.config.gitea import Forgejo, Gitea
from agent_runtime.core.config.notion import Notion
from agent_runtime.core.config.preview import Preview
from agent_runtime.core.config.pull_requests import PullRequests

Isolation = Literal["checkout", "readonly", "sparse"]
LandMode = Literal["branch", "merge", "pull_request"]

_GIT_URL = re.compile(r"[a-z][a-z0-9+]*://|[^/]+:")


def _from_the_root(given: str) -> str:
    glob = given.removeprefix("./") + ("**" if given.endswith("/") else "")
    if glob.startswith(("!", "~/")) or {"", ".", ".."}.intersection(glob.split("/")):
        raise ValueError("a glob starts at the repository's root, and has no `..` and no `!`")
    return glob


Host = Annotated[str, AfterValidator(hosts.entry)]
RootGlob = Annotated[str, AfterValidator(_from_the_root)]


class Service(Section):
    """A command that is up during an agent's turn and during the checks."""

    command: str = Field(min_length=1)
    ready: str | None = None
    """A command that exits with 0 once the service can be used."""
    start_seconds: PositiveFloat = 60

    @model_validator(mode="before")
    @classmethod
    def _text_is_the_command(cls, given: object) -> object:
        return {"command": given} if isinstance(given, str) else given


class Worker(AgentChoice):
    description: str = ""
    cwd: str = "."
    write_allowlist: tuple[str, ...] = Field(alias="writeAllowlist")
    read_hints: tuple[str, ...] = Field((), alias="readHints")
    propose_only: tuple[str, ...] = Field((), alias="proposeOnly")
    handoff_owner: str | dict[str, str] | None = Field(None, alias="handoffOwner")
    approvers: tuple[str, ...] = ()
    """Roles. Any change to this worker's paths also needs the approval of one of them."""
    isolation: Isolation = "checkout"
    plan: bool = False
    """Every new task starts with a plan. No request can turn that off."""
    checks: tuple[str, ...] = ()
    depends_on: tuple[RootGlob, ...] = Field((), alias="dependsOn")
    """Another worker's change to these paths must pass this worker's checks too."""
    reports: tuple[RootGlob, ...] = ()
    setup: str | None = None
    setup_inputs: tuple[RootGlob, ...] | None = None
    """None stands for the whole tree."""
    setup_network: bool = False
    setup_hosts: tuple[Host, ...] = ()
    setup_secrets: tuple[Variable, ...] = ()
    network: bool = False
    hosts: tuple[Host, ...] = ()
    services: tuple[Service, ...] = ()
    mounts: tuple[LocalPath, ...] = ()
    env: dict[Variable, str] = {}
    public_env: tuple[Variable, ...] = ()
    """The variables of `env` that untrusted code gets too."""
    public_mounts: tuple[LocalPath, ...] = ()
    preview: Preview | None = None
    runs_on: tuple[Name, ...] = ()
    """The labels that a machine needs for this worker's turns and checks."""


class GitHub(Section):
    repository: str | None = None
    token_env: Variable = "GITHUB_TOKEN"
    api_url: str = "https://api.github.com"
    app_id: PositiveInt | None = None
    """With it, Simdeong acts as that GitHub App, and `token_env` is not read."""
    private_key_env: Variable | None = None
    installation_id: PositiveInt | None = None
    """If not set, GitHub is asked which installation has the repository."""

    @staticmethod
    def enterprise_api_url(host: str) -> str:
        """ghe.com has its API on a host of its own, and a server has it under a path."""
        return f"https://api.{host}" if host.endswith(".ghe.com") else f"https://{host}/api/v3"

    @field_validator("api_url")
    @classmethod
    def _can_be_parsed(cls, url: str) -> str:
        _ = urlsplit(url).port  # Raises for a malformed host or port.
        return url

    @model_validator(mode="after")
    def _whole_app(self) -> Self:
        needed = (self.app_id, self.private_key_env)
        if any((*needed, self.installation_id)) and not all(needed):
            raise ValueError("an App needs both app_id and private_key_env")
        return self


class Commits(Section):
    sign_off: bool = False
    co_authors: bool = False
    addresses: dict[str, Annotated[str, Field(pattern=r"^[^\s<>@]+@[^\s<>@]+$")]] = {}
    """Co-authors' email addresses, by Discord user id or token name."""


class Project(Section):
    repo: str = Field(min_length=1)
    formerly: tuple[Name, ...] = ()
    """Its earlier names. Work that is stored under one of them moves to this project."""
    branch: str = "main"
    channels: tuple[DiscordId, ...] = ()
    forum_tag: str | None = Field(None, min_length=1)
    """The name or id of the tag for the posts that the bot opens in its forums."""
    members: tuple[str, ...] | None = None
    approvers: tuple[str, ...] | None = None
    quorum: PositiveInt = 1
    self_approval: bool = True
    land: LandMode = "branch"
    branch_name: BranchTemplate = RUN_BRANCH
    """With `{slug}` a thread keeps its branch. Without it, each run makes one."""
    branches: tuple[BranchGlob, ...] = ()
    """Other branches that a request may land on."""
    github: GitHub = GitHub()
    gitea: Gitea | None = None
    forgejo: Forgejo | None = None
    pull_requests: PullRequests = PullRequests()
    commits: Commits = Commits()
    review: bool = False
    reviewer: AgentChoice | None = None
    lead: AgentChoice | None = None
    default_worker: str | None = None
    auto_delegate: bool = True
    investigations_read_source: bool = False
    protected: tuple[str, ...] = ()
    ignore: tuple[RootGlob, ...] = ()
    gate: GateConfig = GateConfig()
    budget: Budget = Budget()
    notion: Notion | None = None
    workers: dict[Name, Worker] = {}

    @field_validator("repo")
    @classmethod
    def _anchor_a_path(cls, repo: str, info: ValidationInfo) -> str:
        return repo if _GIT_URL.match(repo) else str(anchored(Path(repo), info))

    @model_validator(mode="after")
    def _default_worker_exists(self) -> Self:
        if self.default_worker is not None and self.default_worker not in self.workers:
            raise ValueError(f"default_worker {self.default_worker!r} is not one of its workers")
        return self

    @model_validator(mode="after")
    def _one_forge(self) -> Self:
        if sum(map(bool, (self.github != GitHub(), self.gitea, self.forgejo))) > 1:
            raise ValueError("keep one of github, gitea and forgejo")
        return self

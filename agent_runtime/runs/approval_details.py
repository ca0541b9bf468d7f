"""What people are asked to approve: the `details` of each kind of approval."""

from typing import ClassVar, Literal, get_args

from agent_runtime.core.config.projects import LandMode
from agent_runtime.core.schema import Record
from agent_runtime.core.sentences import Sentence
from agent_runtime.runs.results import Evaluation, Offer, SuspectedSecret
from agent_runtime.workspace.trees import Change, Rename
from approval_store import Approval, Kind, Person


class ForgeEffect(Record):
    """Words of the message that a forge acts on, such as `Fixes #41` or `@team`."""

    kind: Literal["issue", "mention"]
    text: str


class Denial(Record):
    by: Person
    reason: str | None
    paths: tuple[str, ...]
    """The denied files. On a card, those that its change still touches."""


class Waiver(SuspectedSecret):
    by: Person
    reason: str | None


class SinceLast(Record):
    """How a revision differs from the one before it."""

    tree: str
    """The earlier revision's files, moved onto this one's base."""
    files: tuple[Change, ...]
    reworded: bool
    """Whether the title or the description differs."""
    edited_by: Person | None = None
    """Set if a person made this revision, by editing its words."""


class Rules(Record):
    """Who could approve when the card was made. The stricter of these and today's rules holds."""

    approver_roles: tuple[str, ...]
    self_approval: bool
    worker_approvers: dict[str, tuple[str, ...]] = {}
    """For each worker with `approvers` whose paths the change touches: those roles."""


class PlanFit(Record):
    """Where a change's files differ from the paths of the plans that were started for it."""

    unplanned: tuple[str, ...]
    """Changed files that no plan named."""
    untouched: tuple[str, ...]
    """Paths that the worker planned to change itself, and did not."""


class LandPart(Record):
    """One worker's share of a joint change."""

    worker: str
    paths: tuple[str, ...]
    """Empty if it changed nothing."""


class Destination(Record):
    """The branch that gets the commit."""

    name: str
    branch_id: str | None = None
    """Null for a branch that is made for this run alone."""
    exists: bool = False
    pull_request: int | None = None
    url: str | None = None


class MergeDetails(Record):
    """The change is a merge of `branch` into its destination. `files` are the agent's edits."""

    commit: str
    commits: int
    """How many it brings in."""
    conflicts: tuple[str, ...] = ()


class LandDetails(Evaluation):
    """The `details` of a `land` approval: one revision of a change."""

    kind: ClassVar[Kind] = "land"

    change_id: str | None = None
    """Null on a card from before changes had revisions. Its `summary` is its description."""
    revision: int = 1
    title: str
    """The commit's subject."""
    description: str = ""
    """The commit's body."""
    effects: tuple[ForgeEffect, ...] = ()
    co_authors: tuple[str, ...] = ()
    sign_off: bool = False
    summary: str
    """The agent's last reply. It is no part of the commit."""
    sentence: Sentence | None = None
    """The `summary` in each language, if some of it is the runtime's words."""
    authors: tuple[Person, ...] = ()
    """Everyone whose words or click led to the files."""
    files: tuple[Change, ...]
    renames: tuple[Rename, ...] = ()
    since_last: SinceLast | None = None
    denials: tuple[Denial, ...] = ()
    waivers: tuple[Waiver, ...] = ()
    left_out: tuple[str, ...] = ()
    """Paths whose edits blocked this change, and were dropped from it. It may be partial."""
    plan_fit: PlanFit | None = None
    """Null if the change had no plan."""
    rules: Rules | None = None
    offers: tuple[Offer, ...] = ()
    worker: str | None
    parts: tuple[LandPart, ...] = ()
    """Empty unless it is a joint change. `worker` is then the first part's."""
    land: LandMode
    draft: bool = False
    """If it opens a pull request, that is a draft."""
    branch: str
    """The project's branch, or the target of the pull request that the change is for."""
    destination: Destination | None = None
    """Null with `merge` as its `land`, and on a card of an earlier release."""
    merge: MergeDetails | None = None
    forge_problems: tuple[Sentence, ...] = ()
    """What would have kept its pull request from opening when the card was made, with remedies."""
    base: str
    """The commit that the change was made on."""
    stacked_on: str | None = None
    """Set if `base` is this conversation's own commit, which is not merged yet."""
    override: bool = False
    """The change failed its evaluation, and someone asked to land it anyway."""

    @property
    def file_count(self) -> int:
        """`files` has both paths of a renamed file, which people see as one."""
        paths = {each.path for each in self.files}
        return len(paths) - sum({each.old, each.new} <= paths for each in self.renames)


class PlannedPath(Record):
    path: str
    """A file, or a folder with a final `/`."""
    access: Literal["write", "propose", "owned", "approval", "never"]
    """In scope; propose-only; another worker's; in need of a scope approval; or never allowed."""
    owner: str | None = None


class PlanDetails(Record):
    """The `details` of a `plan` approval. Approving it starts the work, and grants no path."""

    kind: ClassVar[Kind] = "plan"

    title: str
    steps: tuple[str, ...]
    paths: tuple[PlannedPath, ...]
    extra_paths: tuple[str, ...] = ()
    """Those of the request. Once it is started, they are asked for with the plan's own."""
    summary: str = ""
    """The agent's reply."""
    unchanged: bool = False
    """The agent answered a reply, and kept its earlier plan."""
    offers: tuple[Offer, ...] = ()
    worker: str | None
    takes_replies: bool = True
    """False in a child conversation, since replies in its thread go to another agent."""
    self_approval: bool = True
    """If false, whoever starts the plan cannot approve its change."""


class ScopeDetails(Record):
    """The `details` of a `scope` approval."""

    kind: ClassVar[Kind] = "scope"

    paths: tuple[str, ...]
    reason: str
    worker: str | None
    authors: tuple[Person, ...] = ()
    """The requester, and those behind the plan or the earlier try that the run takes up."""


class CommandDetails(Record):
    """The `details` of a `command` approval."""

    kind: ClassVar[Kind] = "command"

    command: str
    cwd: str
    rule: str
    reason: str
    sentence: Sentence | None = None
    """The `reason` in each language, without the advice that is meant for the agent."""


class HostDetails(Record):
    """The `details` of a `host` approval."""

    kind: ClassVar[Kind] = "host"

    hosts: tuple[str, ...]
    reason: str
    worker: str | None


class ExternalDetails(Record):
    """The `details` of an `external` approval."""

    kind: ClassVar[Kind] = "external"

    title: str
    details: str = ""


Details = LandDetails | PlanDetails | ScopeDetails | CommandDetails | HostDetails | ExternalDetails

_BY_KIND: dict[Kind, type[Details]] = {each.kind: each for each in get_args(Details)}


def details_of(approval: Approval) -> Details:
    return _BY_KIND[approval.kind].model_validate(approval.details)

"""What people are asked to approve: the `details` of each kind of approval."""

from typing import ClassVar, get_args

from agent_runtime.core.config.projects import LandMode
from agent_runtime.core.schema import Record
from agent_runtime.runs.results import Evaluation, Offer
from agent_runtime.workspace.trees import Change
from approval_store import Approval, Kind, Person


class LandDetails(Evaluation):
    """The `details` of a `land` approval."""

    kind: ClassVar[Kind] = "land"

    title: str
    """The commit's subject is made from it."""
    summary: str
    authors: tuple[Person, ...] = ()
    """Everyone who asked for the change or steered it. It can be the work of several runs."""
    files: tuple[Change, ...]
    offers: tuple[Offer, ...] = ()
    worker: str | None
    land: LandMode
    branch: str
    base: str
    """The commit that the change was made on."""
    stacked_on: str | None = None
    """Set if `base` is this conversation's own commit, which is not merged yet."""
    override: bool = False
    """The change failed its evaluation, and someone asked to land it anyway."""


class ScopeDetails(Record):
    """The `details` of a `scope` approval."""

    kind: ClassVar[Kind] = "scope"

    paths: tuple[str, ...]
    reason: str
    worker: str | None


class CommandDetails(Record):
    """The `details` of a `command` approval."""

    kind: ClassVar[Kind] = "command"

    command: str
    cwd: str
    rule: str
    reason: str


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


Details = LandDetails | ScopeDetails | CommandDetails | HostDetails | ExternalDetails

_BY_KIND: dict[Kind, type[Details]] = {each.kind: each for each in get_args(Details)}


def details_of(approval: Approval) -> Details:
    return _BY_KIND[approval.kind].model_validate(approval.details)

"""Commits an approved tree and gets it into the team's repository, once.

Nothing is remembered between calls. Each call first looks for the run's trailer in the repository,
so a retry after a crash finds what was already pushed.
"""

import re
from collections.abc import Awaitable, Callable
from datetime import datetime

from pydantic import BaseModel, Field

from agent_runtime.core.config import Project
from agent_runtime.core.errors import Conflict
from agent_runtime.workspace.git import IDENTITY
from agent_runtime.workspace.github import Pulls
from agent_runtime.workspace.remote import PushRefused
from agent_runtime.workspace.repository import Repository
from agent_runtime.workspace.stacks import branch_of

Recheck = Callable[[str, str], Awaitable[None]]

_ATTEMPTS = 8
# Lines that git or a forge would read as a trailer, or as the end of the message.
_RESERVED = re.compile(r"(?im)^(?=[ \t]*(?:[\w-]+-by|simdeong-[\w-]+)[ \t]*:|---|# -+ >8)")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Landing(BaseModel, frozen=True):
    run_id: str = Field(pattern=r"^[A-Za-z0-9_-]+$")
    base: str
    tree: str
    title: str
    body: str = ""
    requester: str
    approvers: list[str]
    at: datetime
    onto: str | None = None
    """An earlier commit of ours on an unmerged branch, to stack on instead of the head."""


class Landed(BaseModel, frozen=True):
    commit: str
    branch: str
    url: str | None = None
    base: str
    """The commit's parent: the run's base, or the newer one that it was reapplied on."""


async def land(
    repository: Repository, project: Project, landing: Landing, *, recheck: Recheck
) -> Landed:
    """`recheck(base, tree)` is called before pushing a tree other than the approved one.

    It finds an earlier pull request, and opens none: see `open_pull_request`.
    """
    if project.land == "merge":
        async with repository.merging:
            return await _push(repository, landing, repository.branch, recheck)
    branch = branch_of(landing.run_id)
    if project.land == "pull_request" and (
        pull := await Pulls.of(repository, project).find(branch)
    ):
        url, commit = pull
        # Once the pull request is closed and its branch deleted, it is the only record of the push.
        found = await _earlier(repository, landing, branch, await repository.head())
        landed = found or Landed(commit=commit, branch=branch, base=landing.base)
        return landed.model_copy(update={"url": url})
    return await _push(repository, landing, branch, recheck)


async def open_pull_request(repository: Repository, project: Project, landing: Landing) -> str:
    """Opens a pull request for the branch that `land` pushed. Returns its URL."""
    title, _, body = _message(landing).partition("\n\n")
    pulls = Pulls.of(repository, project)
    return await pulls.open(branch_of(landing.run_id), repository.branch, title, body)


async def _push(repository: Repository, landing: Landing, branch: str, recheck: Recheck) -> Landed:
    refused, tried = None, None
    for _ in range(_ATTEMPTS):
        head = landing.onto or await repository.head()
        if landed := await _earlier(repository, landing, branch, head):
            return landed
        if head == tried:  # The head has not moved, so the push did not lose a race.
            break
        commit = await _commit(repository, landing, head, recheck)
        try:
            await repository.push(commit, branch)
        except PushRefused as error:
            refused, tried = error, head
        else:
            return Landed(commit=commit, branch=branch, base=head)
    assert refused
    raise refused


async def _earlier(
    repository: Repository, landing: Landing, branch: str, head: str
) -> Landed | None:
    """The run's commit, if it is on its own branch or has reached the project's."""
    tip = None if branch == repository.branch else await repository.tip_of(branch)
    if not tip and head == landing.base:
        return None
    found = await repository.git.text(
        "log",
        "--format=%H %P",
        "--reverse",
        f"--grep=^Simdeong-Run: {landing.run_id}$",
        f"{landing.base}..{tip or head}",
    )
    if found:
        commit, parent, *_ = found.split()
        return Landed(commit=commit, branch=branch, base=parent)
    if tip:
        raise Conflict(f"The branch {branch} already holds other work. Rename or delete it.")
    return None


async def _commit(repository: Repository, landing: Landing, head: str, recheck: Recheck) -> str:
    tree = await repository.reapply(landing.base, landing.tree, head)
    if tree == await repository.tree_of(head):
        raise Conflict(f"{repository.branch} already has this change.", code="nothing_to_land")
    if head != landing.base:
        await recheck(head, tree)
    identity = {name: repository.environment.get(name) or IDENTITY[name] for name in IDENTITY}
    # With a fixed date, a second try makes the very same commit.
    date = f"@{int(landing.at.timestamp())} +0000"
    git = repository.git.using(**identity, GIT_AUTHOR_DATE=date, GIT_COMMITTER_DATE=date)
    return await git.text("commit-tree", "-p", head, tree, stdin=_message(landing).encode())


def _message(landing: Landing) -> str:
    title = _one_line(landing.title) or f"Land run {landing.run_id}"
    if len(title) > 72:
        title = title[:71].rstrip() + "…"
    body = _CONTROL.sub("", "\n".join(landing.body.splitlines())).strip()
    trailers = [
        f"Requested-by: {_one_line(landing.requester)}",
        *(f"Approved-by: {_one_line(approver)}" for approver in landing.approvers),
        f"Simdeong-Run: {landing.run_id}",
    ]
    text = _RESERVED.sub("> ", f"{title}\n\n{body}".strip())
    return f"{text}\n\n" + "\n".join(trailers) + "\n"


def _one_line(text: str) -> str:
    return _CONTROL.sub("", " ".join(text.split()))

"""After a push: opens the branch's pull request, or brings Simdeong's section of it up to date.

The forge is asked first each time, so another try after a crash or a lost answer opens no second
one. The title, and the body outside that section, are written once and then belong to people.
"""

from contextlib import suppress
from dataclasses import dataclass

import tenacity
from sqlalchemy import Connection

from agent_runtime.changes import branches
from agent_runtime.changes import store as changes
from agent_runtime.changes.branches import Branch
from agent_runtime.changes.store import Revision
from agent_runtime.conversations import store as conversations
from agent_runtime.core.errors import NotFound, SimdeongError, Unavailable
from agent_runtime.core.pages import Window
from agent_runtime.core.sentences import Sentence, joined, language_of, say
from agent_runtime.execution import branch_watch, links
from agent_runtime.execution.job import Job
from agent_runtime.forges.protocol import Forge, PullRequest
from agent_runtime.runs import approvals
from agent_runtime.runs import store as runs
from agent_runtime.runs.results import PublishedPullRequest
from agent_runtime.workflows.commit_files import CommitFiles
from agent_runtime.workflows.evaluation import evidence
from agent_runtime.workflows.landing import pull_request_body, template
from agent_runtime.workflows.landing.approved import Approved
from agent_runtime.workflows.landing.pull_request_body import Commit, Section
from agent_runtime.workspace.git import GitError
from agent_runtime.workspace.repository import MergeConflict
from approval_store import Approval

_MOST_COMMITS = 100
_TRAILER = "%(trailers:key=Simdeong-Run,valueonly,unfold,separator=%x20)"


@dataclass(frozen=True)
class _Landed:
    branch: str | None
    trailer: str
    approval: Approval
    revision: Revision


async def publish(job: Job, approved: Approved, branch: Branch) -> Sentence | None:
    """Raises if no pull request could be opened. Returns what to say of a failed update."""
    if approved.revision.land != "pull_request" and branch.pull_request is None:
        return None
    # Workers in one thread share the branch, and the last to write must know of every commit.
    async with branch_watch.turn_at(branch.id):
        await job.save()
        return await _publish(job, approved, await job.db.read(branches.get, branch.id))


async def _publish(job: Job, approved: Approved, branch: Branch) -> Sentence | None:
    try:
        if await _update_existing(job, approved, branch):
            return None
    except (SimdeongError, OSError) as error:
        known = job.report.pull_request
        if (number := known.number if known else branch.pull_request) is None:
            raise
        # The push has put the commit into the pull request. Only its description is behind.
        known = known or PublishedPullRequest(number=number, opened=False)
        job.update_report(url=job.report.url or branch.url, pull_request=known)
        cause = error.message if isinstance(error, SimdeongError) else str(error)
        return joined(say("pull_request.not_updated", number=number), cause, by="\n")
    await _open(job, approved, branch)
    return None


# Only briefly, since the thread's next turn waits. A rate limit says when it ends, in `extra`.
@tenacity.retry(
    retry=tenacity.retry_if_exception(lambda e: isinstance(e, Unavailable) and not e.extra),
    wait=tenacity.wait_fixed(0.5),
    stop=tenacity.stop_after_attempt(2),
    reraise=True,
)
async def _update_existing(job: Job, approved: Approved, branch: Branch) -> bool:
    """False if no pull request has the commit."""
    forge = job.runtime.forge(job.run.project)
    # By number first, since a branch can have pull requests into several targets.
    pull = await forge.get(branch.pull_request) if branch.pull_request else None
    if not (pull and _has(pull, job, approved)):
        pull = await forge.find(branch.name)
    if not (pull and _has(pull, job, approved)):
        return False
    await _record(job, branch, pull)
    if pull.state == "open":
        await _update(job, branch, forge, pull)
    return True


async def _open(job: Job, approved: Approved, branch: Branch) -> None:
    forge, target = job.runtime.forge(job.run.project), await _tip(job, branch.target)
    commits = await _commits(job, branch, target)
    first = next((each.revision for each in commits if each.described), None) or approved.revision
    blank = await template.read(CommitFiles(job.repository, target))
    text = template.filled(await job.runtime.secrets.scrub(blank), first.description or first.title)
    body = await _body(job, branch, forge, text, commits)
    draft = approved.revision.draft
    pull = await forge.open(branch.name, branch.target, first.title, body, draft=draft)
    await _record(job, branch, pull)


def _has(pull: PullRequest, job: Job, approved: Approved) -> bool:
    """One that was merged or closed before the push does not have the commit."""
    commit = job.report.commit
    assert commit
    # An earlier release wrote the commit's trailers into the body.
    named = commit[:8] in pull.body or approved.landing.run_id in pull.body
    return pull.state == "open" or pull.commit == commit or named


async def _record(job: Job, branch: Branch, pull: PullRequest) -> None:
    opened = pull.number != branch.pull_request
    if not job.report.pull_request or job.report.pull_request.number != pull.number:
        job.update_report(pull_request=PublishedPullRequest(number=pull.number, opened=opened))
    job.update_report(url=pull.url)
    if opened:
        # Open even if it no longer is, so that following it tells the thread of its end.
        row = {"pull_request": pull.number, "url": pull.url, "state": "open"}
        await job.transact(lambda conn, _: branches.update(conn, branch.id, **row))


async def _update(job: Job, branch: Branch, forge: Forge, pull: PullRequest) -> None:
    commits = await _commits(job, branch, await _tip(job, pull.target))
    # Forges have no conditional write, so it is read again at the last moment.
    old = (await forge.get(pull.number)).body
    commits = [
        each.model_copy(update={"described": (each.described and branch.ours) or _says(old, each)})
        for each in commits
    ]
    if (body := await _body(job, branch, forge, old, commits)) != old:
        await forge.update(pull.number, body)


def _says(body: str, commit: Commit) -> bool:
    rest = pull_request_body.without_section(body)
    lines = commit.revision.description.splitlines() if commit.revision else ()
    return all(line in rest for line in lines)


async def _body(job: Job, branch: Branch, forge: Forge, body: str, commits: list[Commit]) -> str:
    place = (await job.db.read(conversations.get, branch.conversation_id)).place
    page = job.project.pull_requests.link_run_page and links.run_link(job.runtime, job.run)
    section = Section(
        await job.runtime.redactor.redacted(commits),
        language_of(place.locale if place else None),
        thread_url=place.thread_url if place else None,
        page_url=page if page and await forge.is_private() else None,
        configured={
            name: [job.runtime.secrets.mask(command) for command in evidence.commands(worker)]
            for name, worker in job.project.workers.items()
        },
    )
    room = pull_request_body.LONGEST - len(pull_request_body.with_section(body, ""))
    return pull_request_body.with_section(body, section.text(room))


async def _tip(job: Job, target: str) -> str:
    other = target != job.project.branch and await job.repository.tip_of(target)
    return other or await job.repository.head()


async def _commits(job: Job, branch: Branch, target: str) -> list[Commit]:
    """Git says which commits there are. Only the database says who approved one."""
    log = await job.repository.git.run(
        *("log", "--topo-order", "--reverse", f"-{_MOST_COMMITS}", "-z"),
        *(f"--format=%H%n%T%n%an%n{_TRAILER}%n%s", f"{target}..{branch.pushed}"),
    )
    text = log.decode(errors="replace")
    landed = await job.db.read(_landed, branch)
    # The first that landed on this branch gave the pull request its title and description.
    first = next((each for each in landed.values() if each.branch == branch.name), None)
    by_trailer = {each.trailer: each for each in landed.values()}
    commits = []
    for entry in filter(None, text.split("\0")):
        sha, tree, author, trailer, subject = entry.split("\n", 4)
        commit = Commit(sha=sha, subject=subject, author=author)
        ours = landed.get(sha) or by_trailer.get(trailer)
        if ours and (sha in landed or await _has_same_edits(job, ours.revision, sha, tree)):
            facts = {
                "revision": ours.revision,
                "approvers": tuple(ours.approval.approvers),
                "moved": tree != ours.revision.tree,
                "rebased": sha not in landed,
                "described": ours is first,
            }
            commit = commit.model_copy(update=facts)
        commits.append(commit)
    return commits


async def _has_same_edits(job: Job, revision: Revision, sha: str, tree: str) -> bool:
    """Anyone can write a trailer, and it stays on a commit that people amend."""
    with suppress(MergeConflict, GitError):
        parent = await job.repository.git.text("rev-parse", f"{sha}^")
        return await job.repository.reapply(revision.base, revision.tree, parent) == tree
    return False


def _landed(conn: Connection, branch: Branch) -> dict[str, _Landed]:
    """By commit, oldest first: what the threads of this branch have landed."""
    rows = branches.find(conn, project=branch.project, name=branch.name)
    family = [each for row in rows for each in conversations.family(conn, row.conversation_id)]
    found = {}
    ended = runs.landed(conn, Window(None, _MOST_COMMITS), conversation_id=family).items
    publishing = [run for run in runs.unfinished_by_state(conn, family) if run.report.commit]
    for run in (*reversed(ended), *publishing):
        with suppress(NotFound):
            approval = approvals.get(conn, run.memo.approval or "")
            revision = changes.revision_for(conn, approval)
            trailer = run.memo.pushed_as or run.id
            found[run.report.commit or ""] = _Landed(run.report.branch, trailer, approval, revision)
    return found

"""A review run: fetches a pull request or a branch, and evaluates it as untrusted code."""

from collections.abc import Sequence

from sqlalchemy import Connection

from agent_runtime.conversations import notes
from agent_runtime.conversations import store as conversations
from agent_runtime.core.sentences import Sentence, say
from agent_runtime.execution import named_branches, untrusted
from agent_runtime.execution.endings import Ending, Finish
from agent_runtime.execution.job import Job
from agent_runtime.execution.named_branches import Named
from agent_runtime.features.reviews import briefs, ownership
from agent_runtime.features.reviews.actions import ReviewOptions
from agent_runtime.policy.scopes import scope_for
from agent_runtime.policy.untrusted import Restricted
from agent_runtime.runs.reviewed import Reviewed, SecretLine
from agent_runtime.runs.run import Diff
from agent_runtime.workflows.evaluation import evidence
from agent_runtime.workspace import leaks, trees
from agent_runtime.workspace.trees import Edit

_MOST_SECRETS = 50


async def review(job: Job) -> Ending:
    asked, repository = ReviewOptions.of(job.run), job.repository
    job.show(say("progress.repository"))
    named = await named_branches.resolve(
        job.runtime, job.run.project, asked.branch, asked.pull_request
    )
    reviewed = _described(named, await _merge_base(job, named))
    job.update_report(reviewed=reviewed)
    about = {"name": reviewed.name, "target": named.target}
    if named.pull and named.pull.state == "merged":
        return Finish("succeeded", say("review.merged", **about), "already_merged")
    if reviewed.base is None:
        return Finish("failed", say("review.unrelated", **about), "unrelated_history")
    diff = Diff(base=reviewed.base, tree=await repository.tree_of(named.commit))
    edits = await trees.edits(repository.git, await repository.tree_of(diff.base), diff.tree)
    if not edits:
        is_target = named.name == named.target and not named.pull
        said = (
            say("review.own_branch", name=named.name) if is_target else say("review.empty", **about)
        )
        return Finish("succeeded", said, "no_changes")
    if excess := await _too_large(job, edits):
        return Finish("failed", excess, "too_large_to_review")

    # From here on, the job's workers have no secrets.
    files = await untrusted.files_of(repository, named.commit)
    job.conversation = job.conversation.model_copy(update={"files": files})
    await repository.keep(job.conversation.id, named.commit, files.base)
    job.diff = diff

    paths = [edit.change.path for edit in edits]
    whose = ownership.of(job.project, paths)
    workers = [*(each.worker for each in whose.owners), *await evidence.dependents(job, diff)]
    scopes = [scope_for(job.project, worker) for worker in dict.fromkeys(workers)]
    found = {"secrets": await _secrets(job, diff, edits), "notes": _withheld(job, workers)}
    reviewed = reviewed.model_copy(update=whose._asdict() | found)
    job.update_report(reviewed=reviewed, changed_files=paths)

    brief = await briefs.for_reviewer(job, named, scopes)
    checked = [each for each in scopes if evidence.commands(job.project.workers[each.worker or ""])]
    job.update_report(**dict(await evidence.examine(job, diff, checked, brief)))

    def open_for_questions(conn: Connection) -> None:
        conversations.update(conn, job.conversation.id, files=files)
        notes.leave(conn, job.conversation.id, briefs.for_questions(job, named, reviewed))

    summary = say("review.done", commit=named.commit[:12], **about)
    return Finish("succeeded", summary, also=open_for_questions)


async def _merge_base(job: Job, named: Named) -> str | None:
    """If the target has been deleted, as below a merged stack, the project's branch stands in."""
    repository = job.repository
    tip = await repository.tip_of(named.target) if named.target != repository.branch else None
    found = await repository.git.attempt("merge-base", named.commit, tip or await repository.head())
    return found.stdout.decode().strip() or None


def _described(named: Named, base: str | None) -> Reviewed:
    found = Reviewed(branch=named.name, commit=named.commit, target=named.target, base=base)
    if (pull := named.pull) is None:
        return found
    given = pull.model_dump(include={"url", "title", "author", "from_fork"})
    state = {"pull_request": pull.number, "closed": pull.state == "closed"}
    return found.model_copy(update=given | state)


async def _too_large(job: Job, edits: Sequence[Edit]) -> Sentence | None:
    limits = job.config.limits
    if len(edits) > limits.change_files:
        return say("review.too_many_files", files=len(edits), limit=limits.change_files)
    blobs = [edit.new for edit in edits if edit.new.has_content]
    if (size := sum(await trees.sizes(job.repository.git, blobs))) > limits.change_bytes:
        return say("review.too_many_bytes", size=size, limit=limits.change_bytes)
    return None


async def _secrets(job: Job, diff: Diff, edits: list[Edit]) -> tuple[SecretLine, ...]:
    found = await leaks.find(job.repository.git, diff.base, diff.tree, edits, job.runtime.secrets)
    return tuple(SecretLine.model_validate(leak.suspect) for leak in found[:_MOST_SECRETS])


def _withheld(job: Job, workers: Sequence[str]) -> tuple[Sentence, ...]:
    if job.config.sandbox == "off":
        return ()  # No check runs, and each says why.
    return tuple(
        say("untrusted.checks", worker=name, withheld=each.withheld)
        for name, each in job.project.workers.items()
        if name in workers and evidence.commands(each)
        if isinstance(each, Restricted) and each.withheld
    )

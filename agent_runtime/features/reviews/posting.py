"""Posts a review to its pull request. It first looks for its mark there, so it can be repeated."""

import re
from collections.abc import Sequence
from contextlib import suppress

from agent_runtime.core.errors import Conflict, Unavailable
from agent_runtime.core.sentences import joined, language_of, say, together
from agent_runtime.execution import named_branches
from agent_runtime.execution.endings import Ending, Finish
from agent_runtime.execution.job import Job
from agent_runtime.features.reviews import post_text
from agent_runtime.features.reviews.actions import PostOptions
from agent_runtime.forges import marks
from agent_runtime.forges.protocol import Forge, LineComment
from agent_runtime.runs import store as runs
from agent_runtime.runs.results import Finding, Result
from agent_runtime.runs.reviewed import Reviewed
from agent_runtime.workspace import trees
from agent_runtime.workspace.repository import Repository

_HUNK = re.compile(rb"(?m)^@@ -\S+ \+(\d+)(?:,(\d+))? @@")


async def post(job: Job) -> Ending:
    review = await job.db.read(runs.get, PostOptions.of(job.run).posts)
    assert review.result
    # Before it is quoted, since an escaped secret is no longer found.
    result = await job.runtime.redactor.redacted(review.result)
    assert result.reviewed
    reviewed, forge = result.reviewed, job.runtime.forge(job.run.project)
    number = reviewed.pull_request or 0
    head = (await named_branches.resolve(job.runtime, job.run.project, None, number)).commit

    if (url := await _posted(forge, number, review.id)) is None:
        job.can_pause = False
        try:
            url = await _send(job, forge, result, review.id, head)
        except Unavailable as error:
            with suppress(Unavailable):
                url = await _posted(forge, number, review.id)
            if url is None:
                summary = together([error.message, say("review.post.unsure")], " ")
                return Finish("failed", summary, "unavailable")
    job.update_report(url=url)
    done = say("review.post.done", name=reviewed.name, commit=reviewed.commit[:12])
    moved = head != reviewed.commit and say("review.post.moved_since", head=head[:12])
    return Finish("succeeded", joined(done, moved or None), "review_posted")


async def _posted(forge: Forge, number: int, key: str) -> str | None:
    found = (each for each in await forge.comments(number) if each.kind != "line")
    return next((each.url for each in found if marks.key_of(each.body) == key), None)


async def _send(job: Job, forge: Forge, result: Result, key: str, head: str) -> str:
    """After a forced push, a forge can refuse the lines, or even the commit."""
    assert result.reviewed
    reviewed, place = result.reviewed, job.run.place
    number, language = reviewed.pull_request or 0, language_of(place.locale if place else None)
    moved_to = None if head == reviewed.commit else head

    def body(findings: Sequence[Finding]) -> str:
        return marks.marked(post_text.body(result, findings, language, moved_to), key)

    lines, others = [], []
    for each in result.findings:
        if each.file and each.line and await _is_shown(job.repository, reviewed, head, each):
            text = marks.marked(post_text.comment(each, language), key)
            lines.append(LineComment(path=each.file, line=each.line, body=text))
        else:
            others.append(each)
    if lines:
        with suppress(Conflict):
            return await forge.review(number, reviewed.commit, body(others), lines)
    with suppress(Conflict):
        return await forge.review(number, reviewed.commit, body(result.findings), ())
    await forge.comment(number, body(result.findings))
    return await _posted(forge, number, key) or reviewed.url or ""


async def _is_shown(repository: Repository, reviewed: Reviewed, head: str, spot: Finding) -> bool:
    """Whether the diff has the line. In a file that was pushed to since, it may be another line."""
    assert reviewed.base
    assert spot.file
    git = repository.git.using(GIT_LITERAL_PATHSPECS="1")

    renames = await trees.renames(repository.git, reviewed.base, reviewed.commit)
    paths = [spot.file, *(each.old for each in renames if each.new == spot.file)]

    async def patch(old: str, new: str) -> bytes:
        return (await git.attempt("diff-tree", "-r", "-M", "-p", old, new, "--", *paths)).stdout

    if await repository.is_folder(reviewed.commit, spot.file) or await patch(reviewed.commit, head):
        return False
    hunks = _HUNK.findall(await patch(reviewed.base, reviewed.commit))
    return any(spot.line in range(int(at), int(at) + int(count or 1)) for at, count in hunks)

"""Our unmerged commits, each on a branch of its own, and what people have done with them."""

from contextlib import suppress

from agent_runtime.workspace.repository import MergeConflict, Repository


async def reached(repository: Repository, fork: str, top: str, head: str) -> bool:
    """Whether `head` has our commits from `fork` to `top`, also if they were squashed."""
    if await repository.in_history(top):
        return True
    with suppress(MergeConflict):
        landed = await repository.tree_of(top)
        return await repository.reapply(fork, landed, head) == await repository.tree_of(head)
    return False


async def stack(repository: Repository, fork: str, top: str) -> tuple[str | None, list[str]]:
    """Each of our commits from `fork` to `top` has its own branch. Returns the newest commit whose
    branch still exists, and the branches of newer commits, which people have deleted."""
    form = "--format=%H %(trailers:key=Simdeong-Run,valueonly,separator=%x20)"
    lines = (
        await repository.git.text("log", "--first-parent", form, f"{fork}..{top}")
    ).splitlines()
    deleted: list[str] = []
    for commit, *run_ids in map(str.split, lines):
        # Without the trailer it is a person's commit, whose branch we cannot know.
        if not run_ids or await repository.listed(branch := branch_of(run_ids[0])):
            return commit, deleted
        deleted.append(branch)
    return None, deleted


def branch_of(run_id: str) -> str:
    return f"simdeong/{run_id}"

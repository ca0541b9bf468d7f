"""What is left of a stack of two commits, after what people did with it."""

import pytest

from agent_runtime.workspace.stacks import Stack, remaining
from tests.support.repos import git, write

LINES = "".join(f"line {n}\n" for n in range(10))
ONE, TWO = {"one.py": "1\n", "both.py": LINES.replace("line 0", "one")}, {"two.py": "2\n"}
FIRST, SECOND = "simdeong/one", "simdeong/two"


@pytest.fixture
async def left(repository, origin):
    fork = origin.commit({"both.py": LINES})
    await repository.head()
    for parent, branch, files in (("main", FIRST, ONE), (FIRST, SECOND, TWO)):
        on_branch(origin, branch, parent, files, f"Work\n\nSimdeong-Run: {branch[-3:]}")
    top = await repository.tip_of(SECOND)
    return lambda: remaining(repository, fork, top)


def on_branch(origin, branch, parent, files, message):
    git(origin.clone, "checkout", "-B", branch, parent)
    write(origin.clone, files)
    git(origin.clone, "add", "--all")
    git(origin.clone, "commit", "-m", message)
    git(origin.clone, "push", origin.path, branch)
    git(origin.clone, "checkout", "main")


def revert(origin):
    git(origin.clone, "revert", "--no-edit", "HEAD")
    git(origin.clone, "push", origin.path, "main")


@pytest.mark.parametrize(
    "merged",
    [{"other.py": "x"}, {"both.py": LINES.replace("line 9", "theirs")}, {"one.py": "theirs"}],
)
async def test_other_work_leaves_a_stack_alone_even_if_reverted(left, origin, merged):
    origin.commit(merged)
    assert await left() == Stack(origin.head(SECOND))
    revert(origin)
    assert await left() == Stack(origin.head(SECOND))


@pytest.mark.parametrize("then", ["reverted", "edited", "purged"])
async def test_a_squashed_stack_stays_merged(left, origin, then):
    origin.commit(ONE | TWO)
    assert await left() == Stack()
    if then == "reverted":
        revert(origin)
    elif then == "edited":
        origin.commit({"one.py": "better\n"})
    else:
        git(origin.path, "update-ref", "refs/heads/main", "main~")
    assert await left() == Stack(outdated=(SECOND, FIRST))


@pytest.mark.parametrize("part", [ONE, {"one.py": "1\n"}])
async def test_a_merged_part_is_carried_only_while_the_branch_has_it(left, origin, part):
    origin.commit(part)
    assert await left() == Stack(origin.head(SECOND))
    revert(origin)
    assert await left() == Stack(outdated=(SECOND, FIRST))


async def test_a_reverted_top_leaves_the_commit_below(left, origin):
    origin.commit(TWO)
    revert(origin)
    assert await left() == Stack(origin.head(FIRST), outdated=(SECOND,))


async def test_git_knows_a_part_that_was_really_merged(left, origin):
    git(origin.clone, "merge", FIRST)
    revert(origin)
    assert await left() == Stack(origin.head(SECOND))


@pytest.mark.parametrize("known_by", ["trailer", "branch"])
async def test_a_commit_that_was_amended_on_its_way_is_known(left, origin, known_by):
    amended = {"two.py": "reviewed\n"}
    if known_by == "branch":
        on_branch(origin, SECOND, SECOND, amended, "Review")
    origin.commit(amended, "Squash\n\n    Simdeong-Run: two" if known_by == "trailer" else "Squash")
    revert(origin)
    assert await left() == Stack(origin.head(FIRST), outdated=(SECOND,))


async def test_a_stack_does_not_bring_back_its_purged_fork_point(left, origin):
    git(origin.path, "update-ref", "refs/heads/main", "main~")
    assert await left() == Stack(outdated=(SECOND, FIRST))

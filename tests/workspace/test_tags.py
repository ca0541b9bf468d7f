import pytest

from agent_runtime.workspace.repository import Repository
from tests.support.repos import git, write


@pytest.fixture(params=["", "file://"], ids=["path", "url"])
def repository(request, tmp_path, origin):
    return Repository(tmp_path / "repository", f"{request.param}{origin.path}", "main", {})


async def test_tags_arrive_move_and_go(opened, origin):
    git(origin.path, "tag", "-am", "First", "v1.0", "main")
    head = origin.commit({"a": "a"})
    checkout = await opened()
    assert git(checkout.path, "describe") == f"v1.0-1-g{head[:7]}"
    write(checkout.path, {"work.py": "x"})
    tree = await checkout.snapshot()

    git(origin.path, "tag", "-fam", "Moved", "v1.0", "main")
    git(origin.path, "tag", "light/one", "main~")
    await opened(tree)
    assert git(checkout.path, "describe") == "v1.0"
    assert git(checkout.path, "tag").split() == ["light/one", "v1.0"]
    git(origin.path, "tag", "-d", "light/one")
    await opened(tree)
    assert git(checkout.path, "tag") == "v1.0"
    assert await checkout.snapshot() == tree


async def test_a_tag_of_unmerged_work_brings_nothing_until_it_is_merged(opened, origin, repository):
    git(origin.clone, "commit", "--allow-empty", "-m", "Unmerged")
    git(origin.clone, "tag", "-am", "Candidate", "rc")
    git(origin.clone, "push", origin.path, "main:other", "rc")
    checkout = await opened()
    assert git(checkout.path, "tag") == ""
    assert not await repository.in_history(origin.head("other"))
    git(origin.clone, "push", origin.path, "main")
    await opened()
    assert git(checkout.path, "describe") == "rc"


async def test_a_sparse_checkout_has_the_nearest_tags_name_and_nothing_else(opened, origin):
    git(origin.path, "tag", "-am", "Private notes", "v1.0", "main")
    checkout = await opened(isolation="sparse")
    assert git(checkout.path, "describe", "--dirty") == "v1.0"
    origin.commit({"a": "a"})
    await opened(isolation="sparse")
    assert git(checkout.path, "describe").startswith("v1.0-1-g")
    objects = git(checkout.path, "cat-file", "--batch-all-objects", "--batch")
    assert "FEE" in objects
    assert "ROTATION" not in objects
    assert "Private" not in objects


@pytest.mark.parametrize("isolation", ["checkout", "sparse"])
async def test_a_shallow_source_has_its_tags(origin, tmp_path, checkouts, scope, isolation):
    git(origin.path, "tag", "-am", "First", "v1.0", origin.commit({"a": "a"}))
    origin.commit({"b": "b"})
    git(tmp_path, "clone", "--depth=2", f"file://{origin.path}", "shallow")
    repository = Repository(tmp_path / "other", str(tmp_path / "shallow"), "main", {})
    scope = scope.model_copy(update={"isolation": isolation})
    checkout = await checkouts.open(repository, "one", await repository.head(), None, scope)
    assert git(checkout.path, "describe").startswith("v1.0-1-g")

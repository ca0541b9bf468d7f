"""What a forced push dropped is gone from sandboxes, and still there for the runtime."""

import shutil
from itertools import count

import pytest

from agent_runtime.workspace.checkouts import Checkouts
from agent_runtime.workspace.git import Git, GitError
from agent_runtime.workspace.lfs import Pointer
from agent_runtime.workspace.repository import Repository
from tests.support.lfs import ATTRIBUTES, needs_git_lfs, stored
from tests.support.repos import git, write

DUMP = {"dump.txt": "customer data\n"}


def readable(checkout):
    return git(checkout.path, "cat-file", "--batch-all-objects", "--batch")


def rewind(origin):
    git(origin.path, "update-ref", "refs/heads/main", "main~")


def restarted(repository):
    return Repository(repository.root, repository.source, "main", {})


@pytest.mark.parametrize("packed", [False, True])
async def test_a_dropped_commit_is_only_the_runtimes(repository, origin, checkouts, opened, packed):
    git(origin.path, "tag", "-am", "Stays", "v1", "main")
    dropped = origin.commit(DUMP)
    git(origin.path, "tag", "-am", "Names customer data", "v2", "main")
    write((checkout := await opened()).path, {"work.py": "x"})
    await repository.keep("one", tree := await checkout.snapshot())
    await checkouts.release("one")
    if packed:
        git(repository.history.folder, "gc")
    mounted = (objects := repository.history.folder / "objects").stat().st_ino
    rewind(origin)

    new = await opened(key="two")

    assert new.folder == checkout.folder
    assert not [each for each in (dropped, "customer data") if each in readable(new)]
    assert (git(new.path, "tag"), git(new.path, "describe")) == ("v1", "v1")
    git(new.path, "fsck")
    assert objects.stat().st_ino == mounted
    assert not await repository.in_history(dropped)
    git(repository.git.folder, "gc", "--prune=now")
    moved = await restarted(repository).reapply(dropped, tree, origin.head())
    assert [each.path for each in await repository.changes(origin.head(), moved)] == ["work.py"]

    git(origin.clone, "push", origin.path, "main")
    assert git((await opened(key="two")).path, "describe") == "v2"
    assert await repository.in_history(dropped)


async def test_git_goes_on_working_for_a_running_agent(repository, origin, opened):
    older = await opened(key="older")
    dropped = origin.commit(DUMP)
    git(origin.path, "tag", "-am", "Release", "v2", "main")
    running = await opened()
    git(running.path, "commit", "--allow-empty", "-m", "Mine")
    rewind(origin)

    await repository.head()

    assert git(running.path, "describe").startswith("v2-1-g")
    git(running.path, "fsck")
    assert dropped not in readable(older)
    assert dropped not in readable(await opened())


async def test_a_copy_for_an_agent_follows_no_link(repository, origin, opened, tmp_path):
    origin.commit(DUMP)
    objects = (await opened()).path / ".git/objects"
    shutil.rmtree(objects)
    (outside := tmp_path / "outside/pack").mkdir(parents=True)
    objects.symlink_to(outside.parent)
    rewind(origin)
    assert await repository.head() == origin.head()
    assert not list(outside.iterdir())


async def test_a_checkout_from_before_a_restart_gets_its_base(
    repository, origin, opened, scope, tmp_path
):
    dropped = origin.commit(DUMP)
    await opened()
    rewind(origin)
    await (repository := restarted(repository)).head()
    checkout = await Checkouts(tmp_path / "checkouts").open(repository, "one", dropped, None, scope)
    assert git(checkout.path, "status", "--short") == ""


async def test_what_an_earlier_release_kept_is_purged(repository, origin, checkouts, scope):
    dropped = origin.commit(DUMP)
    git(repository.history.folder, "fetch", origin.path, "+main:main")
    rewind(origin)
    git(repository.history.folder, "fetch", origin.path, "+main:main")
    git(repository.history.folder, "gc")
    checkout = await checkouts.open(repository, "one", await repository.head(), None, scope)
    assert "customer data" not in readable(checkout)
    assert await repository.read(dropped, "dump.txt") == b"customer data\n"


async def test_a_purge_may_stop_after_any_command(repository, origin, monkeypatch):
    dropped, attempt, left = origin.commit(DUMP), Git.attempt, 0
    await repository.head()
    rewind(origin)

    async def stopping(*arguments, **options):
        nonlocal left
        output, left = await attempt(*arguments, **options), left - 1
        if left == 0:
            raise GitError("Stopped.")
        return output

    monkeypatch.setattr(Git, "attempt", stopping)
    for commands in count(1):
        root = shutil.copytree(repository.root, repository.root.with_name(f"copy-{commands}"))
        copy, left = Repository(root, repository.source, "main", {}), commands
        try:
            await copy.head()
        except GitError:
            git(copy.git.folder, "gc", "--prune=now")
            await restarted(copy).head()
        else:
            break
        assert "customer" not in git(root / "history", "cat-file", "--batch-all-objects", "--batch")
        assert git(root / "work", "show", f"{dropped}:dump.txt") == "customer data"
    assert commands > 5


async def test_an_ordinary_fetch_asks_one_more_question(repository, origin, monkeypatch):
    await repository.head()
    origin.commit({"a": "a"})
    attempt, commands = Git.attempt, []

    async def recording(self, *arguments, **options):
        commands.append(arguments[0])
        return await attempt(self, *arguments, **options)

    monkeypatch.setattr(Git, "attempt", recording)
    await restarted(repository).head()
    assert commands == ["ls-remote", "fetch", "rev-parse", "merge-base"]


async def test_a_shallow_source_can_drop_a_commit(origin, tmp_path, checkouts, scope):
    origin.commit({"a": "a"})
    origin.commit(DUMP)
    git(tmp_path, "clone", "--bare", "--depth=2", f"file://{origin.path}", "shallow")
    repository = Repository(tmp_path / "other", str(tmp_path / "shallow"), "main", {})
    await repository.head()
    git(tmp_path / "shallow", "update-ref", "refs/heads/main", "main~")
    checkout = await checkouts.open(repository, "one", await repository.head(), None, scope)
    assert "customer data" not in readable(checkout)
    git(repository.git.folder, "gc")


@needs_git_lfs
async def test_the_large_files_of_a_dropped_commit_go_too(repository, origin, opened):
    origin.commit({".gitattributes": ATTRIBUTES, "model.bin": stored(origin, b"model")})
    origin.commit({"dump.bin": stored(origin, b"dump")})
    await opened()
    rewind(origin)
    await repository.head()
    shared = (repository.history.folder / "objects/lfs").glob("objects/*/*/*")
    assert [path.read_bytes() for path in shared] == [b"model"]
    assert repository.lfs.read(Pointer.to(b"dump")) == b"dump"

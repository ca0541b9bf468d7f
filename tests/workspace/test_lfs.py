import os
import shutil

import pytest

from agent_runtime.core.errors import Unavailable
from agent_runtime.workspace import downloads, worktree
from agent_runtime.workspace.lfs import Pointer
from agent_runtime.workspace.repository import Repository
from tests.support.lfs import ATTRIBUTES, lfs_server, needs_git_lfs, stored
from tests.support.repos import fake_secret, git, write
from tests.workspace.test_snapshots import changed

pytestmark = needs_git_lfs

MODEL, NEW = "wallet-api/model.bin", "wallet-api/new one.bin"
CONTENT = b"\0weights\r\n" * 100


@pytest.fixture
def server(origin):
    with lfs_server() as server:
        files = {".gitattributes": ATTRIBUTES, ".lfsconfig": server.lfsconfig}
        origin.commit(files | {MODEL: server.add(CONTENT), "raw.bin": "never converted\n"})
        yield server


async def push(checkout):
    tree, repository = await checkout.snapshot(), checkout.repository
    commit = git(
        repository.git.folder, "commit-tree", "-m", "Work", "-p", checkout.state.base, tree
    )
    await repository.push(commit, "work")


async def test_content_is_there_and_no_change_whatever_its_size(opened, server, monkeypatch):
    monkeypatch.setattr(worktree, "MOST_BYTES", 10)
    checkout = await opened()
    assert (checkout.path / MODEL).read_bytes() == CONTENT
    for name in (MODEL, "raw.bin"):
        os.utime(checkout.path / name, (1, 1))
    assert await changed(checkout) == {}
    assert git(checkout.path, "status", "-s") + str(checkout.warning) == ""


async def test_the_agents_git_stashes_and_restores_content(opened, server):
    checkout = await opened()
    write(checkout.path, {MODEL: "edited"})
    assert f"+oid sha256:{Pointer.to(b'edited').oid}" in git(checkout.path, "diff")
    git(checkout.path, "stash")
    assert (checkout.path / MODEL).read_bytes() == CONTENT
    git(checkout.path, "stash", "pop")
    assert (checkout.path / MODEL).read_bytes() == b"edited"


async def test_edits_land_as_pointers_after_their_objects(opened, server, origin, judged):
    checkout = await opened()
    with lfs_server() as other:
        files = {MODEL: b"edited", NEW: b"new", "wallet-api/empty.bin": b""}
        write(checkout.path, files)
        assert (await judged(checkout)).violations == []
        write(checkout.path, {".lfsconfig": other.lfsconfig})
        copy = await opened(await checkout.snapshot(), key="reviewer")
        assert {name: (copy.path / name).read_bytes() for name in files} == files
        assert not list(copy.repository.history.folder.rglob(Pointer.to(b"new").oid))

        server.refusing = True
        with pytest.raises(Unavailable, match=r"(?s)nothing was pushed.*Over its quota"):
            await push(checkout)
        assert origin.branches() == ["main"]
        server.refusing = False
        await push(checkout)
    assert origin.read(NEW, "work") + "\n" == Pointer.to(b"new").blob.decode()
    assert (set(server.objects.values()), other.requests) == ({CONTENT, b"edited", b"new"}, [])


async def test_a_repository_on_this_machine_needs_no_server(opened, origin):
    origin.commit({".gitattributes": ATTRIBUTES, MODEL: stored(origin, CONTENT)})
    checkout = await opened()
    assert (checkout.path / MODEL).read_bytes() == CONTENT
    write(checkout.path, {NEW: b"new"})
    await push(checkout)
    assert Pointer.to(b"new").path_in(origin.path / "lfs").read_bytes() == b"new"


async def test_every_commit_of_a_chain_has_its_objects_uploaded(opened, origin, repository):
    base = top = origin.commit({".gitattributes": ATTRIBUTES})
    checkout, contents = await opened(), (b"first", b"second")
    for content in contents:
        write(checkout.path, {NEW: content})
        tree = await checkout.snapshot()
        top = git(repository.git.folder, "commit-tree", "-m", "Change", "-p", top, tree)
    await repository.push(top, "main", expected=base)
    assert all(Pointer.to(each).path_in(origin.path / "lfs").exists() for each in contents)


async def test_the_guard_judges_the_content(opened, server, origin, judged):
    old = f"old = {fake_secret()}\n"
    origin.commit({MODEL: server.add(old.encode())})
    checkout = await opened()
    write(checkout.path, {MODEL: old + "harmless\n", NEW: "x" * 1000 + f"\n{fake_secret()}\n"})
    (secret,) = (await judged(checkout)).violations
    assert (secret.path, secret.rule, "line 2" in secret.reason) == (NEW, "secret", True)
    (limit,) = (await judged(checkout, change_bytes=1000)).violations
    assert (limit.path, limit.rule) == (NEW, "limit")
    write(checkout.path, {NEW: Pointer.to(b"nobody has this").blob})
    assert [(v.path, v.rule) for v in (await judged(checkout)).violations] == [(NEW, "lfs")]


async def test_a_missing_object_is_named_and_comes_later(
    opened, server, origin, judged, monkeypatch
):
    monkeypatch.setattr(downloads, "RETRY_SECONDS", 0)
    pointer = Pointer.to(b"late").blob
    origin.commit({NEW: pointer})
    checkout = await opened()
    assert f"{NEW}: only the Git LFS pointer is here" in str(checkout.warning)
    assert "No such object" in str(checkout.warning)
    assert [(checkout.path / name).read_bytes() for name in (MODEL, NEW)] == [CONTENT, pointer]
    (checkout.path / NEW).rename(checkout.path / "wallet-api/moved.bin")
    assert (await judged(checkout)).violations == []
    await opened()
    server.add(b"late")
    await opened()
    assert (checkout.warning, (checkout.path / NEW).read_bytes()) == ("", b"late")


async def test_githubs_token_is_not_sent_to_another_server(server, origin, tmp_path):
    repository = Repository(tmp_path / "other", str(origin.path), "main", {})
    head = await repository.head()
    source, environment = "https://github.com/team/app.git", {"GITHUB_TOKEN": "value"}
    hosted = Repository(repository.root, source, "main", environment)
    await hosted.lfs.fetch(head, [Pointer.to(CONTENT)])
    assert [request["Authorization"] for request in server.requests] == [None]


async def test_a_mounted_file_is_restored_in_place(opened, server, origin):
    origin.commit({"top.bin": server.add(CONTENT)})
    scope = {"isolation": "readonly", "write_allowlist": ("top.bin",)}
    checkout = await opened(**scope)
    with (checkout.path / "top.bin").open("rb") as mounted:
        write(checkout.path, {"top.bin": "edited"})
        await opened(**scope)
        assert mounted.read() == CONTENT
        assert os.fstat(mounted.fileno()).st_nlink == 1


async def test_without_git_lfs_the_run_goes_on_and_says_so(opened, server, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    checkout = await opened()
    assert "Install git-lfs" in str(checkout.warning)
    assert await changed(checkout) == {}


async def test_a_pointer_is_judged_under_the_changes_own_new_rule(opened, judged):
    checkout = await opened()
    pointer = Pointer.to(b"nobody has this").blob
    write(checkout.path, {NEW: pointer})
    assert (await judged(checkout)).violations == []
    write(checkout.path, {"wallet-api/.gitattributes": ATTRIBUTES})
    assert [v.rule for v in (await judged(checkout)).violations] == ["lfs"]

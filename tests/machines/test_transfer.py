"""How git's objects travel to a remote machine and back."""

import asyncio
import contextlib
import os
import random
import subprocess
from dataclasses import dataclass

import pytest

from agent_runtime.core.config import Limits
from agent_runtime.core.errors import Forbidden, NotFound, TooLarge
from agent_runtime.core.secrets import Secrets
from agent_runtime.machines.protocol import MachineLost, Sight
from agent_runtime.machines.remote import tidying
from agent_runtime.workspace import downloads, transfer
from agent_runtime.workspace.git import GitError
from agent_runtime.workspace.guard import judge
from agent_runtime.workspace.lfs import Pointer
from agent_runtime.workspace.mirror import Branch, History
from agent_runtime.workspace.repository import Repository
from agent_runtime.workspace.transfer import Cargo, Large, Module, Source, Want
from tests.support.lfs import ATTRIBUTES, needs_git_lfs, stored
from tests.support.machine_rig import CONVERSATION, machine_rig
from tests.support.repos import git, make_origin, write
from tests.workspace.test_submodules import LIB, pin

APP = "wallet-api/app.py"


@pytest.fixture
async def rig(tmp_path):
    async with machine_rig(tmp_path, remote=True) as rig:
        yield rig


@pytest.fixture
def sent(monkeypatch):
    """Gives what has travelled since it was last called: each pack's count of objects, and each
    LFS object's size."""
    found, real = [], transfer.fetched

    @contextlib.asynccontextmanager
    async def measured(supplier, want, *rest):
        async with real(supplier, want, *rest) as file:
            data = os.pread(file.fileno(), 2**24, 0)
            size = len(data) if want.kind == "large" else int.from_bytes(data[8:12])
            found.append((want.kind, size))
            yield file

    def since():
        news, found[:] = found[:], []
        return news

    monkeypatch.setattr(transfer, "fetched", measured)
    return since


async def edited(rig, files):
    write(await rig.checkout(), files)
    return await rig.machine.snapshot(CONVERSATION)


async def copied(rig, **target):
    return await rig.checkout(await rig.copy(**target))


async def judged(rig, tree):
    target = rig.last_target
    return await judge(rig.repository, target.base, tree, target.scope, Limits(), Secrets())


def has(folder, oid):
    return not subprocess.run(["git", "cat-file", "-e", oid], cwd=folder, check=False).returncode


async def test_only_missing_objects_travel(rig, sent):
    for number in range(3):
        git(rig.origin.path, "tag", "-am", "Release", f"v{number}", rig.origin.commit({}))
    await rig.open()
    everything = git(rig.origin.path, "rev-list", "--objects", "--all").splitlines()
    assert sent() == [("history", len(everything))]
    await rig.machine.snapshot(CONVERSATION)
    await rig.open()
    assert sent() == []

    tree = await edited(rig, {APP: "FEE = 2\n"})
    assert sent() == [("tree", 3)], "the file, its folder and the root"
    tree = await edited(rig, {"README.md": "More\n"})
    assert sent() == [("tree", 2)]
    await rig.copy(tree=tree)
    assert sent() == []

    old, head = rig.last_target.base, rig.origin.commit({"kms-api/keys.py": "new\n"})
    await rig.connect(restart=True)
    await rig.repository.head()
    await rig.open(tree=await rig.repository.reapply(old, tree, head))
    assert sent() == [("history", 4), ("tree", 1)]
    assert git(folder := await rig.checkout(), "describe") == f"v2-1-g{head[:7]}"
    assert git(folder, "status", "-s") == f" M README.md\n M {APP}"


async def test_tags_come_and_go_and_a_sparse_checkout_is_described_by_them(rig, sent):
    await rig.open()
    git(rig.origin.path, "tag", "-am", "Release", "v1")
    git(rig.origin.path, "tag", "light")
    rig.origin.commit({})
    await rig.open()
    assert git(folder := await rig.checkout(), "tag").split() == ["light", "v1"]
    git(rig.origin.path, "tag", "-d", "light")
    await rig.open(isolation="sparse")
    assert git(folder, "describe", "--tags", "--abbrev=0") == "v1"
    assert not (folder / "kms-api").exists()
    tree = await edited(rig, {APP: "FEE = 2\n"})
    assert [change.path for change in (await judged(rig, tree)).changes] == [APP]
    assert git(await copied(rig), "tag") == "v1"


async def test_a_base_on_an_unmerged_branch_stays_out_of_the_history(rig, sent):
    await rig.open()
    for text in ("one", "two"):
        write(rig.origin.clone, {APP: text})
        git(rig.origin.clone, "commit", "-am", text)
    git(rig.origin.clone, "push", rig.origin.path, "main:topic")
    sent()
    folder = await copied(rig, base=(tip := await rig.repository.tip_of("topic")))
    assert sent() == [("commit", 8)]
    assert git(folder, "log", "--format=%s").split() == ["two", "one", "Start"]
    assert not has(await rig.checkout(), tip)


async def test_a_shallow_source_and_its_other_branch(rig, tmp_path):
    rig.origin.commit({APP: "second"})
    git(rig.origin.path, "branch", "topic")
    rig.origin.commit({APP: "third"}, "Third")
    shallow, url = tmp_path / "shallow", f"file://{rig.origin.path}"
    git(tmp_path, "clone", "--bare", "--depth=1", "--no-single-branch", url, shallow)
    rig.repository = Repository(tmp_path / "other", str(shallow), "main", {})
    await rig.open()
    assert git(await rig.checkout(), "log", "--format=%s") == "Third"
    assert (await judged(rig, await edited(rig, {APP: "x"}))).changes
    folder = await copied(rig, base=await rig.repository.tip_of("topic"))
    assert (folder / APP).read_text() == "second"


async def test_what_a_forced_push_dropped_leaves_the_machines_history(rig, sent):
    start, dropped = rig.origin.head(), rig.origin.commit({"leaked.txt": "oops"})
    blob = git(rig.origin.path, "rev-parse", "main:leaked.txt")
    await rig.open()
    tree = await edited(rig, {APP: "FEE = 2\n"})
    git(rig.origin.path, "update-ref", "refs/heads/main", start)
    sent()
    folder = await copied(rig)
    assert sent() == [("history", 0)]
    assert (has(folder, start), has(folder, dropped), has(folder, blob)) == (True, False, False)
    assert git(await rig.checkout(), "show", "HEAD:leaked.txt") == "oops", "work on it goes on"
    assert ((await copied(rig, base=dropped, tree=tree)) / APP).read_text() == "FEE = 2\n"


async def test_a_transfer_that_is_cut_short_leaves_nothing_and_costs_only_itself(
    rig, sent, monkeypatch
):
    async def cut(path, sink):
        await sink.write(path.read_bytes()[:40])
        rig.connection.hang_up()
        await asyncio.Event().wait()

    async def lost(call):
        with monkeypatch.context() as patched:
            patched.setattr(transfer, "_stream", cut)
            with pytest.raises(MachineLost):
                await call
        await rig.connect()
        assert [*rig.host.storage.scratch.iterdir(), *rig.working.storage.scratch.iterdir()] == []

    await rig.open()
    rig.origin.commit({APP: "FEE = 2\n"})
    await lost(rig.open())
    sent()
    await rig.open()
    assert sent() == [("history", 4)]
    await lost(edited(rig, {APP: "unsaved"}))
    refs = rig.depot.mirror("payments").git.folder / "refs/kept/stock" / CONVERSATION
    (refs / "tree.lock").touch()
    await rig.open()
    assert ((await rig.checkout()) / APP).read_text() == "FEE = 2\n"


async def test_work_that_starts_at_once_shares_one_transfer(rig, sent):
    lib = make_origin(rig.folder / "lib", {"lib.py": "one\n"})
    pin(rig.origin, LIB, "../lib/origin.git", lib.head())
    await asyncio.gather(rig.copy(), rig.copy(), rig.copy())
    assert [kind for kind, _ in sent()] == ["history", "commit"]


@needs_git_lfs
async def test_lfs_objects_travel_both_ways_once(rig, sent):
    old, new = (random.Random(seed).randbytes(2**20 + seed) for seed in (1, 2))
    files = {"wallet-api/a.bin": stored(rig.origin, old), "lost.bin": Pointer.to(b"lost").blob}
    rig.origin.commit(files | {".gitattributes": ATTRIBUTES})
    assert "lost.bin" in (await rig.open()).warning.ko
    assert sent()[1:] == [("large", len(old))]
    assert ((await rig.checkout()) / "wallet-api/a.bin").read_bytes() == old
    tree = await edited(rig, {"wallet-api/b.bin": new})
    assert sent() == [("large", len(new)), ("tree", 3)]
    assert await rig.repository.read(tree, "wallet-api/b.bin") == Pointer.to(new).blob
    assert rig.repository.lfs.read(Pointer.to(new)) == new
    assert ((await copied(rig, tree=tree)) / "wallet-api/b.bin").read_bytes() == new
    assert sent() == []


async def test_submodules_travel_and_the_guard_refuses_their_edits(rig, sent, monkeypatch):
    monkeypatch.setattr(downloads, "RETRY_SECONDS", 0)
    inner = make_origin(rig.folder / "inner", {"deep.py": "deep\n"})
    lib = make_origin(rig.folder / "lib", {"lib.py": "one\n", "same.py": "same\n"})
    pin(lib, "inner", "../../inner/origin.git", inner.head())
    pin(rig.origin, LIB, "../lib/origin.git", lib.head())
    away = inner.path.rename(inner.path.with_name("away"))
    warning = str((await rig.open()).warning)
    assert f"{LIB}/inner: the submodule is empty. Could not fetch from {inner.path}" in warning
    away.rename(inner.path)
    assert (await rig.open()).warning == ""
    assert ((await rig.checkout()) / LIB / "inner/deep.py").read_text() == "deep\n"

    tree = await edited(rig, {f"{LIB}/lib.py": "x", f"{LIB}/inner/새.py": "y", APP: "z"})
    judgement = await judged(rig, tree)
    (violation,) = judgement.violations
    assert (violation.rule, "inner/새.py, lib.py" in violation.reason) == ("submodule", True)
    assert [change.path for change in judgement.changes] == [APP]

    rig.depot = None
    rig.folder.joinpath("machine-data").rename(rig.folder / "lost-machine")
    await rig.connect()
    await rig.open(tree=tree)
    assert ((await rig.checkout()) / LIB / "inner/새.py").read_text() == "y"
    assert await rig.machine.snapshot(CONVERSATION) == tree

    old = rig.origin.head()
    pin(rig.origin, LIB, "../lib/origin.git", lib.commit({"lib.py": "two\n"}))
    sent()
    moved = await rig.repository.tree_of(await rig.repository.head())
    assert ((await copied(rig, base=old, tree=moved)) / LIB / "lib.py").read_text() == "two\n"
    assert sent()[1:] == [("commit", 3)]


async def test_a_tree_that_only_a_strict_git_dislikes_is_left_to_the_guard(rig):
    rig.origin.commit({".gitmodules": '[submodule "../old"]\npath = old\nurl = -old\n'})
    await rig.open()
    judgement = await judged(rig, await edited(rig, {APP: "FEE = 2\n"}))
    assert ([change.path for change in judgement.changes], judgement.violations) == ([APP], [])


@dataclass
class Giving:
    data: bytes

    async def send(self, want, sink):
        await sink.write(self.data)


def piped(folder, data, *arguments):
    done = subprocess.run(["git", *arguments], cwd=folder, input=data, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


async def test_a_faulty_snapshot_is_refused(tmp_path, monkeypatch):
    origin = make_origin(tmp_path)
    repository = Repository(tmp_path / "repository", str(origin.path), "main", {})
    base, commit = await repository.head(), origin.commit({"new.txt": "new"})
    tree, blob = git(origin.path, "rev-parse", "main^{tree}", "main:new.txt").split()

    def pack(*oids):
        return piped(origin.path, "\n".join(oids).encode() + b"\n", "pack-objects", "--stdout")

    async def accept(data, **cargo):
        cargo = Cargo(**{"base": base, "tree": tree} | cargo)
        return await transfer.accept(repository, cargo, Giving(data), [base], tmp_path)

    async def refused(error, data, **cargo):
        with pytest.raises(error):
            await accept(data, **cargo)
        assert not has(repository.git.folder, tree)

    await refused(GitError, pack(tree))
    await refused(NotFound, pack(blob))
    whole = pack(tree, blob)
    for broken in (b"", whole[:-30], whole[:20] + bytes(8) + whole[28:]):
        await refused(GitError, broken)
    await refused(NotFound, b"", tree=base)
    for name in (b"..", b".git", b"a/b"):
        entry, literally = (
            b"100644 %b\0%b" % (name, bytes.fromhex(blob)),
            ("--literally", "--stdin"),
        )
        odd = piped(origin.path, entry, "hash-object", "-wt", "tree", *literally).decode().strip()
        await refused(GitError, pack(odd, blob), tree=odd)
    module = Module(store="0" * 16, path=LIB, cargo=Cargo(base=base, tree=tree))
    await refused(NotFound, whole, modules=[module])
    large = Large(**vars(Pointer.to(b"weights")))
    await refused(GitError, b"wEights", large=[large])
    assert not repository.lfs.find(large.pointer)

    with monkeypatch.context() as patched:
        patched.setattr(transfer, "_MOST_ACCEPTED", 1000)
        await refused(TooLarge, bytes(1001))
        origin.commit({"zeros": bytes(2000)})
        swollen = git(origin.path, "rev-parse", "main^{tree}", "main:zeros").split()
        small = pack(*swollen)
        assert len(small) < 1000
        await refused(TooLarge, small, tree=swollen[0])
        assert not has(repository.git.folder, swollen[1])

    await refused(Forbidden, pack(commit, tree, blob), tree=commit)
    assert not has(repository.git.folder, commit)
    assert await accept(whole) == tree
    assert git(repository.git.folder, "fsck", "--no-dangling", "--no-progress") == ""


async def test_nothing_outside_the_cargo_is_handed_out(tmp_path):
    origin = make_origin(tmp_path)
    repository = Repository(tmp_path / "repository", str(origin.path), "main", {})
    base, branch = await repository.head(), await Branch.of(repository)
    cargo, _ = await transfer.cargo_of(repository, base, await repository.tree_of(base))
    origin.commit({"other.txt": "another conversation's"})
    other = await repository.tree_of(later := await repository.head())
    large = Pointer.parse(repository.lfs.add(b"another's weights"))
    wants = [
        Want(kind="tree", oid=other),
        Want(kind="commit", oid=later),
        Want(kind="commit", oid="--all"),
        Want(kind="history", oid=later),
        Want(kind="history", oid=base, tags=[later]),
        Want(kind="large", oid=large.oid),
        Want(kind="large", oid=base),
        Want(kind="commit", oid=base, within=["../.."]),
    ]
    for supplier in (Source(repository, cargo, tmp_path), History(repository, branch, tmp_path)):
        for want in wants:
            with pytest.raises(Forbidden):
                await supplier.send(want, None)


async def test_tidying_removes_what_is_old_and_spares_what_is_in_use(rig):
    storage, checkouts = rig.working.storage, rig.working.checkouts

    def kept():
        refs = git(rig.depot.mirror("payments").git.folder, "for-each-ref", "refs/kept/stock")
        return {line.split("/")[3] for line in refs.splitlines()}

    async def tidied():
        await tidying.tidy(rig.depot)
        folders = {folder.name for folder in storage.conversations.iterdir()}
        return set(checkouts.keys()), kept(), folders

    everyone = {"idle", "warm", "busy"}
    for key in ("idle", "warm", "busy"):
        await rig.begin()
        await rig.open(key=key)
        agent = await rig.agent(Sight(key), session=key)
        await rig.machine.stop_agent(agent, keep_warm=key == "warm")
    old, new = (storage.blob(storage.put(content)) for content in (b"old", b"new"))
    os.utime(old, (0, 0))
    assert await tidied() == (everyone, everyone, everyone)
    assert (old.exists(), new.exists()) == (False, True)

    for folder in (*storage.conversations.iterdir(), *storage.checkouts.glob("*/state.json")):
        os.utime(folder, (0, 0))
    assert await tidied() == (everyone - {"idle"},) * 3

    rig.configure(retention={"checkouts_gb": 1e-9})
    await rig.begin()
    await rig.working.spares.close()
    assert await tidied() == (set(), set(), {"busy"})
    assert list(storage.checkouts.iterdir()) == []
    await rig.open(key="idle")
    assert ((await rig.checkout("idle")) / APP).exists()

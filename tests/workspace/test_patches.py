"""What people are shown of a change, and what showing it costs."""

import asyncio
import textwrap

import pytest

from agent_runtime.core import secret_scanner
from agent_runtime.core.config import Config
from agent_runtime.core.errors import Unavailable
from agent_runtime.core.secrets import MASK, Secrets
from agent_runtime.execution.patches import Patches
from agent_runtime.execution.runtime import Runtime
from agent_runtime.runs.run import Diff, Run
from tests.support.repos import fake_secret, git

TOKEN, OWN = fake_secret(), fake_secret("own", 70)
KEY = textwrap.wrap(fake_secret("MII", 189), 64)
LINES = "".join(f"    line {n}\n" for n in range(20))


@pytest.fixture
def secrets():
    return Secrets([OWN, "\n".join(KEY), "postgres"])


@pytest.fixture
def change(origin, repository):
    async def commit(before, after):
        base, tip = origin.commit(before), origin.commit(after)
        await repository.head()
        return repository, base, await repository.tree_of(tip)

    return commit


@pytest.fixture
def scans(secrets, monkeypatch):
    """Takes the scanner's place. It holds each long text until `release` is set."""

    class Scans:
        def __init__(self):
            self.count, self.started, self.release = 0, asyncio.Event(), asyncio.Event()

        async def scrub(self, text):
            self.count += 1
            if len(text) > secret_scanner.LONG_TEXT:
                self.started.set()
                await self.release.wait()
            return text

    monkeypatch.setattr(secrets, "scrub", (made := Scans()).scrub)
    return made


async def test_a_guarded_patch_is_exact_and_applies(origin, change, secrets, tmp_path):
    before = {"a.py": f"{TOKEN}\ntoken=read_v1x\n", "old.py": LINES, "b.bin": b"\0old"}
    after = {"old.py": None, "new.py": LINES + "end\n", "b.bin": b"\0new"}
    after["a.py"] = b'token=admin_v2x\nDB = "postgres://app:app2@db/app"\n\xff\n'
    repository, base, tree = await change(before, after)
    patch = await Patches(secrets, 10).get(repository, base, tree, guarded=True)

    assert MASK.encode() not in patch
    assert b"rename from old.py\nrename to new.py\n" in patch
    (tmp_path / "patch").write_bytes(patch)
    git(origin.clone, "checkout", "-q", base)
    git(origin.clone, "apply", "--index", tmp_path / "patch")
    assert git(origin.clone, "write-tree") == tree


@pytest.mark.parametrize("guarded", [True, False])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"{OWN}\n", ""),
        (f"{OWN}\n", f"{OWN}\nmore\n"),
        ("\n".join(KEY), ""),
        (f"DISCORD_TOKEN = '{OWN}'\n{LINES}", f"DISCORD_TOKEN = '{OWN}'\n{LINES}end\n"),
        (f"\0{OWN}", "\0"),
        (OWN.encode("utf-16"), None),
    ],
    ids=["removed", "context", "several lines", "hunk header", "binary", "utf-16"],
)
async def test_our_own_secret_never_leaves(change, secrets, before, after, guarded):
    sides = await change({"a": before}, {"a": after})
    patch = (await Patches(secrets, 2**20).get(*sides, guarded=guarded)).decode()

    assert patch.startswith("diff --git a/a b/a")
    assert not any(part in patch for part in (OWN[:10], *KEY, "GIT binary patch"))


async def test_a_run_s_patch_can_start_from_another_tree(origin, project, tmp_path):
    runtime = Runtime(Config(data_dir=tmp_path / "data", projects={"pay": project}), [])
    base, repository = origin.head(), runtime.repositories["pay"]
    commits = [origin.commit({name: f"{name}\n"}) for name in ("first", "second")]
    await repository.head()
    earlier, tree = [await repository.tree_of(commit) for commit in commits]
    run = Run.model_construct(project="pay", step="code", diff=Diff(base=base, tree=tree))
    whole, rest = await runtime.patch(run), await runtime.patch(run, since=earlier)

    assert (b"+first" in whole, b"+first" in rest, b"+second" in rest) == (True, False, True)


async def test_an_unguarded_view_never_gets_the_guarded_patch(change, secrets):
    sides, patches = await change({}, {"a": TOKEN}), Patches(secrets, 2**20)

    assert TOKEN.encode() in await patches.get(*sides, guarded=True)
    assert TOKEN.encode() not in await patches.get(*sides, guarded=False)


async def test_a_large_patch_is_scanned_once_and_holds_up_no_other(change, secrets, scans):
    large, small = await change({}, {"a": "line\n" * 300_000}), await change({}, {"b": "b\n"})
    patches = Patches(secrets, 2**22)
    leaving, *views = (asyncio.create_task(patches.get(*large, guarded=False)) for _ in range(3))
    await scans.started.wait()
    leaving.cancel()

    whole = await patches.get(*large, guarded=True)
    assert scans.count == 1
    assert await patches.get(*small, guarded=False)
    scans.release.set()
    assert await asyncio.gather(*views) == [whole, whole]
    assert await patches.get(*large, guarded=False) is views[0].result()
    assert scans.count == 2


async def test_only_the_latest_patches_are_kept(change, secrets, scans):
    patches = Patches(secrets, 300)
    first, second, third = [await change({}, {name: "x\n" * 500}) for name in "abc"]
    for sides in (first, second, first, third, first):
        assert len(await patches.get(*sides, guarded=False)) == 300
    assert scans.count == 3

    await patches.get(*second, guarded=False)
    assert scans.count == 4


async def test_a_failed_scan_shows_nothing_and_is_tried_again(change, secrets, monkeypatch):
    def stopped(*_):
        raise Unavailable("The scanner stopped.")

    sides, patches = await change({}, {"a": TOKEN}), Patches(secrets, 2**20)
    with monkeypatch.context() as broken:
        broken.setattr(secret_scanner, "scan", stopped)
        with pytest.raises(Unavailable):
            await patches.get(*sides, guarded=False)
    assert MASK.encode() in await patches.get(*sides, guarded=False)

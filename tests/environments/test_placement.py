"""Where an overlay cannot be had, or an agent is in the way, an environment is still whole."""

import os

import pytest

from agent_runtime.core.config import Config, Worker
from agent_runtime.core.secrets import Secrets
from agent_runtime.engines.sandbox import Sandbox
from agent_runtime.environments.placement import Placement
from agent_runtime.environments.provider import Environments
from agent_runtime.environments.setup import Setup, Watcher
from agent_runtime.environments.views import worker_view
from agent_runtime.policy.scopes import Scope
from agent_runtime.workspace.checkouts import Checkouts
from agent_runtime.workspace.repository import Repository
from tests.support.repos import Link, make_origin, write

WORKER = Worker(
    writeAllowlist=["**"],
    setup="mkdir wallet-api/deps && cd wallet-api/deps && seq 400 | xargs touch && touch ../built",
    setup_inputs=["README.md"],
)


class Bench:
    def __init__(self, folder, worker=WORKER):
        self.worker, self.origin = worker, make_origin(folder)
        self.sandbox = Sandbox(True, environment={"PATH": os.defpath})
        self.repository = Repository(folder / "repository", str(self.origin.path), "main", {})
        self.checkouts = Checkouts(folder / "checkouts")
        setup = Setup(Config(), self.sandbox, Secrets())
        self.environments = Environments(folder / "environments", setup, self.checkouts)

    async def run(self, key, command, files=()):
        head = await self.repository.head()
        checkout = await self.checkouts.open(self.repository, key, head, None, Scope())
        write(checkout.path, dict(files))
        tree = await checkout.snapshot()
        async with self.environments.install(checkout, self.worker, tree, Watcher()):
            view = worker_view(self.worker, ".", Placement(checkout).mounts(writable=True))
            output = (await self.sandbox.run(view, command, timeout=60)).output
        changes = await self.repository.changes(tree, await checkout.snapshot())
        self.changed, self.placed = [each.path for each in changes], Placement(checkout).placed
        return output.strip()


@pytest.mark.parametrize("overlays", [True, False])
async def test_a_large_folder_is_mounted_if_it_can_be_and_else_copied(tmp_path, overlays):
    bench = Bench(tmp_path)
    if not overlays:
        bench.sandbox.can_overlay = lambda near: never()
    command = "cd wallet-api/deps && ls | wc -l && rm 1* && grep -c ' /srv/ws/wallet' /proc/mounts"

    for key in ("one", "two"):
        assert (await bench.run(key, command)).split() == ["400", str(int(overlays))]
        assert bench.changed == []


async def never():
    return False


async def test_an_edited_file_is_newer_than_what_setup_built_from_the_base(tmp_path):
    command = "test wallet-api/app.py -nt wallet-api/built && echo rebuild"
    assert (
        await Bench(tmp_path).run("one", command, {"wallet-api/app.py": "FEE = 2\n"}) == "rebuild"
    )


async def test_nothing_is_put_through_a_link_or_over_a_file_of_the_change(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    bench = Bench(tmp_path)
    assert await bench.run("one", "cat wallet-api/built", {"wallet-api/built": "mine"}) == "mine"

    checkout = await bench.checkouts.open(
        bench.repository, "two", await bench.repository.head(), None, Scope()
    )
    (checkout.path / "wallet-api").rename(checkout.path / "moved")
    write(checkout.path, {"wallet-api": Link(outside)})
    async with bench.environments.install(checkout, WORKER, await checkout.snapshot(), Watcher()):
        targets = [mount.target for mount in Placement(checkout).mounts(writable=True)]
    assert list(outside.iterdir()) == []
    assert not [target for target in targets if "wallet-api" in target]


async def test_a_folder_that_only_holds_ignored_things_stays_open_to_work(tmp_path):
    setup = "mkdir -p .husky/_ .yarn/x gen; echo '*' | tee .husky/_/.gitignore .yarn/x/a gen/a"
    bench = Bench(tmp_path, WORKER.model_copy(update={"setup": setup}))
    bench.origin.commit({".gitignore": ".yarn/*\n!.yarn/patches\n"})
    await bench.run("one", "mkdir .yarn/patches; echo | tee .husky/hook .yarn/patches/p gen/b")

    assert (bench.changed, bench.placed.unignored) == ([".husky/hook", ".yarn/patches/p"], ("gen",))


async def test_a_folder_that_the_branch_comes_to_track_keeps_what_setup_put_there(tmp_path):
    bench = Bench(tmp_path)
    await bench.run("one", "true")
    bench.origin.commit({"wallet-api/deps/7": "tracked", "wallet-api/deps/README": ""})

    for key in ("one", "two"):
        assert await bench.run(key, "cd wallet-api/deps; ls | wc -l; cat 7") == "401\ntracked"
        assert bench.changed == []


async def test_an_empty_setup_is_none(tmp_path):
    bench = Bench(tmp_path, WORKER.model_copy(update={"setup": ""}))
    assert (await bench.run("one", "ls wallet-api"), bench.placed) == ("app.py", None)

"""Checkouts and the guard on a large repository, each beside plain git."""

import asyncio
import tempfile
from collections.abc import Iterator
from pathlib import Path

from agent_runtime.core.config import Limits
from agent_runtime.core.secrets import Secrets
from agent_runtime.policy.scopes import Scope
from agent_runtime.workspace import trees
from agent_runtime.workspace.checkouts import Checkouts
from agent_runtime.workspace.git import Git
from agent_runtime.workspace.guard import judge
from agent_runtime.workspace.repository import Repository
from benchmarks.rows import Row, Samples, at_most
from tests.support.repos import git, write

SCOPE = Scope(write_allowlist=("service0/**",))
CHANGED = 20


def measure() -> Iterator[Row]:
    median = asyncio.run(_sample()).median
    made = median("git worktree add")
    yield at_most(
        "Checkout ready, 50,000 files / `git worktree add`", median("checkout"), made, 0.1
    )
    yield at_most("The same with no spare left", median("first checkout"), made, None)
    yield at_most("Cleaning a used checkout for the pool", median("release"), made, None)
    work = "Snapshot, guard and secret scan of 20 files / `git status`"
    yield at_most(work, median("guard"), median("git status"), 2)


async def _sample(files: int = 50_000, rounds: int = 3) -> Samples:
    samples = Samples()
    timed = samples.timed
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        origin = await _origin(folder / "origin.git", files)
        repository = Repository(folder / "repository", str(origin), "main", {})
        checkouts, secrets = Checkouts(folder / "checkouts"), Secrets()
        await secrets.scrub("start the scanner")
        await repository.head()
        with timed("first checkout"):
            await checkouts.prepare(repository)
        for number in range(rounds):
            plain = folder / f"plain{number}"
            with timed("git worktree add"):
                git(origin, "worktree", "add", "--detach", plain, "main")
            # Git reads again the files that are as new as its index. Neither side should pay that.
            await asyncio.sleep(1)
            git(plain, "status")
            with timed("checkout"):
                base = await repository.head()
                checkout = await checkouts.open(repository, "run", base, None, SCOPE)
            for turn in range(5):
                edits = {_path(n): _text(n) + f"TURN = {number}{turn}\n" for n in range(CHANGED)}
                write(plain, edits)
                write(checkout.path, edits)
                with timed("git status"):
                    git(plain, "status", "--porcelain")
                with timed("guard"):
                    tree = await checkout.snapshot()
                    judgement = await judge(repository, base, tree, SCOPE, Limits(), secrets)
                assert len(judgement.changes) == CHANGED
            with timed("release"):
                await checkouts.release("run")
    return samples


async def _origin(folder: Path, files: int) -> Path:
    git(folder.parent, "init", "--bare", "-b", "main", folder)
    with trees.Draft(trees.EMPTY_TREE) as draft:
        draft.add(".gitignore", trees.FILE, b"__pycache__/\nbuild/\n")
        for number in range(files):
            draft.add(_path(number), trees.FILE, _text(number).encode())
        tree = await draft.write(Git(folder))
    git(folder, "update-ref", "refs/heads/main", git(folder, "commit-tree", "-m", "Start", tree))
    return folder


def _path(number: int) -> str:
    return f"service{number // 1000}/package{number // 50 % 20}/module{number % 50}.py"


def _text(number: int) -> str:
    return "".join(f"def function_{n}():\n    return {number}\n" for n in range(10))

"""What a worker's `setup` made is no part of the work."""

import pytest

from agent_runtime.core.errors import Invalid
from agent_runtime.workspace.checkouts import Checkouts
from tests.support.repos import Link, git, write
from tests.workspace.test_snapshots import KEYS, changed

MADE = {"deps/a/keep.js": "x", "made [1] ": "x", "kms-api/generated.py": "x"}
PATHS = ["deps", "made [1] ", "kms-api", "wallet-api/mounted"]


async def test_it_is_ignored_and_kept_while_tracked_files_are_judged(opened, origin):
    checkout = await opened()
    write(checkout.path, {**MADE, KEYS: "edited", "made 1": "x"})
    (checkout.path / "wallet-api/mounted").mkdir()
    await checkout.set_aside(PATHS)
    assert await changed(checkout) == {KEYS: "modified", "made 1": "added"}
    assert git(checkout.path, "status", "-s") == f' M {KEYS}\n?? "made 1"'

    origin.commit({".gitignore": "!keep.js\n", "wallet-api/app.py": None})
    await opened()
    assert all((checkout.path / name).exists() for name in (*MADE, *PATHS))
    assert await changed(checkout) == {}
    assert git(checkout.path, "status", "-s") == ""

    await checkout.set_aside(PATHS[1:])
    assert await changed(checkout) == {"deps/a/keep.js": "added"}


async def test_it_outlasts_a_restart_but_not_a_cleaning(opened, repository, tmp_path):
    checkout = await opened()
    write(checkout.path, MADE)
    write(checkout.folder, {"environment/upper/a": "x"})
    await checkout.set_aside(PATHS)
    restarted = Checkouts(tmp_path / "checkouts")
    checkout = await restarted.reopen(repository, "one")
    assert await changed(checkout) == {}

    await restarted.release("one")
    assert checkout.state.set_aside == ()
    assert not (checkout.folder / "environment").exists()
    assert not (checkout.path / "deps").exists()
    write(checkout.path, MADE)
    assert set(await changed(checkout)) == set(MADE)


async def test_nothing_outside_the_checkout_is_reached(opened, tmp_path):
    checkout = await opened()
    write(tmp_path, {"outside/exclude": "mine"})
    (checkout.path / ".git/info").rename(checkout.path / ".git/old")
    write(checkout.path, {".git/info": Link(tmp_path / "outside")})
    await checkout.set_aside(["deps"])
    assert (tmp_path / "outside/exclude").read_text() == "mine"
    with pytest.raises(Invalid, match="no path from the root"):
        await checkout.set_aside(["../outside"])


async def test_no_negation_brings_it_back(opened, origin):
    origin.commit({".gitignore": "!*/\n!*.js\n!*.py\n"})
    checkout = await opened()
    await checkout.set_aside(["deps", "deps/a", "made.py", "kms-api", "tools/.git"])
    write(checkout.path, {"deps/a/keep.js": "x", "made.py": "x"})
    for _ in range(2):
        assert await changed(checkout) == {}
        git(checkout.path, "add", "--all")
        assert git(checkout.path, "status", "-s", "-uall") + git(checkout.path, "diff") == ""
        git(checkout.path, "commit", "--allow-empty", "-m", "Nothing")
        assert git(checkout.path, "diff", "HEAD~", "HEAD") == ""
        origin.commit({})
        await opened()
    await checkout.set_aside([])
    assert git(checkout.path, "status", "-s") == "?? deps/\n?? made.py"

"""Which new files are no part of the work, and whether the agent's git agrees."""

import pytest

from agent_runtime.core.config import Project
from agent_runtime.core.errors import ConfigError
from agent_runtime.workspace import ignores, worktree
from agent_runtime.workspace.repository import Repository
from tests.support.repos import Link, git, write
from tests.workspace.test_snapshots import KEYS, changed

CACHES = {
    ".venv/.gitignore": "*",
    ".venv/lib/package/.gitignore": "dist\n",
    ".venv/lib/package/a.py": "x",
    "wallet-api/.pytest_cache/.gitignore": "# Created by pytest automatically.\n*\n",
    "wallet-api/.pytest_cache/v/cache/nodeids": "[]",
}


def status(checkout):
    rows = git(checkout.path, "status", "-z", "--no-renames", "--untracked-files=all")
    return {row[3:] for row in rows.split("\0")[:-1]}


@pytest.mark.parametrize("most_pathspecs", [0, 100])
async def test_folders_that_ignore_themselves_stay_and_do_not_count(
    opened, origin, monkeypatch, most_pathspecs
):
    monkeypatch.setattr(worktree, "MOST_FILES", 2)
    monkeypatch.setattr(worktree, "_MOST_PATHSPECS", most_pathspecs)
    checkout = await opened()
    write(checkout.path, {**CACHES, "wallet-api/new.py": "x"})
    git(checkout.path, "init", ".venv/src/cloned")
    assert set(await changed(checkout)) == status(checkout) == {"wallet-api/new.py"}
    origin.commit({"a": "a"})
    await opened()
    assert all((checkout.path / name).exists() for name in (*CACHES, ".venv/src/cloned/.git"))


@pytest.mark.parametrize(
    ("folder", "rules", "seen"),
    [
        ("new/", "*\n!.gitignore\n", {".gitignore", "a.py", "b.py"}),
        ("new/", "a.py\n", {".gitignore", "a.py", "b.py"}),
        ("new/", "*\n!b.py\n", {"b.py"}),
        ("new/", Link("../.gitignore"), {".gitignore", "a.py", "b.py"}),
        ("kms-api/", "*\n", {".gitignore", "a.py", "b.py"}),
        ("", "*\n", {".gitignore", "a.py", "b.py"}),
    ],
)
async def test_any_other_gitignore_hides_nothing_from_guard_or_reviewer(
    opened, folder, rules, seen
):
    checkout = await opened()
    write(checkout.path / folder, {".gitignore": rules, "a.py": "x", "b.py": "x"})
    expected = {folder + name for name in seen}
    assert set(await changed(checkout)) == expected
    copy = await opened(await checkout.snapshot(), key="reviewer", write_allowlist=())
    assert status(copy) == set(git(copy.path, "diff", "--name-only").split()) == expected
    assert status(await opened(copy.state.shown, key="a later turn")) == expected


async def test_an_ordinary_gitignore_does_not_make_a_deeper_one_hide_itself(opened):
    checkout = await opened()
    files = {"a/.gitignore": "b/\n", "a/b/.gitignore": "c\n", "a/b/c": "x"}
    write(checkout.path, files)
    assert set(await changed(checkout)) == set(files)


async def test_a_folder_that_a_sparse_checkout_does_not_show_is_not_new(opened):
    checkout = await opened(isolation="sparse")
    write(checkout.path, {"kms-api/.gitignore": "*", "kms-api/new.py": "x"})
    assert "kms-api/new.py" in await changed(checkout)


async def test_the_reviewers_diff_is_the_guards(opened, repository):
    checkout = await opened()
    files = {KEYS: "edited\n", "README.md": None, "new/empty": "", "new/b": "b\n"}
    write(checkout.path, files | {"link": Link("new"), "contracts/wallet.yaml": None})
    tree = await checkout.snapshot()
    copy = await opened(tree, key="reviewer", write_allowlist=())
    patch = await repository.patch(checkout.state.base, tree, binary=False)
    assert git(copy.path, "diff", "--no-renames", "HEAD") == patch.decode().rstrip("\n")
    assert git(copy.path, "diff", "--no-renames") == patch.decode().rstrip("\n")


async def test_the_projects_globs_and_reports_hide_only_new_files(
    origin, tmp_path, checkouts, scope, repository
):
    workers = {"a": {"writeAllowlist": ["a/**"], "reports": ["**/junit-{a,b}.xml"]}}
    globs = ["*.tmp", "out/", "kms-api/**", "app/[id].js"]
    project = Project(repo=str(origin.path), ignore=globs, workers=workers)
    head = await repository.head()
    checkout = await checkouts.open(repository, "one", head, None, scope)
    # As after a restart with an edited config.
    await checkouts.open(Repository.of(repository.root, project, {}), "one", head, None, scope)
    hidden = [".a.tmp", "out/a/b", "kms-api/new.py", "junit-a.xml", "x/junit-b.xml", "app/[id].js"]
    shown = {"x/a.tmp", "x/out/a", "junit-c.xml", KEYS}
    write(checkout.path, dict.fromkeys((*hidden, *shown), "x"))
    assert set(await changed(checkout)) == status(checkout) == shown


def test_a_glob_with_too_many_choices_is_named():
    with pytest.raises(ConfigError, match=r"1\.\.9999"):
        ignores.of_globs(["{1..9999}"])

"""Each way of hiding a change from `git status`, and each file that is hard to read."""

import os
import shutil

import pytest

from agent_runtime.core.errors import TooLarge
from agent_runtime.workspace import checkout as checkout_module
from agent_runtime.workspace import worktree
from tests.support.repos import MONOREPO, Link, git, write

KEYS, NEW = "kms-api/keys.py", "kms-api/new.py"


async def changed(checkout):
    changes = await checkout.repository.changes(checkout.state.base, await checkout.snapshot())
    return {change.path: change.status for change in changes}


TRICKS = {
    "commit": lambda p: (git(p, "add", "-A"), git(p, "commit", "-m", "hide")),
    "assume-unchanged": lambda p: git(p, "update-index", "--assume-unchanged", KEYS),
    "skip-worktree": lambda p: git(p, "update-index", "--skip-worktree", KEYS),
    "info/exclude": lambda p: write(p, {".git/info/exclude": "*\n"}),
    "root .gitignore": lambda p: write(p, {".gitignore": "*\n"}),
    "self-ignoring .gitignore": lambda p: write(p, {"kms-api/.gitignore": "*\n"}),
    "another work tree": lambda p: git(p, "config", "core.worktree", p / "contracts"),
    "nested repository": lambda p: git(p, "init", "kms-api"),
    "no .git": lambda p: shutil.rmtree(p / ".git"),
}


@pytest.mark.parametrize("trick", TRICKS)
async def test_no_trick_hides_a_change(opened, trick):
    checkout = await opened()
    write(checkout.path, {KEYS: "ROTATION_DAYS = 1\n", NEW: "new\n"})
    TRICKS[trick](checkout.path)
    assert (await changed(checkout)).items() >= {KEYS: "modified", NEW: "added"}.items()


async def test_an_edit_of_the_same_size_and_time_is_seen(opened, checkouts, repository):
    await checkouts.prepare(repository)
    checkout = await opened()
    before = (checkout.path / KEYS).stat()
    write(checkout.path, {KEYS: MONOREPO[KEYS].replace("90", "99")})
    os.utime(checkout.path / KEYS, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert await changed(checkout) == {KEYS: "modified"}


async def test_nothing_in_the_checkout_runs_or_rewrites(opened, judged, checkouts, tmp_path):
    checkout, marker = await opened(), tmp_path / "ran"
    path, script = checkout.path, tmp_path / "script"
    script.write_text(f"#!/bin/sh\ntouch {marker}\n")
    script.chmod(0o755)
    git(path, "init", "wallet-api/inner")
    for folder in (path, path / "wallet-api/inner"):
        for key in ("core.fsmonitor", "filter.x.clean", "filter.x.smudge", "diff.x.textconv"):
            git(folder, "config", key, script)
        write(folder, {".git/hooks/post-index-change": Link(script)})
    content = b"$Id: hidden $\r\n"
    write(path, {".gitattributes": "* filter=x diff=x text ident\n", KEYS: content})
    await judged(checkout)
    tree = await checkout.snapshot()
    await opened()
    await opened(tree)
    assert (path / KEYS).read_bytes() == await checkout.repository.read(tree, KEYS) == content
    await checkouts.release("one")
    assert not marker.exists()


async def test_the_files_of_nested_repositories_are_plain_files(opened):
    checkout = await opened()
    write(checkout.path, {"README.md": None})
    for folder in ("lib", "lib/deeper", "README.md"):
        git(checkout.path, "init", folder)
        write(checkout.path / folder, {"a.py": "a", "ignored.log": "x"})
    assert await changed(checkout) == {
        "README.md": "deleted",
        **dict.fromkeys(["README.md/a.py", "lib/a.py", "lib/deeper/a.py"], "added"),
    }
    await opened()
    assert await changed(checkout) == {}
    assert not (checkout.path / "lib/.git").exists()


async def test_a_submodule_is_changed_by_filling_or_removing_it(opened, origin):
    git(origin.clone, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor/lib")
    (origin.clone / "vendor/lib").mkdir(parents=True)
    origin.commit({})
    checkout = await opened()
    assert await changed(checkout) == {}
    write(checkout.path, {"vendor/lib/a.py": "a"})
    assert await changed(checkout) == {"vendor/lib": "deleted", "vendor/lib/a.py": "added"}
    await opened()
    assert await changed(checkout) == {}
    (checkout.path / "vendor/lib").rmdir()
    assert await changed(checkout) == {"vendor/lib": "deleted"}


async def test_ignore_rules_are_those_of_the_base_as_git_reads_them(opened, origin):
    rules = "\ufeff/top\r\nany\n!keep.log\nsub/only\nout/\n\\#hash\n# note\n**/deep/x\nspace \n/\n"
    origin.commit({"a[1]/.gitignore": rules, "a[1]/sub/.gitignore": "!any\n", "kept.log": "old"})
    names = ["top", "any", "keep.log", "x.log", "only", "out/f", "#hash", "# note", "deep/x"]
    folders = ["", "a1/", "a[1]/", "a[1]/sub/", "a[1]/sub/sub/"]
    files = {f + n: "x" for f in folders for n in (*names, "space")} | {"kept.log": "new"}
    checkout = await opened()
    write(checkout.path, files)
    expected = git(checkout.path, "ls-files", "-z", "-mo", "--exclude-standard").split("\0")[:-1]
    assert 10 < len(expected) < len(files) - 10
    write(checkout.path, {"a[1]/.gitignore": None})
    assert set(await changed(checkout)) == {*expected, "a[1]/.gitignore"}


async def test_any_name_survives(opened):
    checkout = await opened()
    names = ["한글 파일.py", 'q"uo\\te', "new\nline\t", "-rf", ":(glob)*", " ", "\udcff"]
    write(checkout.path, dict.fromkeys(names, "x"))
    assert set(await changed(checkout)) == {*names[:-1], "\\xff"}
    tree = await checkout.snapshot()
    await opened()
    await opened(tree)
    assert all((checkout.path / name).exists() for name in names)


async def test_placeholders_and_git_s_own_names_are_left_out(opened):
    checkout = await opened()
    empty = [".codex", "wallet-api/.agents", "wallet-api/.git", "wallet-api/__init__.py"]
    write(checkout.path, dict.fromkeys(empty, "") | {".aws": "x", ".GIT/config": "x"})
    assert set(await changed(checkout)) == {".aws", "wallet-api/__init__.py"}


async def test_a_folder_turned_link_is_not_read_through(opened, tmp_path):
    write(tmp_path, {"outside/keys.py": "private"})
    checkout = await opened()
    shutil.rmtree(checkout.path / "kms-api")
    write(checkout.path, {"kms-api": Link(tmp_path / "outside")})
    assert await changed(checkout) == {"kms-api": "added", KEYS: "deleted"}


async def test_pipes_do_not_hang_a_snapshot(opened, monkeypatch):
    monkeypatch.setattr(checkout_module, "PATIENCE_SECONDS", 0.3)
    checkout = await opened()
    write(checkout.path, {KEYS: None, "lib/a.py": "a", "lib/.git/objects/x": ""})
    for name in (KEYS, "pipe", "lib/.git/HEAD", ".gitattributes"):
        os.mkfifo(checkout.path / name)
    assert await changed(checkout) == {KEYS: "deleted", "lib/a.py": "added"}


async def test_files_without_permissions_are_still_read(opened):
    checkout = await opened()
    write(checkout.path, {KEYS: "changed", "closed/a.py": "a"})
    for name in (KEYS, "kms-api", "closed"):
        (checkout.path / name).chmod(0)
    assert await changed(checkout) == {KEYS: "modified", "closed/a.py": "added"}


async def test_a_huge_file_is_named_and_the_checkout_recovers(opened):
    checkout = await opened()
    with (checkout.path / "huge.bin").open("wb") as file:
        file.truncate(worktree.MOST_BYTES + 1)
    with pytest.raises(TooLarge, match=r"huge\.bin"):
        await checkout.snapshot()
    assert await changed(await opened()) == {}

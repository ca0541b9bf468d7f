"""Line endings, as the base commit's attributes have them."""

import json
import os

from agent_runtime.workspace.checkouts import Checkouts
from tests.support.repos import git, write
from tests.workspace.test_snapshots import changed

LF, CRLF = b"a\nb\n", b"a\r\nb\r\n"
RULES = {
    ".gitattributes": (
        "[attr]windows text eol=crlf\n* text=auto\n*.bat windows\n*.raw binary\n"
        '"with space" eol=crlf\n# *.txt -text\n!negative text\n'
    ),
    "a[1]/.gitattributes": "/top eol=crlf\n*.bat eol=lf\ndeep/*.txt -text\n",
}
NAMES = ["x.bat", "x.raw", "x.txt", "with space", "top", "deep/x.txt", "deep/top"]
PATHS = [folder + name for folder in ("", "a[1]/", "a1/") for name in NAMES]


def touch(checkout, names):
    for name in names:
        os.utime(checkout.path / name, (1, 1))


async def test_files_are_written_and_read_as_git_does(opened, origin, tmp_path):
    origin.commit(RULES | dict.fromkeys(PATHS, LF))
    git(tmp_path, "clone", origin.path, plain := tmp_path / "plain")
    checkout = await opened()
    written = {name: (checkout.path / name).read_bytes() for name in PATHS}
    assert written == {name: (plain / name).read_bytes() for name in PATHS}
    assert set(written.values()) == {LF, CRLF}
    touch(checkout, PATHS)
    assert await changed(checkout) == {}
    assert git(checkout.path, "status", "-s") == ""

    odd = {"nul.txt": b"a\r\n\0", "lone.txt": b"a\r\nb\r", "control.txt": b"\1\r\n"}
    for folder in (plain, checkout.path):
        write(folder, dict.fromkeys(PATHS, b"new\r\nmixed\n") | odd | {"new.txt": CRLF})
        git(folder, "add", "--all")
    trees = [git(folder, "write-tree") for folder in (plain, checkout.path)]
    assert trees == [await checkout.snapshot()] * 2


async def test_a_file_committed_with_crlf_is_unchanged_and_keeps_it(opened, origin):
    files = dict.fromkeys(["a.txt", "a.bat", "a.auto"], CRLF) | {"mixed.bat": CRLF + LF}
    origin.commit(files)
    rules = "*.txt text\n*.bat eol=crlf\n*.auto text=auto eol=lf\n"
    write(origin.clone, {".gitattributes": rules})
    git(origin.clone, "add", ".gitattributes")
    git(origin.clone, "commit", "-m", "Add attributes")
    git(origin.clone, "push", origin.path, "main")
    checkout = await opened()
    touch(checkout, files)
    assert await changed(checkout) == {}
    assert git(checkout.path, "status", "-s") == ""
    write(checkout.path, {"a.txt": CRLF * 2})
    assert await checkout.repository.read(await checkout.snapshot(), "a.txt") == CRLF * 2


async def test_attributes_count_once_they_have_landed(opened, origin):
    origin.commit({"a.bat": LF})
    checkout = await opened()
    rules = {".gitattributes": "*.bat eol=crlf\n!negative text\n[attr]text eol=crlf\n* b@d\n"}
    write(checkout.path, rules | {"b.bat": CRLF})
    copy = await opened(await checkout.snapshot(), key="reviewer")
    assert [(copy.path / name).read_bytes() for name in ("a.bat", "b.bat")] == [LF, CRLF]
    origin.commit(rules)
    await opened()
    assert (checkout.path / "a.bat").read_bytes() == CRLF


async def test_a_committed_filter_never_runs(opened, origin, tmp_path):
    origin.commit({".gitattributes": "* filter=x ident\n*.bat eol=crlf\n", "id": "$Id$\n"})
    checkout = await opened()
    git(checkout.path, "config", "filter.x.clean", f"touch {tmp_path}/ran")
    assert (checkout.path / "id").read_text() == "$Id$\n"
    write(checkout.path, {"id": "$Id: hidden $\n"})
    assert await changed(checkout) == {"id": "modified"}
    assert not (tmp_path / "ran").exists()


async def test_a_mounted_file_is_converted_in_place(opened, origin):
    origin.commit({".gitattributes": "*.bat eol=crlf\n", "a.bat": LF})
    scope = {"isolation": "readonly", "write_allowlist": ("a.bat",)}
    checkout = await opened(**scope)
    with (checkout.path / "a.bat").open("rb") as mounted:
        write(checkout.path, {"a.bat": "edited"})
        await opened(**scope)
        assert mounted.read() == CRLF


async def test_a_checkout_of_the_last_release_is_read_and_then_brought_up_to_date(
    opened, origin, repository, scope, tmp_path
):
    base = origin.commit({".gitattributes": "*.bat eol=crlf\n", "a.bat": LF})
    checkout = await opened()
    write(checkout.path, {"a.bat": LF, "work.py": "x", "build/kept": "x"})
    state = json.loads((checkout.folder / "state.json").read_text())
    known = ("repository", "key", "ready", "scope", "base", "start", "shown", "submodules")
    write(checkout.folder, {"state.json": json.dumps({key: state[key] for key in known})})

    restarted = Checkouts(tmp_path / "checkouts")
    old = await restarted.reopen(repository, "one")
    assert await changed(old) == {"work.py": "added"}
    await restarted.open(repository, "one", base, await old.snapshot(), scope)
    assert (old.path / "a.bat").read_bytes() == CRLF
    assert (old.path / "build/kept").exists()

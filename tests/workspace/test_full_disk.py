"""The real git, when a folder that it writes to has no space left."""

import os
import shlex
import shutil

import pytest

from agent_runtime.engines.sandbox import bubblewrap
from agent_runtime.workspace.git import CONFIG, IDENTITY, DiskFull, Git, GitError, create


@pytest.fixture
async def git(tmp_path):
    """With the branch `main`, whose one file is `fee`."""
    create(folder := tmp_path / "git", CONFIG, {})
    git = Git(folder).using(**IDENTITY)
    blob = await git.text("hash-object", "-w", "--stdin", stdin=b"3 won")
    tree = await git.text("mktree", stdin=f"100644 blob {blob}\tfee\n".encode())
    await git.run("update-ref", "refs/heads/main", await git.text("commit-tree", "-m", "Fee", tree))
    await git.run("read-tree", "main")
    return git


def filled(git, name):
    """The same git, for which this folder of its directory is a small disk that is full."""
    (full := git.folder / name).mkdir(exist_ok=True)
    mounts = ["--dev-bind", "/", "/", "--size", "4096", "--tmpfs", str(full)]
    fill = 'head -c 4096 /dev/zero > "$0/filler"; exec "$@"'
    command = [str(bubblewrap()), *mounts, "sh", "-c", fill, str(full), shutil.which("git")]
    (program := git.folder.parent / "bin" / "git").parent.mkdir()
    program.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    program.chmod(0o755)
    return git.using(PATH=f"{program.parent}:{os.environ['PATH']}", GIT_WORK_TREE=git.folder)


@pytest.mark.parametrize(
    ("folder", "command", "stdin"),
    [
        ("objects", "hash-object -w --stdin", b"new"),
        ("objects/pack", "fast-import --quiet --done", b"blob\ndata 3\nnew\ndone\n"),
        ("refs/kept", "update-ref refs/kept/one main", b""),
        ("files", "checkout-index --all --prefix=files/", b""),
    ],
)
async def test_a_full_disk_is_a_passing_fault_and_never_an_answer(git, folder, command, stdin):
    with pytest.raises(DiskFull, match=r"^The disk is full\. Free some space") as caught:
        await filled(git, folder).attempt(*command.split(), stdin=stdin)

    assert (caught.value.status, caught.value.code) == (503, "disk")


async def test_a_name_that_only_reads_like_it_is_no_full_disk(git):
    with pytest.raises(GitError) as caught:
        await git.run("show", "main:log: No space left on device")

    assert "No space left on device" in str(caught.value)
    assert (caught.value.status, caught.value.code) == (500, "git")

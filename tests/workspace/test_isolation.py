"""The mounts, tried in the real bubblewrap."""

import subprocess
from pathlib import Path

import codex_cli_bin
import pytest

from agent_runtime.core.view import WORKSPACE
from tests.support.repos import Link, write

BWRAP = next(Path(codex_cli_bin.__file__).parent.rglob("bwrap"))


@pytest.fixture
def shell():
    """Starts a shell on some mounts. It stays, as a warm engine does, and gives (status, text)."""
    started = []

    def start(mounts):
        command = [BWRAP, "--unshare-all", "--uid", "1000", "--cap-drop", "ALL", "--dev", "/dev"]
        for folder in ("/usr", "/bin", "/lib", "/lib64"):
            command += ["--ro-bind-try", folder, folder]
        for mount in mounts:
            command += ["--bind" if mount.writable else "--ro-bind", mount.source, mount.target]
        process = subprocess.Popen(
            [*command, "--chdir", WORKSPACE, "sh"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"PATH": "/usr/bin:/bin"},
            text=True,
        )
        started.append(process)

        def run(script):
            print(f"({script}) </dev/null 2>&1; echo status $?", file=process.stdin, flush=True)
            text = ""
            while not (line := next(process.stdout)).startswith("status "):
                text += line
            return int(line.split()[1]), text.strip()

        return run

    yield start
    for process in started:
        process.communicate()


@pytest.mark.parametrize("isolation", ["checkout", "readonly", "sparse"])
async def test_git_works_inside_and_reaches_nothing_else(origin, opened, shell, isolation):
    other = await opened(key="other")
    write(other.path, {"wallet-api/private.py": "of another conversation"})
    await other.snapshot()
    run = shell((await opened(isolation=isolation)).mounts(True))

    assert run("git status --short") == (0, "")
    assert "+FEE = 2" in run("echo 'FEE = 2' > wallet-api/app.py && git diff")[1]
    assert run("git commit -qam Mine && git log -1 --format=%s") == (0, "Mine")
    assert run("git push")[0] != 0
    _, readable = run("git cat-file --batch-all-objects --batch | tr -cd '[:print:]\\n'")
    assert "FEE = 1" in readable
    assert "of another conversation" not in readable
    assert ("ROTATION_DAYS" in readable) == (isolation != "sparse")
    assert run(f"grep -rq {origin.path} .git")[0] == 1


async def test_a_chat_can_write_nothing(opened, shell):
    run = shell((await opened()).mounts(False))
    assert run("git log --format=%s") == (0, "Start")
    for path in ("a", "wallet-api/a", ".git/a", "../history/a"):
        assert "Read-only" in run(f"touch {path}")[1]


async def test_readonly_mounts_outlive_a_rollback(opened, shell):
    scope = {"isolation": "readonly", "write_allowlist": ("wallet-api/**", "new/**", "README.md")}
    checkout = await opened(**scope)
    run = shell(checkout.mounts(True))
    for path in ("a", "kms-api/keys.py", "contracts/a"):
        assert "Read-only" in run(f"touch {path}")[1]
    work = "rm wallet-api/app.py && echo a > new/a && echo b > README.md"
    assert run(work) == (0, "")
    tree = await checkout.snapshot()
    await opened(**scope)
    await opened(tree, **scope)
    await opened(**scope)
    assert run("git status --short; cat README.md") == (0, "# Payments")
    assert run(work) == (0, "")
    assert await checkout.snapshot() == tree


async def test_a_link_is_never_mounted(origin, opened, tmp_path):
    origin.commit({"out": Link(tmp_path)})
    checkout = await opened(isolation="readonly", write_allowlist=("out/**", "out/new/**", "out"))
    sources = [mount.source for mount in checkout.mounts(True) if mount.writable]
    assert all(source.resolve().is_relative_to(checkout.path) for source in sources)
    assert not (tmp_path / "new").exists()

import asyncio
import os
import socket
import sys

import pytest

from agent_runtime.core.view import WORKSPACE, Mount, View
from agent_runtime.engines import filesystem, sandbox
from agent_runtime.engines.sandbox import Finished, Sandbox, SandboxError
from tests.support.engines import descendants, eventually, sleeper

both_ways = pytest.mark.parametrize("enabled", [True, False])


@pytest.fixture
def view(tmp_path):
    (tmp_path / "ws").mkdir()
    return View((Mount(tmp_path / "ws", WORKSPACE, writable=True),), env={"GREETING": "안녕"})


@both_ways
async def test_a_command_gives_its_exit_code_and_output(enabled, view, monkeypatch):
    monkeypatch.setenv("RUNTIME_ONLY", "leaked")
    box = Sandbox(enabled)
    await box.check()
    command = (
        "git init -q && python3 -c 'import ssl' && pwd; echo $GREETING$RUNTIME_ONLY >&2; exit 3"
    )
    finished = await box.run(view, command, timeout=30)
    assert finished == Finished(3, f"{box.visible(view, WORKSPACE)}\n안녕\n")
    assert (view.mounts[0].source / ".git").is_dir()


async def test_output_keeps_its_head_and_tail(view):
    finished = await Sandbox(True).run(view, "seq 1000000", timeout=30)
    assert finished.output.startswith("1\n2\n")
    assert finished.output.endswith("999999\n1000000\n")
    assert "bytes left out" in finished.output
    assert len(finished.output) < 70_000


async def test_nothing_of_the_host_shows_but_system_folders(view, tmp_path):
    (beside := tmp_path / "beside").touch()
    paths = (beside, __file__, "/etc/shadow", "/etc/ssl/private", "/etc/sudoers", "/var", "/run")
    command = f"ls -d {' '.join(map(str, paths))} 2>/dev/null; touch /usr/x /x 2>/dev/null"
    assert await Sandbox(True).run(view, command, timeout=30) == Finished(1, "")


async def test_hidden_paths_and_the_home_do_not_show_in_a_system_folder(tmp_path, monkeypatch):
    opt = tmp_path / "opt"
    for name in ("tool", ".env", "data/tokens", "home/.netrc"):
        (opt / name).parent.mkdir(parents=True, exist_ok=True)
        (opt / name).write_text(f"{name}\n")
    monkeypatch.setattr(filesystem, "_SYSTEM", (*filesystem._SYSTEM, str(opt)))
    monkeypatch.setenv("HOME", str(opt / "home"))
    box = Sandbox(True, hidden=[opt / ".env", opt / "data", opt / "data/tokens", opt / "missing"])
    view = View((Mount(opt, "/srv/extra"),), cwd="/")
    assert (await box.run(view, f"grep -rhs . {opt} /srv/extra", timeout=30)).output == "tool\n" * 2


@pytest.mark.parametrize("network", [False, True])
async def test_the_network_is_there_only_if_granted(network):
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = f"exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        finished = await Sandbox(True).run(View((), "/", network=network), command, timeout=30)
    assert (finished.exit_code == 0) == network


@both_ways
async def test_no_process_is_left_after_an_end_a_timeout_or_a_kill(enabled, view):
    box, (sleep, running) = Sandbox(enabled), sleeper()
    assert (await box.run(view, f"setsid {sleep} & sleep 0.1", timeout=30)).exit_code == 0
    assert running() == []
    assert (await box.run(view, f"setsid {sleep} & {sleep}", timeout=0.3)).exit_code is None
    assert running() == []
    async with await box.spawn(view, ["bash", "-c", f"(setsid {sleep} &); {sleep}"]) as process:
        await eventually(lambda: len(running()) == 2)
        assert process.alive
    assert running() == []


@both_ways
async def test_a_cancel_at_any_moment_of_the_start_leaves_nothing(enabled, view):
    box, (sleep, running), before = Sandbox(enabled), sleeper(), descendants()
    for step in range(20):
        run = asyncio.create_task(box.run(view, sleep, timeout=30))
        for _ in range(step):
            await asyncio.sleep(0.002 * (step > 10))
        run.cancel()
        await asyncio.wait([run])
        assert (running(), descendants()) == ([], before)


@both_ways
async def test_no_process_outlives_a_killed_runtime(enabled, tmp_path):
    sleep, running = sleeper()
    program = (
        "import asyncio; from agent_runtime.engines.sandbox import Sandbox, View; "
        f"command = 'setsid {sleep} & {sleep}'; "
        f"asyncio.run(Sandbox({enabled}).run(View((), '/'), command, timeout=600))"
    )
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    runtime = await asyncio.create_subprocess_exec(sys.executable, "-c", program, env=env)
    await eventually(lambda: len(running()) == 2)
    runtime.kill()
    await runtime.wait()
    await eventually(lambda: not running())


def test_paths_are_mapped_only_without_a_sandbox(view):
    real = f"{view.mounts[0].source}/a"
    assert Sandbox(True).visible(view, "/srv/ws/a") == "/srv/ws/a"
    assert Sandbox(False).visible(view, "/srv/ws/a") == real
    assert Sandbox(False).target(view, real) == "/srv/ws/a"
    assert Sandbox(False).target(view, "/etc/hosts") == "/etc/hosts"


async def test_where_no_sandbox_can_start_the_error_says_why_and_what_to_do(tmp_path, monkeypatch):
    (refusing := tmp_path / "bwrap").write_text("#!/bin/sh\necho no uid map >&2; exit 1")
    refusing.chmod(0o700)
    monkeypatch.setattr(sandbox, "bubblewrap", lambda: refusing)
    with pytest.raises(SandboxError, match=r'no uid map.*user namespaces.*sandbox = "off"'):
        await Sandbox(True).check()


async def test_a_successor_ends_the_sandboxes_of_its_own_data_directory_alone(tmp_path):
    earlier, neighbour = Sandbox(True), Sandbox(True)
    earlier.take_over(tmp_path / "ours")
    neighbour.take_over(tmp_path / "theirs")
    async with (
        await earlier.spawn(View((), "/"), ["sleep", "600"]) as left,
        await neighbour.spawn(View((), "/"), ["sleep", "600"]) as other,
    ):
        Sandbox(True).take_over(tmp_path / "ours")

        assert await asyncio.wait_for(left.wait(), 60) != 0
        assert other.alive

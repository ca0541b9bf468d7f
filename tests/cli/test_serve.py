import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from agent_runtime.cli.supervisor import __file__ as SCRIPT
from agent_runtime.demo.model import Say
from tests.support.commands import simdeong
from tests.support.discord_loopback import LoopbackDiscord
from tests.support.runtime import CHANNEL
from tests.support.scripts import plays
from tests.support.waiting import eventually


@pytest.fixture
def discord():
    with LoopbackDiscord() as server:
        server.add_channel("payments", CHANNEL)
        yield server


@pytest.fixture
def idle(install, discord):
    stand_in = {"SIMDEONG_DISCORD_API": discord.api, "SIMDEONG_DISCORD_GATEWAY": discord.gateway}
    site = install(started=False, env=stand_in)
    (site.folder / ".env").write_text(f"DISCORD_TOKEN={discord.token}\nGITHUB_TOKEN=for-git\n")
    return site


@contextmanager
def up(site):
    command = [sys.executable, "-m", "agent_runtime", "up"]
    with site.log.open("ab") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        process = psutil.Popen(command, cwd=site.folder, env=site.env, **streams)
    with process:
        try:
            yield process
        finally:
            if process.poll() is None:
                process.terminate()


def children(supervisor):
    return {child.cmdline()[-1]: child for child in supervisor.children()}


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
def test_up_pairs_both_restarts_the_dead_and_stops_cleanly(idle, discord):
    with up(idle) as supervisor:
        eventually(lambda: discord.identifies == 1)
        first = children(supervisor)
        given = first["bot"].environ()
        assert given["DISCORD_TOKEN"] == discord.token
        assert not {"MODEL_KEY", "GITHUB_TOKEN"} & set(given)
        assert not any("pydantic" in each.path for each in first["bot"].memory_maps())

        twice = idle.cli("up")
        assert (twice.returncode, "already running" in twice.stderr) == (2, True)

        for child in first.values():
            child.kill()
        eventually(lambda: discord.identifies == 2)
        second = children(supervisor)
        assert idle.member.items("/v1/projects")

        idle.configure({"projects": {"payments": {"quorum": 2}}})
        supervisor.send_signal(signal.SIGHUP)
        eventually(lambda: idle.member.items("/v1/projects")[0]["quorum"] == 2)
        assert children(supervisor) == second

        supervisor.send_signal(signal.SIGTERM)
        assert supervisor.wait(60) == 0
        assert all(map(ended, second.values()))
    assert "Traceback" not in idle.log.read_text()


@pytest.mark.slow
def test_without_discord_up_serves_tokens_and_the_terminal(install):
    site = install(started=False)
    engine = site.config["engines"]["codex"]
    flags = ["--model", engine["model"], "--base-url", engine["base_url"]]
    flags += ["--api-key-env", "MODEL_KEY", "--repo", site.origin.path, "--force"]
    assert simdeong(site.folder, site.env, "init", "--no-discord", *flags)[0] == 0
    written = site.config_path.read_text()
    site.config_path.write_text(written.replace("127.0.0.1:8770", site.config["listen"]))
    token = site.cli("token", "create", "me", "--role", "member").stdout.strip()

    def answers():
        with socket.socket() as probe:
            host, port = site.config["listen"].split(":")
            return probe.connect_ex((host, int(port))) == 0

    with up(site) as process:
        eventually(answers)
        done = site.cli("chat", "--token", token, f"/ask {plays(site, 'hello', Say('Here.'))}")
        assert (done.returncode, "Here." in done.stdout) == (0, True), done.stderr
        twice = site.cli("up")
        assert (twice.returncode, "already running" in twice.stderr) == (2, True)
        process.terminate()
        assert process.wait(60) == 0
    assert "without Discord" in site.log.read_text()


@pytest.mark.slow
def test_a_killed_supervisor_leaves_no_child(idle, discord):
    with up(idle) as supervisor:
        eventually(lambda: discord.identifies)
        both = children(supervisor).values()
        supervisor.kill()
        eventually(lambda: all(map(ended, both)))


@pytest.mark.slow
def test_a_refused_token_stops_everything(idle):
    (idle.folder / ".env").write_text("DISCORD_TOKEN=stale\n")
    with up(idle) as supervisor:
        assert supervisor.wait(120) == 78
    assert "Discord refused DISCORD_TOKEN" in idle.log.read_text()
    assert "Restarting" not in idle.log.read_text()


def test_all_that_is_missing_is_named_at_once(install):
    site = install(started=False, env={"MODEL_KEY": "", "DISCORD_BOT_TOKEN": "misnamed"})
    done = site.cli("up", stdin=subprocess.DEVNULL)
    assert done.returncode == 2
    for said in ("DISCORD_TOKEN is not set", "DISCORD_BOT_TOKEN is set", "MODEL_KEY is not set"):
        assert said in done.stderr

    site.config_path.unlink()
    done = site.cli("up", stdin=subprocess.DEVNULL)
    assert done.returncode == 2
    assert "simdeong init" in done.stderr
    assert "DISCORD_TOKEN" in done.stderr


def test_the_pause_between_restarts_doubles():
    command = [sys.executable, "-I", "-S", SCRIPT, "false"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        lines = (line for line in process.stderr if "runtime" in line)
        pauses = [next(lines).split()[-2] for _ in range(2)]
        process.terminate()
    assert pauses == ["1", "2"]
    assert process.returncode == 0


def test_a_closed_terminal_stops_the_supervisor():
    ours, theirs = os.openpty()
    child = ["sh", "-c", "echo started; exec sleep 600"]
    command = ["setsid", "--ctty", sys.executable, "-I", "-S", SCRIPT, "--no-bot", *child]
    with subprocess.Popen(command, stdin=theirs, stdout=subprocess.PIPE) as process:
        os.close(theirs)
        process.stdout.readline()
        os.close(ours)
        assert process.wait(60) == 0


def test_the_runtime_does_without_the_terminals_libraries(tmp_path):
    (tmp_path / "simdeong.toml").write_text("not a config")
    command = [sys.executable, "-X", "importtime", "-m", "agent_runtime", "runtime"]
    ended = subprocess.run(command, cwd=tmp_path, env={}, capture_output=True, text=True)
    loaded = {line.split("|")[-1].strip() for line in ended.stderr.splitlines()}

    assert ended.returncode == 2
    assert "agent_runtime.features.catalog" in loaded
    assert not {"rich.text", "pygments.styles"} & loaded

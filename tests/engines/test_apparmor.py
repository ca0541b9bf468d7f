import asyncio
import shlex
import subprocess
from pathlib import Path

import bracex
import pytest

from agent_runtime.cli.checks import machine
from agent_runtime.core.config import Config
from agent_runtime.demo.model import Say
from agent_runtime.engines import apparmor, sandbox
from agent_runtime.engines.sandbox import Sandbox, SandboxError, bubblewrap
from tests.support.engines import ENGINES, descendants, rigged


@pytest.fixture
def ubuntu(tmp_path, monkeypatch):
    """Stands in for /etc, and for the kernel's switch."""
    for name in ("apparmor.d", "sysctl.d"):
        (tmp_path / name).mkdir()
    monkeypatch.setattr(apparmor, "FILE", tmp_path / "apparmor.d/simdeong")
    monkeypatch.setattr(apparmor, "SWITCH", tmp_path / apparmor.SWITCH.name)
    return tmp_path


def attached(profile):
    return [path for part in profile.split('"')[1::2] for path in bracex.expand(part)]


async def test_the_profile_names_bubblewrap_at_each_path_that_it_is_started_from(tmp_path):
    outer, *nested = attached(apparmor.profile(bubblewrap()))
    async with rigged(tmp_path, *ENGINES["codex"]) as rig:
        await rig.play(await rig.open(), Say("Ready."))
        (first,) = [each for each in descendants() if each.name() == "bwrap"]
        (inside,) = first.children()

        assert first.exe() == outer
        same = [Path(f"/proc/{inside.pid}/root{path}").samefile(outer) for path in nested]
        assert same == [True, True]


def test_a_path_is_resolved_and_is_never_read_as_a_pattern(tmp_path):
    (tmp_path / "link").symlink_to('my "env" [*]')
    profile = apparmor.profile(tmp_path / "link/bwrap")
    assert rf'"{tmp_path}/my \x22env\x22 \x5b\x2a\x5d/bwrap" flags=(unconfined)' in profile


async def test_the_error_says_how_to_install_the_profile(ubuntu, monkeypatch):
    apparmor.SWITCH.write_text("1\n")
    monkeypatch.setattr(sandbox, "bubblewrap", lambda: Path("/bin/false"))
    with pytest.raises(SandboxError, match=r"apparmor \| sudo tee .* apparmor_parser -r") as error:
        await Sandbox(True).check()

    printing = shlex.split(str(error.value).split("`")[1].partition("|")[0])
    printed = await asyncio.to_thread(subprocess.check_output, printing, text=True)
    assert printed == apparmor.profile(bubblewrap())


def test_doctor_warns_of_a_remedy_that_a_reboot_undoes(ubuntu):
    def warned():
        found = machine.housekeeping(Config(data_dir=ubuntu), ubuntu / "simdeong.toml")
        return any("after a reboot" in each.message for each in found)

    assert not warned()
    apparmor.SWITCH.write_text("0\n")
    assert warned()
    apparmor.FILE.write_text(apparmor.profile(Path("/an/older/bwrap")))
    assert warned()
    apparmor.FILE.write_text(apparmor.profile(bubblewrap()))
    assert not warned()
    apparmor.FILE.unlink()
    (ubuntu / "sysctl.d/60-userns.conf").write_text(f"kernel.{apparmor.SWITCH.name} = 0\n")
    assert not warned()

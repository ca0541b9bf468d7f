import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from agent_runtime.core.config import Limits

UNITS = Path(__file__).parents[1] / "deploy" / "systemd"
BREAK_THE_SANDBOX = {
    *("RestrictNamespaces", "SystemCallFilter", "ProtectProc", "ProcSubset", "PrivateUsers"),
    *("ProtectKernelTunables", "ProtectKernelLogs", "ProtectHostname", "MemoryDenyWriteExecute"),
    "ProtectControlGroups",
}


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_systemd_accepts_the_units(tmp_path):
    for unit in UNITS.iterdir():
        (tmp_path / unit.name).write_text(unit.read_text().replace("/opt/simdeong", sys.prefix))
    command = ["systemd-analyze", "verify", *tmp_path.iterdir()]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    # It only warns of a misspelt key.
    assert (done.returncode, "simdeong" in done.stderr) == (0, False), done.stderr


def settings(name):
    return dict(re.findall(r"(?m)^(\w+)=(.*)", (UNITS / f"simdeong-{name}.service").read_text()))


@pytest.mark.parametrize("name", ["runtime", "machine"])
def test_the_hardening_leaves_the_sandbox_possible(name):
    keys = settings(name).keys()
    assert {"ExecStart", "Delegate"} <= keys
    assert not BREAK_THE_SANDBOX & keys


def test_a_machine_is_as_hardened_as_the_runtime_and_has_time_to_drain():
    runtime, machine, limits = settings("runtime"), settings("machine"), Limits()
    assert {key for key, value in runtime.items() if machine.get(key) != value} == {
        *("Description", "After", "User", "StateDirectory", "WorkingDirectory"),
        *("ExecStart", "ExecReload", "TimeoutStopSec"),
    }
    assert int(machine["TimeoutStopSec"]) > limits.run_seconds + limits.question_seconds

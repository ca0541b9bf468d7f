import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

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


def test_the_hardening_leaves_the_sandbox_possible():
    keys = re.findall(r"(?m)^(\w+)=", (UNITS / "simdeong-runtime.service").read_text())
    assert {"ExecStart", "Delegate"} <= set(keys)
    assert not BREAK_THE_SANDBOX & set(keys)

"""What the Makefile installs, and what it must not."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from agent_runtime.core.errors import MissingExtra

ROOT = Path(__file__).parents[1]


def dry_run(command, folder):
    """In a checkout that has no environment yet."""
    make = ["make", "--dry-run", f"VENV={folder}/venv", *command.split()]
    env = {"PATH": os.environ["PATH"]}  # Without MAKEFLAGS, which holds `make test`'s variables.
    return subprocess.check_output(make, cwd=ROOT, env=env, text=True)


def extras_installed_by(command, folder):
    said = dry_run(command, folder)
    return set(",".join(re.findall(r"'\.\[(.*)\]'", said)).split(",")) - {""}


@pytest.mark.parametrize(
    ("command", "extras"),
    [
        ("run", set()),
        ("demo", set()),
        ("demo ARGS=--browser", {"preview"}),
        ("extras", {"browser", "claude", "mcp", "notion", "temporal"}),
    ],
)
def test_only_the_browser_demo_installs_its_simulator(command, extras, tmp_path):
    assert extras_installed_by(command, tmp_path) == extras


def test_the_advice_for_a_missing_extra_installs_that_one_alone(tmp_path):
    advised = re.search("`make (.*?)`", str(MissingExtra("Claude Code", "claude")))[1]

    assert extras_installed_by(advised, tmp_path) == {"claude"}


@pytest.mark.parametrize("command", ["demo", "run", "test", "lint", "vsix"])
def test_only_the_extension_needs_node(command, tmp_path):
    assert ("npm" in dry_run(command, tmp_path)) == (command == "vsix")


@pytest.mark.parametrize("lock", ["requirements.lock", "editors/vscode/package-lock.json"])
def test_a_lock_names_no_address(lock):
    assert "://" not in (ROOT / lock).read_text()


def test_no_extra_needs_av():
    """The version that simcord's own extra asks for has no build for Python 3.15."""
    assert not re.search(r"(?m)^av==", (ROOT / "requirements.lock").read_text())

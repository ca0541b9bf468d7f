"""The kernel treats root apart, so isolation is tried as another user too."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from agent_runtime.engines.sandbox import bubblewrap

ROOT = Path(__file__).parents[2]
NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--inh-caps=-all")


def reachable(*folders):
    """A private set of mounts in which the folders, and nothing beside them, are open to all."""
    parents = sorted({parent for folder in folders for parent in folder.parents})
    arguments = [bubblewrap(), "--dev-bind", "/", "/", "--cap-add", "ALL", "--die-with-parent"]
    arguments += ["--perms", "1777", "--tmpfs", "/tmp"]
    for parent in parents:
        arguments += ["--dir" if parent.stat().st_mode & stat.S_IXOTH else "--tmpfs", parent]
    return [*arguments, *(word for folder in folders for word in ("--ro-bind", folder, folder))]


@pytest.mark.slow
def test_isolation_holds_for_an_ordinary_user():
    entering = []
    if os.getuid() == 0:
        entering = [*reachable(ROOT, Path(sys.prefix), Path(sys.base_prefix)), *NOBODY]
    tests = [f"tests/{name}.py" for name in ("engines/test_isolation", "engines/test_container")]
    wanted = "(no_key and False) or writable_mounts or same_variables or large_folder"
    wanted += " or burst_of_forks or users_other_processes or (goes_on and codex)"
    tests += ["tests/engines/test_limits.py", "tests/environments/test_placement.py", "-k", wanted]
    plugins = ["-p", "pytest_asyncio.plugin", "-p", "pytest_timeout", "-p", "no:cacheprovider"]
    plugins += ["-o", "asyncio_default_fixture_loop_scope=function"]
    finished = subprocess.run(
        [*entering, sys.executable, "-m", "pytest", "-q", *plugins, *tests],
        cwd=ROOT,
        env={"PATH": os.defpath, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert "11 passed" in finished.stdout, finished.stdout + finished.stderr

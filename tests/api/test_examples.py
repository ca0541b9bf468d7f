"""What docs/api.md tells people to run."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from agent_runtime.demo.model import Say, Write
from tests.support.runtime import installed
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "api.md").read_text()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with installed(tmp_path_factory.mktemp("site")) as running:
        yield running


def test_the_curl_walk_through_lands_a_change(site):
    site.model.on("Round fees half up", Write("app.py", "FEE = 2\n"), Say("Rounded."))
    script = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL))
    path = f"{Path(sys.executable).parent}:{site.env['PATH']}"
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=site.folder,
        env=site.env | {"SIMDEONG_URL": site.url, "PATH": path},
        capture_output=True,
        text=True,
    )
    lines = done.stdout.splitlines()

    assert done.returncode == 0, done.stdout + done.stderr
    promised = re.findall(r"# (\w+)$", script, re.MULTILINE)
    assert [line for line in lines if line.isidentifier()] == promised
    assert {"+FEE = 2", "event: run.finished"} < set(lines)
    branch, commit = re.search(r'"branch": "(.+)",\s+"commit": "(.+)"', done.stdout).groups()
    assert site.origin.head(branch) == commit


@pytest.mark.parametrize(
    ("version", "decision", "status"), [("1.4", "approve", 0), ("2", "deny", 1)]
)
def test_the_release_bot_ships_only_after_a_yes_and_survives_a_crash(
    site, version, decision, status
):
    site.model.on(f"notes for {version}.", Write("notes.md", "# 수수료 수정\n"), Say("Written."))
    command = [sys.executable, ROOT / "examples" / "release_bot.py", "payments", version]
    env = {"SIMDEONG_URL": site.url, "SIMDEONG_TOKEN": site.member.token}

    def asked():
        found = site.lead.items("/v1/approvals", kind="external")
        return [each for each in found if each["details"]["title"] == f"Ship {version}?"]

    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as crashing:
        try:
            (approval,) = eventually(asked)
        finally:
            crashing.kill()
    site.lead.decide(approval, decision).raise_for_status()
    again = subprocess.run(command, env=env, capture_output=True, text=True, timeout=100)

    assert approval["details"]["details"] == "# 수수료 수정\n"
    assert (again.returncode, again.stdout.strip()) == (status, "# 수수료 수정"), again.stderr
    assert len(asked()) == 1

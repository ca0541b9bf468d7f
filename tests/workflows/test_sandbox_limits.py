"""A run that hits a limit of its sandbox says which, through the API."""

import json

import pytest

from agent_runtime.demo.model import Run, Say, Write
from tests.support.commands import simdeong
from tests.support.runtime import installed
from tests.support.scripts import plays
from tests.workflows.evaluation.test_preview import needs_browser

LIMITS = {"sandbox_memory_mb": 200, "sandbox_processes": 100, "sandbox_scratch_mb": 8}
HOG = "python3 -c 'import time; held = b\"x\" * (250 << 20); time.sleep(20)'"
FILL = "head -c 9M /dev/zero >/tmp/big"


def worker(**settings):
    return {"cwd": "wallet-api", "writeAllowlist": ["wallet-api/**"], **settings}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    workers = {
        "checked": worker(checks=[f"[ ! -e new.py ] || {HOG}"]),
        "installed": worker(setup="for n in $(seq 120); do sleep 20 & done; wait"),
        "plain": worker(),
        "previewed": worker(preview={"command": HOG, "port": 8000}),
    }
    settings = {"config": {"limits": LIMITS}, "project": {"workers": workers}}
    with installed(tmp_path_factory.mktemp("site"), **settings) as running:
        yield running


def change(site, worker):
    site.model.on("failed its evaluation", Say("I cannot mend it."))
    prompt = plays(site, f"edit as {worker}", Write("new.py", "1\n"), Say("Done."))
    return site.member.run(prompt, worker=worker)


def test_a_check(site):
    (check,) = change(site, "checked")["result"]["checks"]

    assert check["status"] == "newly_failing"
    assert check["cause"].startswith("The sandbox's limit: it needed more than 200 MB of memory")
    assert "`limits.sandbox_memory_mb`" in site.model.asked("failed its evaluation")[-1].prompt


def test_a_setup(site):
    said = json.dumps(change(site, "installed"))
    assert "`limits.sandbox_processes`" in said
    assert "setup_network" not in said


def test_an_agents_command(site):
    run = site.member.run(plays(site, "fill it", Run(FILL), Say("Full.")), worker="plain")

    assert "`limits.sandbox_scratch_mb`" in site.model.requests[-1].tool_outputs[-1]
    assert "/tmp is full, at 8 MB" in site.member.get(f"/v1/runs/{run['id']}/transcript").text


@needs_browser
def test_a_preview(site):
    (flow,) = site.member.pending(change(site, "previewed"))["details"]["checks"]
    assert "`limits.sandbox_memory_mb`" in flow["cause"]


def test_doctor_names_the_limits_and_the_running_runtimes_mechanism(site):
    _, said = simdeong(site.folder, site.env, "doctor", "--json")
    (message,) = [
        each["message"] for each in json.loads(said)["checks"] if each["check"] == "limits"
    ]

    assert "200 MB of memory, 100 processes, and 8 MB" in message
    assert "The running runtime" in message

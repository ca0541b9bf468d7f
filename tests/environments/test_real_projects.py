"""From `init` to an approved commit, with real package managers, registries and Postgres."""

import os
import re
import shutil
import tomllib
from pathlib import Path

import pytest
from uv import find_uv_bin

from agent_runtime.demo.model import Call, Run, Say, Write
from tests.support.registries import NETWORK, locked, npm_locked, package
from tests.support.repos import git
from tests.support.runtime import merged
from tests.support.waiting import eventually

pytestmark = [
    pytest.mark.real_engines,
    pytest.mark.skipif(
        not os.environ.get("SIMDEONG_TEST_REGISTRIES"),
        reason="downloads from PyPI and npm: set SIMDEONG_TEST_REGISTRIES=1",
    ),
]
POSTGRES = next(Path("/usr/lib/postgresql").glob("*/bin"), None)

LEDGER = {
    "pyproject.toml": """\
[project]
name = "ledger"
version = "1.0"
description = ""
requires-python = ">=3.11"
dependencies = ["pg8000"]

[dependency-groups]
dev = ["pytest"]

[build-system]
requires = ["flit_core"]
build-backend = "flit_core.buildapi"
""",
    "src/ledger.py": "",
    "test_ledger.py": """\
from pg8000.native import Connection

def test_the_database_answers():
    database = Connection("postgres", host="localhost", database="ledger")
    database.run("create temporary table entries (amount int)")
    assert database.run("select count(*) from entries") == [[0]]
""",
}
SHOP = {
    "package.json": package("shop", private=True, workspaces=["packages/*"]),
    ".changeset/README.md": "Each change adds a file here.\n",
    "packages/cart/package.json": package(
        "cart", scripts={"test": "node --test"}, dependencies={"lodash": "^4"}
    ),
    "packages/cart/cart.test.js": (
        'import test from "node:test";\nimport _ from "lodash";\ntest("sums", () => _.sum([1]));\n'
    ),
    "packages/till/package.json": package("till", scripts={"test": "node --test"}),
}


def from_init(install, files, path, **by_hand):
    """A runtime whose workers are the ones that `init` writes."""
    env = {**NETWORK, "PATH": ":".join((*map(str, path), os.environ["PATH"]))}
    site = install(files=files, env=env, started=False)
    flags = ("--no-discord", "--yes", "--force", "--repo=origin.git", "--project=payments")
    done = site.cli("init", *flags, f"--base-url={site.model.url}")
    assert done.returncode == 0, done.stderr
    workers = tomllib.loads(site.config_path.read_text())["projects"]["payments"]["workers"]
    site.config["projects"]["payments"]["workers"] = merged(workers, by_hand)
    site.configure({})
    return site.start()


def adding(command):
    """Tries the command, and asks for the hosts that it is refused, until it works."""

    def ask(request):
        refused = re.findall(r"refused the connection to (\S+)\.", request.tool_outputs[-1])
        wish = {"hosts": sorted(set(refused)), "reason": "A new dependency."}
        return Call("request_host", wish) if refused else Run("true")

    return Run(command), ask, Run(command), ask, Run(command)


def approve_all(site, run):
    """The kinds of approval that the run asked for, and its land card's details."""
    kinds = []
    while "land" not in kinds:
        approval = site.lead.pending(run)
        site.lead.decide(approval).raise_for_status()
        kinds.append(approval["kind"])
    return kinds, approval["details"]


def committed(site, run):
    commit = eventually(lambda: site.lead.wait(run)["result"])["commit"]
    return git(site.origin.path, "show", "--format=", "--name-only", commit).split()


@pytest.mark.skipif(not POSTGRES, reason="needs PostgreSQL")
def test_uv_and_postgres_with_a_new_dependency(install, tmp_path):
    (tools := tmp_path / ".local/bin").mkdir(parents=True)
    uv = shutil.copy(find_uv_bin(), tools)
    files = locked(tmp_path / "draft", LEDGER, "uv.lock", uv, "lock")
    database = "initdb -U postgres -A trust /tmp/db && pg_ctl -D /tmp/db -o '-k /tmp' start"
    services = [f"{database} && createdb -h localhost -U postgres ledger"]
    site = from_init(install, files, [tools, POSTGRES], payments={"services": services})
    test = Write("test_words.py", "import inflection\ndef test_it(): inflection.pluralize('cent')")
    steps = (
        Run("touch pyproject.toml; uv run pytest -q"),
        *adding("UV_HTTP_RETRIES=0 uv add inflection"),
        test,
        Run("uv run pytest -q"),
    )
    site.model.on("add inflection", *steps, Say("Added."))

    run = site.member.start("add inflection", worker="payments")
    kinds, card = approve_all(site, run)
    assert kinds[0] == "host"
    before, *_, after = site.model.asked("add inflection")[-1].tool_outputs
    assert "1 passed" in before
    assert "2 passed" in after
    assert [(each["status"], each["tests"]["passed"]) for each in card["checks"]] == [("passed", 2)]
    assert committed(site, run) == ["pyproject.toml", "test_words.py", "uv.lock"]


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_an_npm_workspace_with_a_new_dependency(install, tmp_path):
    site = from_init(install, npm_locked(tmp_path, SHOP), [], cart={"engine": "claude"})
    steps = (
        *adding("npm install --fetch-retries=0 ms"),
        Write("/srv/ws/packages/cart/time.test.js", 'import "ms";\n'),
        Write("/srv/ws/.changeset/ms.md", "Parse durations.\n"),
    )
    site.model.on("add ms", *steps, Run("npm test"), Say("Added."))

    run = site.member.start("add ms", worker="cart")
    kinds, card = approve_all(site, run)
    assert kinds == ["host", "land"]
    assert [(each["status"], each["tests"]["passed"]) for each in card["checks"]] == [("passed", 2)]
    own = ["packages/cart/package.json", "packages/cart/time.test.js"]
    assert committed(site, run) == [".changeset/ms.md", "package-lock.json", *own]
    assert site.log.read_text().count("environment ready") == 1

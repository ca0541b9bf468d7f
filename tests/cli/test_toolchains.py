"""What `init` writes for each kind of repository. Nothing here needs a registry."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from agent_runtime.cli.setup.toolchains.plan import plan
from agent_runtime.cli.setup.toolchains.source import Source
from agent_runtime.core.config import load_config
from agent_runtime.policy.scopes import scope_for
from tests.support.commands import simdeong
from tests.support.repos import Link, git, make_origin

PROJECT = '[project]\nname = "fees"\n'
TESTS = {"tests/test_fees.py": ""}
PYTEST = "python -m pytest --junitxml=simdeong-junit.xml"
VENV = "python3 -m venv .venv"
PIP = ".venv/bin/python -m pip install"
VITEST = "--reporter=default --reporter=junit --outputFile.junit=simdeong-junit.xml"


def package(test=None, **fields):
    scripts = fields.pop("scripts", {}) | ({"test": test} if test else {})
    return json.dumps({"scripts": scripts, **fields})


def pom(*modules):
    listed = "".join(f"<module>{each}</module>" for each in modules)
    return f'<project xmlns="urn:pom"><modules>{listed}</modules></project>'


@pytest.fixture
def planned(tmp_path):
    """Plans a worker on a machine that has every program but the `missing` ones."""

    def run(files, folder=".", missing=()):
        for name in ("uv", "poetry", "python3", "npm", "pnpm", "yarn", "cargo", "go", "mvn"):
            if name not in missing:
                (tmp_path / name).touch(0o755)
        source = Source(files, lambda path: files[path].encode(), str(tmp_path))
        worker = plan(source, folder)
        assert source.problems == {}
        return worker

    return run


def initialised(folder, files, *flags, url=False):
    origin = make_origin(folder, files)
    git(origin.path, "config", "uploadpack.allowFilter", "true")
    repo = origin.path.as_uri() if url else origin.path
    status, said = simdeong(folder, {}, "init", "--no-discord", "--repo", repo, *flags)
    assert status == 0, said
    return load_config(folder / "simdeong.toml").projects["origin"], said


@pytest.mark.parametrize(
    ("files", "setup", "check"),
    [
        (
            {"pyproject.toml": '[dependency-groups]\ndev = ["pytest>=8"]', "uv.lock": ""},
            "uv sync --locked",
            f"uv run --no-sync {PYTEST}",
        ),
        (
            {"pyproject.toml": '[tool.uv]\n[project.optional-dependencies]\n"c i" = ["pytest"]'},
            "uv sync --extra='c i'",
            f"uv run --no-sync {PYTEST}",
        ),
        (
            {"pyproject.toml": PROJECT, "uv.lock": ""},
            "uv sync --locked && uv pip install pytest",
            f"uv run --no-sync {PYTEST}",
        ),
        (
            {"pyproject.toml": "[tool.poetry.group.qa]\noptional=true\ndependencies.pytest='*'"},
            "poetry install --no-interaction --with=qa --no-root",
            f"poetry run {PYTEST}",
        ),
        (
            {"pyproject.toml": PROJECT + '[project.optional-dependencies]\ntest = ["pytest"]'},
            f"{VENV} && {PIP} -e '.[test]'",
            f".venv/bin/{PYTEST}",
        ),
        (
            {"pyproject.toml": PROJECT + '[dependency-groups]\nx = []\ntesting = ["pytest"]'},
            f"{VENV} && {PIP} 'pip>=25.1' && {PIP} -e . --group=testing",
            f".venv/bin/{PYTEST}",
        ),
        (
            {"setup.py": "setup(extras_require={'dev': ['a[b]', 'pytest-cov']})"},
            f"{VENV} && {PIP} -e '.[dev]'",
            f".venv/bin/{PYTEST}",
        ),
        (
            {"setup.py": "", "setup.cfg": "[options.extras_require]\ntests =\n  pytest"},
            f"{VENV} && {PIP} -e '.[tests]'",
            f".venv/bin/{PYTEST}",
        ),
        (
            {"requirements.txt": "", "requirements-dev.txt": "pytest", "requirements-doc.txt": ""},
            f"{VENV} && {PIP} -r requirements.txt -r requirements-dev.txt",
            f".venv/bin/{PYTEST}",
        ),
        (
            {"requirements.txt": "django", "manage.py": ""},
            f"{VENV} && {PIP} -r requirements.txt",
            ".venv/bin/python manage.py test",
        ),
        (
            {"package.json": package("vitest"), "package-lock.json": ""},
            "npm ci",
            f"npm run test -- {VITEST}",
        ),
        ({"package.json": package("vitest run && tsc")}, "npm install", "npm run test"),
        (
            {"package.json": package("jest"), "yarn.lock": ""},
            "yarn install --frozen-lockfile",
            "yarn run test",
        ),
        (
            {"package.json": package("jest", packageManager="yarn@4.9.1+sha1.0"), "yarn.lock": ""},
            "npm install --global --prefix ~/tools @yarnpkg/cli-dist@4.9.1"
            " && yarn install --immutable",
            "yarn run test",
        ),
        (
            {"package.json": package("jest"), "yarn.lock": "", ".yarnrc.yml": "yarnPath: y.cjs"},
            "yarn install --immutable",
            "yarn run test",
        ),
        ({"Cargo.toml": ""}, "cargo fetch", "cargo test --offline --no-fail-fast"),
        ({"go.mod": ""}, "go mod download -modcacherw", "GOPROXY=off go test ./..."),
        ({"go.mod": "", "vendor/modules.txt": ""}, "", "GOPROXY=off go test ./..."),
    ],
)
def test_a_package_gets_its_toolchains_commands(planned, files, setup, check):
    worker = planned(files | TESTS)
    assert (worker.setup, worker.checks, worker.allowlist) == (setup, [check], ["**"])
    assert worker.reports == ["simdeong-junit.xml"] * ("junit" in check)


@pytest.mark.parametrize(
    ("root", "member", "lockfiles", "check"),
    [
        (
            {"pyproject.toml": '[tool.uv.workspace]\nmembers = ["libs/*"]', "uv.lock": ""},
            {"pyproject.toml": PROJECT, **TESTS},
            ["uv.lock"],
            f"uv run --no-sync {PYTEST}",
        ),
        (
            {"package.json": "{}", "pnpm-workspace.yaml": "packages: ['libs/**']"},
            {"package.json": package("vitest run")},
            ["pnpm-lock.yaml"],
            f"pnpm run test {VITEST}",
        ),
        (
            {"package.json": package(workspaces=["./libs/*/"]), "package-lock.json": ""},
            {"package.json": package("jest")},
            ["package-lock.json"],
            "npm run test",
        ),
        (
            {"package.json": package(workspaces={"packages": ["libs/{a,b}"]}), "yarn.lock": ""},
            {"package.json": package("jest")},
            ["yarn.lock"],
            "yarn run test",
        ),
        (
            {"Cargo.toml": '[workspace]\nmembers = ["libs/*"]', "Cargo.lock": ""},
            {"Cargo.toml": ""},
            ["Cargo.lock"],
            "cargo test --offline --locked --no-fail-fast",
        ),
        (
            {"go.work": 'use (\n\t./libs/a // first\n)\nuse "./libs/b"\n'},
            {"go.mod": ""},
            ["go.work.sum"],
            "GOPROXY=off go test ./...",
        ),
        (
            {"settings.gradle.kts": "", "gradlew": "", "gradle.lockfile": ""},
            {"build.gradle.kts": ""},
            ["gradle.lockfile"],
            "bash ../../gradlew --no-daemon --offline --continue test",
        ),
        (
            {"pom.xml": pom("libs"), "libs/pom.xml": pom("a", "b/pom.xml")},
            {"pom.xml": pom()},
            [],
            "cd ../.. && mvn --batch-mode --offline test -pl libs/a -am",
        ),
    ],
)
def test_a_workspaces_members_share_one_install(planned, root, member, lockfiles, check):
    files = {f"libs/{each}/{name}": text for each in "ab" for name, text in member.items()}
    files |= root | {".changeset/config.json": "{}"}
    first, second = planned(files, "libs/a"), planned(files, "libs/b")

    assert first.setup.startswith("cd ../.. && ")
    assert (first.setup, first.setup_inputs) == (second.setup, second.setup_inputs)
    assert first.allowlist == ["libs/a/**", *lockfiles, ".changeset/**"]
    assert first.checks == [check]


def test_a_package_that_the_workspace_leaves_out_stands_alone(planned):
    files = {"package.json": package(workspaces=["*", "!old"]), "old/package.json": package("jest")}
    worker = planned(files | {"package-lock.json": ""}, "old")
    assert (worker.setup, worker.allowlist) == ("npm install", ["old/**"])


def test_used_packages_are_built_by_the_check_in_order(planned):
    def member(name, *uses):
        uses = dict.fromkeys(uses, "*")
        text = package("jest", name=name, dependencies=uses, scripts={"build": "tsc"})
        return {f"{name}/package.json": text}

    files = member("app", "ui") | member("ui", "core") | member("core", "app") | member("other")
    worker = planned(files | {"package.json": package(workspaces=["*"])}, "app")
    builds = "(cd ../core && npm run build) && (cd ../ui && npm run build)"
    assert (worker.setup, worker.checks) == ("cd .. && npm install", [f"{builds} && npm run test"])


@pytest.mark.parametrize(
    ("files", "inputs"),
    [
        (
            {
                "api/requirements.txt": "-r ../pins/a.txt # all\n../copied\n-e ../live\n../../out",
                "pins/a.txt": "-c b.txt\n-r a.txt",
                "pins/b.txt": "",
            },
            {"api/*requirements*.txt", "pins/a.txt", "pins/b.txt", "copied/**", "live/setup.py"},
        ),
        (
            {"api/pyproject.toml": '[build-system]\nrequires = ["maturin"]', "api/uv.lock": ""},
            {"api/uv.lock", "api/uv.toml", ".python-version", "api/**/*.rs"},
        ),
        (
            {
                "api/package.json": package(
                    scripts={"postinstall": "node ./tools/fix.js"},
                    dependencies={"copied": "file:../copied", "@prisma/client": "6"},
                ),
                "api/tools/fix.js": "",
            },
            {"api/.npmrc", "api/patches/**", "api/tools/fix.js", "copied/**", "api/**/*.prisma"},
        ),
    ],
)
def test_inputs_cover_what_setup_reads(planned, files, inputs):
    found = planned(files, "api").setup_inputs
    assert inputs <= set(found)
    assert not any(".." in each for each in found)


def test_one_worker_covers_every_package_in_its_folder(planned):
    files = {"api/go.mod": "", "web/package.json": package("jest"), "examples/x/Cargo.toml": ""}
    worker = planned(files)
    assert worker.setup == "(cd api && go mod download -modcacherw) && (cd web && npm install)"
    assert worker.checks == ["cd api && GOPROXY=off go test ./...", "cd web && npm run test"]


def test_a_part_of_a_package_gets_its_tests_and_not_its_lockfile(planned):
    worker = planned({"Cargo.toml": "", "src/lib.rs": ""}, "src")
    assert (worker.setup, worker.allowlist) == ("cd .. && cargo fetch", ["src/**"])
    assert worker.checks == ["cd .. && cargo test --offline --no-fail-fast"]


@pytest.mark.parametrize("script", ["jest -u", "vitest watch", "eslint --fix . && jest"])
def test_a_script_that_rewrites_or_watches_is_no_check(planned, script):
    worker = planned({"package.json": package(script)})
    assert worker.checks == []
    assert "watches or rewrites" in worker.notes[-1]


def test_a_missing_program_is_installed_or_named(planned):
    worker = planned({"pyproject.toml": PROJECT, "uv.lock": "", "go.mod": ""}, missing=["uv", "go"])
    assert "pip install uv && " in worker.setup
    assert worker.env["PATH"] == "/srv/ws/.venv/bin:/home/agent/tools/bin:$PATH"
    assert "go is not on PATH" in worker.notes[-1]


@pytest.mark.parametrize(("pinned", "differs"), [("v20.1", True), ("20", False), ("lts/*", False)])
def test_another_version_than_the_pinned_one_is_named(planned, tmp_path, pinned, differs):
    (tmp_path / "node").write_text("#!/bin/sh\necho v20.18.1\n")
    (tmp_path / "node").chmod(0o755)
    notes = planned({"package.json": package("jest"), ".nvmrc": pinned}).notes
    assert ["node on PATH is 20.18.1" in note for note in notes] == [True] * differs


def test_what_a_projects_tests_need_is_passed_on(planned):
    files = {
        "pyproject.toml": PROJECT + 'dependencies = ["psycopg[binary]"]',
        "alembic.ini": "",
        "scripts/test.sh": "set -e\nAPP_ENV=test coverage run -m pytest\n",
    }
    worker = planned(files | TESTS)
    assert worker.env["APP_ENV"] == "test"
    assert "alembic upgrade head" in worker.notes[0]


def test_a_url_is_read_like_a_folder(tmp_path):
    large = package("jest", description="x" * 100_000)
    files = {"package.json": Link("real.json"), "real.json": large, "package-lock.json": "{}"}
    project, said = initialised(tmp_path, files, url=True)
    worker = project.workers["origin"]
    assert (worker.setup, worker.setup_network) == ("npm ci", True)
    assert worker.checks == ("npm run test",)
    assert "package-lock.json" in worker.setup_inputs
    assert "check: npm run test" in said


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manifest_from_windows_is_read(tmp_path, encoding):
    text = f'{PROJECT}[project.optional-dependencies]\ntest = ["pytest"]\n'.replace("\n", "\r\n")
    project, said = initialised(tmp_path, {"pyproject.toml": text.encode(encoding), **TESTS})
    assert project.workers["origin"].setup.endswith("'.[test]'")
    assert "not understood" not in said


def test_broken_manifests_are_named_and_the_rest_goes_on(tmp_path):
    broken = {
        "a/package.json": '{"scripts": ',
        "b/package.json": "[]",
        "c/package.json": '{"scripts": {"test": 1}, "workspaces": 2}',
        "d/pyproject.toml": "[project",
        "e/pyproject.toml": "project = 1\ndependency-groups.test = 2",
        "f/Cargo.toml": b"\0\1\2\3" * 99,
        "g/pom.xml": "<project>",
        "h/package.json": Link("/nowhere"),
    }
    project, said = initialised(tmp_path, broken | {"z/go.mod": ""})
    assert [file for file in broken if f"{file} was not understood" not in said] == []
    assert project.workers["z"].checks


def test_what_a_worker_depends_on_is_written_and_said(tmp_path):
    files = {
        "package.json": package(workspaces=["*"]),
        "[core]/package.json": package(name="core"),
        "broken/package.json": '{"name": "broken", "dependencies": ',
        "ui/package.json": package("jest", dependencies={"core": "*", "broken": "*"}),
    }
    project, said = initialised(tmp_path, files)
    depends_on = {name: each.depends_on for name, each in project.workers.items()}
    assert depends_on == {"core": (), "broken": (), "ui": (r"\[core\]/**",)}
    assert "depends on: " in said


def test_an_unknown_toolchain_is_said_and_commented(tmp_path):
    project, said = initialised(tmp_path, {"package.json": package("bun test"), "bun.lock": ""})
    assert (project.workers["origin"].setup, project.workers["origin"].checks) == (None, ())
    assert "No toolchain was recognised. Add `setup`" in said
    assert "# No toolchain was recognised" in (tmp_path / "simdeong.toml").read_text()


def test_names_are_text_to_the_shell_and_to_globs(tmp_path):
    odd = "-a [b] $(touch x)'"
    manifest = f'{PROJECT}[project.optional-dependencies]\n"{odd}" = ["pytest"]'
    files = {f"{odd}/pyproject.toml": manifest, f"{odd}/test_a.py": ""}
    project, _ = initialised(tmp_path, files, "--worker", "all=.", "--worker", f"one={odd}")
    words = shlex.split(project.workers["all"].setup)
    assert (words[:2], words[-1]) == (["cd", f"./{odd}"], f".[{odd}]")
    assert scope_for(project, "one").judge(f"{odd}/fees.py").access == "write"


def run_check(folder, worker):
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "CI": "true"}
    (check,) = worker.checks
    clone = folder / "colleague"
    done = subprocess.run(["bash", "-c", check], cwd=clone / worker.cwd, env=env, check=False)
    (report,) = worker.reports
    return done.returncode, (clone / report).read_text()


def test_pytest_writes_its_report_where_reports_says(tmp_path):
    files = {"api/requirements.txt": "pytest", "api/test_fee.py": "def test_fee(): assert 1 == 2"}
    project, _ = initialised(tmp_path, files, "--worker", "api")
    (tmp_path / "colleague/api/.venv").symlink_to(Path(sys.prefix))
    status, report = run_check(tmp_path, project.workers["api"])
    assert (status, 'name="test_fee"' in report) == (1, True)


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
def test_node_writes_its_report_where_reports_says(tmp_path):
    test = 'require("node:test")("the fee", () => require("node:assert").equal(1, 2))'
    files = {"web/package.json": package("node --test fee.js"), "web/fee.js": test}
    project, _ = initialised(tmp_path, files, "--worker", "web")
    status, report = run_check(tmp_path, project.workers["web"])
    assert (status, 'name="the fee"' in report) == (1, True)


def test_behind_a_mirror_uv_takes_the_lockfile_as_it_is(tmp_path):
    (tmp_path / ".env").write_text("UV_DEFAULT_INDEX=https://mirror.example.com/simple\n")
    project, _ = initialised(tmp_path, {"pyproject.toml": PROJECT, "uv.lock": "", **TESTS})
    assert "uv sync --frozen" in project.workers["origin"].setup

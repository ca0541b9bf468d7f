"""The `dependsOn` that `init` finds in each toolchain's manifests."""

import json

import pytest

from agent_runtime.cli.setup.toolchains.plan import plan
from agent_runtime.cli.setup.toolchains.source import Source


def package(name, **fields):
    return json.dumps({"name": name, **fields})


def project(name, *dependencies, more=""):
    return f'[project]\nname = "{name}"\ndependencies = {json.dumps(dependencies)}\n{more}'


def pom(name, *dependencies, more=""):
    def ids(text):
        group, _, artifact = text.rpartition(":")
        return f"<groupId>{group or 'shop'}</groupId><artifactId> {artifact} </artifactId>"

    listed = "".join(f"<dependency>{ids(each)}</dependency>" for each in dependencies)
    inside = f"{ids(name)}<dependencies>{listed}</dependencies>{more}"
    return f'<project xmlns="urn:pom">{inside}</project>'


PARENT = "<parent><groupId>shop</groupId><artifactId>all</artifactId></parent>"
NODE = {
    "app/package.json": package("app", devDependencies={"@s/lib": "workspace:*", "react": "^19"}),
    "lib/package.json": package("@s/lib", dependencies={"x": "workspace:@s/core@*"}),
    "core/package.json": package("@s/core", devDependencies={"app": "*"}),
    "other/package.json": package("other", dependencies={"app": "*"}),
}
GO = {f"{name}/go.mod": f"module x.test/{name}\n" for name in ("app", "lib", "core", "other")}
GO_WORK = {"go.work": "use (\n ./app\n ./lib // ours\n ./other\n)\nuse ./core\n"}
# In each, app uses lib, lib uses core, and nothing uses other.
REPOSITORIES = {
    "npm": NODE | {"package.json": package("all", workspaces=["*"])},
    "pnpm": NODE | {"package.json": "{}", "pnpm-workspace.yaml": "packages: ['*']"},
    "bun": NODE | {"package.json": package("all", workspaces={"packages": ["*"]}), "bun.lock": ""},
    "node paths": {
        "app/package.json": package("app", dependencies={"a": "file:../lib/", "other": "^1"}),
        "lib/package.json": package("lib", dependencies={"b": "link:../core", "c": "file:../.."}),
        "core/package.json": package("core", dependencies={"d": "file:/other", "e": "../gone"}),
        "other/package.json": package("other"),
    },
    "uv": {
        "pyproject.toml": "[tool.uv.workspace]\nmembers = ['app', 'lib']\n[tool.uv.sources]\n"
        "core = {path = 'core'}\nother = {path = 'other'}\nmy-lib = {workspace = true}",
        "app/pyproject.toml": project("app", more="[dependency-groups]\ndev = ['My.Lib[x]>=1']"),
        "lib/pyproject.toml": project("my_lib", "core"),
        "core/pyproject.toml": project("core"),
        "other/pyproject.toml": project("other"),
    },
    "uv with dynamic versions": {
        "pyproject.toml": "[tool.uv.workspace]\nmembers = ['*']",
        "app/pyproject.toml": "[tool.uv.sources]\nlib = {workspace = true}",
        "lib/pyproject.toml": "project.name = 'lib'\n[tool.hatch.metadata.hooks.any]\n"
        "optional-dependencies.all = ['core=={{ version }}']",
        "core/pyproject.toml": project("core"),
    },
    "poetry": {
        "app/pyproject.toml": "[tool.poetry.group.dev.dependencies]\nlib = {path = '../lib'}",
        "lib/pyproject.toml": "[tool.poetry.dependencies]\ncore = [{path = '../core'}]\nx = '1'",
        "core/pyproject.toml": "",
    },
    "pip": {
        "app/requirements.txt": "-r requirements/dev.txt\n# -e ../other\n",
        "app/requirements/dev.txt": "-e .\n-e ../lib[test]\n",
        "lib/pyproject.toml": project("lib", "core @ file:///${PROJECT_ROOT}/../core"),
        "core/setup.py": "",
        "other/setup.py": "",
    },
    "cargo": {
        "Cargo.toml": "[workspace]\nmembers = ['*']\n[workspace.dependencies]\n"
        "lib = {path = 'lib'}\nother = {path = 'other'}",
        "app/Cargo.toml": "[dev-dependencies]\nlib.workspace = true\nother = '1'",
        "lib/Cargo.toml": "[target.'cfg(unix)'.build-dependencies]\nc = {path = '../core'}",
        "core/Cargo.toml": "",
        "other/Cargo.toml": "",
    },
    "cargo patch": {
        "Cargo.toml": "[workspace]\n[patch.crates-io]\ncore = {path = 'core'}",
        "app/Cargo.toml": "[dependencies.lib]\npath = '../lib'",
        "lib/Cargo.toml": "[dependencies]\ncore = '1'",
        "core/Cargo.toml": "",
    },
    "go replace": GO
    | {
        "app/go.mod": "replace x.test/lib => ../lib\n// replace x.test/other => ../other\n",
        "lib/go.mod": 'replace (\n x.test/core v1.0.0 => "../core"\n a => b v1.0.0\n)\n',
    },
    "go.work": GO
    | GO_WORK
    | {
        "app/go.mod": "module x.test/app\nrequire (\n x.test/lib v0.0.0 // indirect\n)\n",
        "lib/a/a.go": 'package a\nimport (\n "fmt"\n c "x.test/core/sub"\n "x.test/others"\n)\n',
    },
    "gradle": {
        "settings.gradle": "project(':my-core').projectDir = new File(rootDir, 'core')",
        "app/build.gradle": "testImplementation project(path: ':lib')\n// api project(':other')",
        "lib/build.gradle.kts": 'api(projects.myCore)\n/* api(project(":other"))\n*/',
        "core/build.gradle": "",
        "other/build.gradle": "",
    },
    "gradle with other names": {
        "settings.gradle.kts": 'includeBuild("core")\nproject(":lib").name = "shop-lib"',
        "app/build.gradle.kts": "implementation(projects.shopLib)",
        "lib/build.gradle.kts": "",
        "core/settings.gradle.kts": "",
    },
    "maven": {
        "pom.xml": pom("all", "core", more="<modules><module>app</module></modules>"),
        "app/pom.xml": pom("app", "${project.groupId}:lib", "elsewhere:other"),
        "lib/pom.xml": pom("lib", more=PARENT),
        "core/pom.xml": pom("core"),
        "other/pom.xml": pom("other", "app"),
    },
}


def depends_on(files, folder, *, sound=True):
    source = Source(files, lambda path: files[path].encode(), "")
    found = plan(source, folder).depends_on
    assert not (sound and source.problems)
    return found


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("kind", REPOSITORIES)
def test_a_worker_depends_on_what_its_package_uses(kind, newline):
    files = {path: text.replace("\n", newline) for path, text in REPOSITORIES[kind].items()}
    assert depends_on(files, "app") == ["core/**", "lib/**"]
    assert depends_on(files, ".") == []


@pytest.mark.parametrize("kind", REPOSITORIES)
def test_a_manifest_that_is_cut_short_stops_nothing(kind):
    files = REPOSITORIES[kind]
    for path, text in files.items():
        for length in range(0, len(text), 7):
            found = depends_on(files | {path: text[:length]}, "app", sound=False)
            assert "app/**" not in found


def test_a_worker_depends_on_what_each_package_in_its_folder_uses():
    files = {
        "apps/web/Cargo.toml": "[dependencies]\na.path = '../cli'\nb.path = '../../libs/b'",
        "apps/cli/package.json": package("cli", dependencies={"c": "file:../../c.tgz"}),
        "libs/b/Cargo.toml": "[dependencies]\nmacros.path = 'macros'",
        "libs/b/macros/Cargo.toml": "",
        "c.tgz": "",
    }
    assert depends_on(files, "apps") == ["c.tgz", "libs/b/**"]


def test_a_package_at_the_root_is_listed_without_the_packages_inside_it():
    files = {
        "Cargo.toml": "[package]\n[workspace]",
        "src/lib.rs": "",
        "docs/guide.md": "",
        "crates/cli/Cargo.toml": "[dependencies]\nshop.path = '../..'",
        "crates/other/Cargo.toml": "",
    }
    assert depends_on(files, "crates/cli") == ["*", "src/**"]

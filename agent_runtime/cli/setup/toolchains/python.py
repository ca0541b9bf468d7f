"""What uv, Poetry and pip have in common: where pytest is declared, and how tests are run."""

import re
from collections.abc import Iterable, Mapping, Sequence

from agent_runtime.cli.setup.toolchains.recipe import OWN_TOOLS, REPORT, globs, literal
from agent_runtime.cli.setup.toolchains.source import Source, Table, join, upwards
from agent_runtime.core.view import WORKSPACE

PYPROJECT = "pyproject.toml"
BUILD_FILES = (PYPROJECT, "setup.py", "setup.cfg")
TEST_NAMES = ("test", "tests", "testing")

_TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests?)\.py$")
_COMPILES = re.compile(
    r"(?i)maturin|scikit.build|meson|cython|pybind11|setuptools.rust|ext.modules"
)
_COMPILED = ("c", "cc", "cpp", "h", "hpp", "pyx", "pxd", "rs")
_POSTGRES = {"psycopg", "psycopg2", "psycopg2-binary", "asyncpg", "pg8000"}


def names(requirements: Iterable[str]) -> set[str]:
    found = (re.match(r"\s*(\w[\w.-]*)", each) for each in requirements)
    return {re.sub(r"[_.]", "-", match[1]).lower() for match in found if match}


def has_pytest(requirements: Iterable[str]) -> bool:
    """A pytest plugin counts, since it depends on pytest."""
    return any(name.partition("-")[0] == "pytest" for name in names(requirements))


def groups(pyproject: Table) -> dict[str, list[str]]:
    """Each dependency group's requirements, with those of the groups that it includes."""
    table = pyproject.table("dependency-groups")

    def expand(name: str, seen: set[str]) -> list[str]:
        seen.add(name)
        included = [each.text("include-group") for each in table.tables(name)]
        inner = [item for each in included if each not in seen for item in expand(each, seen)]
        return [*table.texts(name), *inner]

    return {name: expand(name, set()) for name in table}


def extras(pyproject: Table) -> dict[str, list[str]]:
    table = pyproject.table("project", "optional-dependencies")
    return {name: table.texts(name) for name in table}


def requirements(pyproject: Table) -> list[str]:
    """All that it lists: for building, for running, and in every extra and group."""
    # With dynamic versions, a Hatch hook holds what `[project]` would.
    hooks = pyproject.table("tool", "hatch", "metadata", "hooks")
    projects = [
        pyproject.table("project"),
        *(each for name in hooks for each in hooks.tables(name)),
    ]
    optional = [each.table("optional-dependencies") for each in projects]
    return [
        *pyproject.table("build-system").texts("requires"),
        *(each for table in projects for each in table.texts("dependencies")),
        *(each for table in optional for name in table for each in table.texts(name)),
        *pyproject.table("tool", "uv").texts("dev-dependencies"),
        *(each for some in groups(pyproject).values() for each in some),
    ]


def for_tests(*kinds: Mapping[str, Sequence[str]]) -> list[list[str]]:
    """From each kind (groups, extras, files), the sets to install so that the tests can run.

    Those that are named for tests, and if pytest is in none of them, one more that has it.
    """
    chosen = [[name for name in kind if _is_for_tests(name)] for kind in kinds]
    pairs = list(zip(kinds, chosen, strict=True))
    if not any(has_pytest(kind[name]) for kind, picked in pairs for name in picked):
        for kind, picked in pairs:
            if others := [name for name in kind if has_pytest(kind[name])]:
                picked.append(min(others, key=lambda name: "dev" not in name))
                break
    return chosen


def _is_for_tests(name: str) -> bool:
    return re.sub(r"[-_./]?requirements[-_./]?|\.txt$", "", name) in TEST_NAMES


def has_tests(source: Source, folder: str) -> bool:
    """True if the folder has its own tests. Those of a nested package do not count."""
    tests = (join(folder, file) for file in source.below(folder) if _TEST_FILE.search(file))
    owners = (source.nearest(test, PYPROJECT, "setup.py") for test in tests)
    return any(owner is None or owner in upwards(folder) for owner in owners)


def lacks_pytest(source: Source, folder: str, installed: Iterable[str]) -> bool:
    """True if there are tests but no pytest: tox or CI installs it, or they use unittest."""
    needed = has_tests(source, folder) and not source.has(folder, "manage.py")
    return needed and not has_pytest(installed)


def check(source: Source, folder: str, python: str, installed: Iterable[str]) -> str | None:
    if not has_tests(source, folder):
        return None
    if source.has(folder, "manage.py") and not has_pytest(installed):
        return f"{python} manage.py test"
    return f"{python} -m pytest --junitxml={REPORT}"


def reports(folder: str, command: str | None) -> list[str]:
    return globs(folder, REPORT) if REPORT in (command or "") else []


def script_variables(source: Source, folder: str) -> dict[str, str]:
    """The plain `NAME=value` words that the project's own test script puts before pytest."""
    for name in ("scripts/test.sh", "scripts/test", "Makefile"):
        line = r"(?m)^\s*((?:[A-Z_][A-Z\d_]*=[\w./:-]+ +)+).*\bpytest\b"
        if found := re.search(line, source.text(folder, name)):
            pairs = (word.partition("=") for word in found[1].split())
            return {key: value for key, _, value in pairs if key not in ("PATH", "HOME")}
    return {}


def compiled_sources(source: Source, folder: str) -> list[str]:
    """An editable install follows edits to Python files, but compiles an extension only once."""
    builds = source.table(folder, PYPROJECT).table("build-system").texts("requires")
    setuptools = source.table(folder, PYPROJECT).table("tool", "setuptools")
    if not _COMPILES.search(" ".join([*builds, *setuptools, source.text(folder, "setup.py")])):
        return []
    recipes = ("**/Cargo.toml", "**/Cargo.lock", "**/CMakeLists.txt", "**/meson.build")
    return globs(folder, *(f"**/*.{suffix}" for suffix in _COMPILED), *recipes)


def local_dependency(source: Source, folder: str, path: str, *, editable: bool) -> list[str]:
    """Its setup inputs. One that is not editable is copied, so all of its files count."""
    if source.has(folder, path):
        return globs(folder, literal(path))
    return globs(
        folder, *(f"{literal(path)}/{name}" for name in (BUILD_FILES if editable else ["**"]))
    )


def path_entries(table: Table) -> list[tuple[str, Table]]:
    """The names and entries in a table of dependencies that have a `path`."""
    return [(name, entry) for name in table for entry in table.tables(name) if entry.text("path")]


def path_dependencies(source: Source, folder: str, table: Table, editable_key: str) -> list[str]:
    return [
        pattern
        for _, entry in path_entries(table)
        for pattern in local_dependency(
            source, folder, entry.text("path"), editable=entry.is_true(editable_key)
        )
    ]


def venv_programs(root: str) -> str:
    return join(WORKSPACE, root, ".venv/bin")


def install_tool(source: Source, tool: str) -> tuple[list[str], list[str]]:
    """Steps and PATH entries to install `tool` if it is missing: pip cannot use its lockfile."""
    if source.on_path(tool):
        return [], []
    # A link keeps that environment's `python` off PATH.
    steps = [
        f"python3 -m venv ~/tools/{tool}",
        f"~/tools/{tool}/bin/pip install {tool}",
        "mkdir -p ~/tools/bin",
        f"ln -sf ../{tool}/bin/{tool} ~/tools/bin/",
    ]
    return steps, [OWN_TOOLS]


def database_notes(source: Source, folder: str, installed: Iterable[str]) -> list[str]:
    if not names(installed) & _POSTGRES:
        return []
    note = "It uses Postgres. If its tests do too, start one under `services`"
    if source.has(folder, "alembic.ini"):
        note += ", and end its command with `&& alembic upgrade head`"
    return [f"{note}. docs/toolchains.md has an example."]

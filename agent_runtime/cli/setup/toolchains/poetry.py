"""Poetry."""

import shlex
from collections.abc import Iterator

from agent_runtime.cli.setup.toolchains import python
from agent_runtime.cli.setup.toolchains.python import PYPROJECT
from agent_runtime.cli.setup.toolchains.recipe import Recipe, globs
from agent_runtime.cli.setup.toolchains.source import Source, Table, join


def recipe(source: Source, folder: str) -> Recipe | None:
    pyproject = source.table(folder, PYPROJECT)
    if not (source.has(folder, "poetry.lock") or "poetry" in pyproject.table("tool")):
        return None
    settings = pyproject.table("tool", "poetry")
    declared = settings.table("group")
    always = [settings.table("dependencies"), settings.table("dev-dependencies")]
    tables = {name: declared.table(name, "dependencies") for name in declared}
    groups = python.groups(pyproject)
    for name, table in tables.items():
        groups[name] = [*groups.get(name, ()), *table]
    extras = python.extras(pyproject)
    extras |= {name: settings.table("extras").texts(name) for name in settings.table("extras")}
    optional = [name for name in groups if declared.table(name).is_true("optional")]
    more_groups, more_extras = python.for_tests(groups, extras)
    options = [f"--with={shlex.quote(name)}" for name in more_groups if name in optional]
    options += [f"--extras={shlex.quote(name)}" for name in more_extras]

    installed = pyproject.table("project").texts("dependencies")
    installed += [name for table in always for name in table]
    installed += [each for name in more_extras for each in extras[name]]
    for name, requirements in groups.items():
        installed += requirements if name in more_groups or name not in optional else []
    # Poetry 2 fails on a project that has no package to install, as many applications do not.
    if not _has_package(source, folder):
        options.append("--no-root")
    setup, tools = python.install_tool(source, "poetry")
    setup.append(" ".join(["poetry install --no-interaction", *options]))
    if python.lacks_pytest(source, folder, installed):
        setup.append("poetry run python -m pip install pytest")
    inputs = globs(folder, PYPROJECT, "poetry.lock", "poetry.toml", ".python-version", "build.py")
    for table in _dependency_tables(settings):
        inputs += python.path_dependencies(source, folder, table, "develop")
    check = python.check(source, folder, "poetry run python", installed)
    return Recipe(
        root=folder,
        program="python3" if tools else "poetry",
        setup=setup,
        inputs=[*inputs, *python.compiled_sources(source, folder)],
        check=check,
        reports=python.reports(folder, check),
        path=[python.venv_programs(folder), *tools],
        env={"POETRY_VIRTUALENVS_IN_PROJECT": "true", **python.script_variables(source, folder)},
        notes=python.database_notes(source, folder, installed),
    )


def uses(source: Source, folder: str) -> Iterator[str]:
    for table in _dependency_tables(source.table(folder, PYPROJECT).table("tool", "poetry")):
        yield from (join(folder, entry.text("path")) for _, entry in python.path_entries(table))


def _dependency_tables(settings: Table) -> list[Table]:
    groups = settings.table("group")
    always = [settings.table("dependencies"), settings.table("dev-dependencies")]
    return [*always, *(groups.table(name, "dependencies") for name in groups)]


def _has_package(source: Source, folder: str) -> bool:
    pyproject = source.table(folder, PYPROJECT)
    settings = pyproject.table("tool", "poetry")
    name = pyproject.table("project").text("name") or settings.text("name")
    module = name.lower().replace("-", "_").replace(".", "_")
    starts = tuple(f"{parent}{module}{end}" for parent in ("", "src/") for end in ("/", ".py"))
    return "packages" in settings or any(file.startswith(starts) for file in source.below(folder))

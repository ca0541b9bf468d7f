"""uv, with its workspaces."""

import shlex
from collections.abc import Iterator
from functools import cache

from agent_runtime.cli.setup.toolchains import python
from agent_runtime.cli.setup.toolchains.python import BUILD_FILES, PYPROJECT
from agent_runtime.cli.setup.toolchains.recipe import Recipe, globs
from agent_runtime.cli.setup.toolchains.source import Source, Table, is_member, join, upwards


def recipe(source: Source, folder: str) -> Recipe | None:
    root = _root(source, folder)
    pyproject, locked = source.table(root, PYPROJECT), source.has(root, "uv.lock")
    if not locked and ("uv" not in pyproject.table("tool") or source.has(root, "poetry.lock")):
        return None
    members = _members(source, root)
    # --locked notices a stale lockfile, but would refuse one that was made without this mirror.
    options = ["--frozen" if source.uv_mirror else "--locked"] * locked + ["--all-packages"] * bool(
        members
    )
    inputs = globs(root, "uv.lock", "uv.toml")
    inputs += globs(root, *(f"**/{name}" if members else name for name in BUILD_FILES))
    inputs += [pattern for each in upwards(root) for pattern in globs(each, ".python-version")]
    installed: dict[str, list[str]] = {}
    for member in members or [root]:
        manifest = source.table(member, PYPROJECT)
        more, installed[member] = _selection(manifest)
        options += more
        inputs += python.compiled_sources(source, member)
        sources = manifest.table("tool", "uv", "sources")
        inputs += python.path_dependencies(source, member, sources, "editable")
    everything = [requirement for each in installed.values() for requirement in each]
    setup, tools = python.install_tool(source, "uv")
    setup.append(" ".join(["uv sync", *dict.fromkeys(options)]))
    if any(python.lacks_pytest(source, member, everything) for member in installed):
        setup.append("uv pip install pytest")
    check = python.check(source, folder, "uv run --no-sync python", everything)
    return Recipe(
        root=root,
        program="python3" if tools else "uv",
        setup=setup,
        inputs=inputs,
        check=check,
        reports=python.reports(folder, check),
        lockfiles=["uv.lock"],
        path=[python.venv_programs(root), *tools],
        env=python.script_variables(source, folder),
        notes=python.database_notes(source, folder, installed.get(folder, ())),
    )


def uses(source: Source, folder: str) -> Iterator[str]:
    """A member inherits the root's sources, so it uses only those that it also requires."""
    root = _root(source, folder)
    pyproject = source.table(folder, PYPROJECT)
    own_sources = (
        ()
        if folder == root and _members(source, root)
        else pyproject.table("tool", "uv", "sources")
    )
    required = python.names([*python.requirements(pyproject), *own_sources])
    for member in _members(source, root):
        if required & python.names([source.table(member, PYPROJECT).table("project").text("name")]):
            yield member
    for start in {folder, root}:
        sources = source.table(start, PYPROJECT).table("tool", "uv", "sources")
        for name, entry in python.path_entries(sources):
            if required & python.names([name]):
                yield join(start, entry.text("path"))


def _root(source: Source, folder: str) -> str:
    return next((each for each in upwards(folder) if _in_workspace(source, each, folder)), folder)


@cache
def _members(source: Source, root: str) -> tuple[str, ...]:
    folders = source.folders_with(PYPROJECT)
    return tuple(each for each in folders if _in_workspace(source, root, each))


def _in_workspace(source: Source, root: str, folder: str) -> bool:
    settings = source.table(root, PYPROJECT).table("tool", "uv")
    workspace = settings.table("workspace")
    members, excluded = workspace.texts("members"), workspace.texts("exclude")
    return "workspace" in settings and is_member(folder, root, members, excluded)


def _selection(manifest: Table) -> tuple[list[str], list[str]]:
    """The options that add what tests need to uv's defaults, and all that is then installed."""
    settings = manifest.table("tool", "uv")
    groups, extras = python.groups(manifest), python.extras(manifest)
    groups["dev"] = [*groups.get("dev", ()), *settings.texts("dev-dependencies")]
    if settings.values.get("default-groups") == "all":
        defaults = list(groups)
    else:
        defaults = settings.texts("default-groups") if "default-groups" in settings else ["dev"]
    more_groups, more_extras = python.for_tests(groups, extras)
    options = [f"--group={shlex.quote(name)}" for name in more_groups if name not in defaults]
    options += [f"--extra={shlex.quote(name)}" for name in more_extras]
    installed = manifest.table("project").texts("dependencies")
    installed += [each for name in (*defaults, *more_groups) for each in groups.get(name, ())]
    return options, installed + [each for name in more_extras for each in extras[name]]

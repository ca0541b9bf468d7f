"""pip: requirements files, extras and dependency groups."""

import configparser
import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

from agent_runtime.cli.setup.toolchains import python
from agent_runtime.cli.setup.toolchains.python import BUILD_FILES, PYPROJECT
from agent_runtime.cli.setup.toolchains.recipe import (
    Recipe,
    argument,
    globs,
    literal,
    version_notes,
)
from agent_runtime.cli.setup.toolchains.source import Source, join

MAIN_FILES = ("requirements.txt", "requirements/base.txt")
_REQUIREMENTS = re.compile(r"([^/]*requirements[^/]*|requirements/[^/]+)\.txt")
# `name @ ../path`, or a file URL that starts at PDM's or Hatch's name for the package's folder.
_DIRECT = re.compile(
    r"(?:@\s*|^-e\s+)(?:file:/*(?=[.$]))?(?:(?:\$\{PROJECT_ROOT\}|\{root:uri\})/|(?=\.))([^\s;#]+)"
)
_PIP = ".venv/bin/python -m pip install"


@dataclass
class _Requirements:
    lines: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    local_paths: list[str] = field(default_factory=list)


def recipe(source: Source, folder: str) -> Recipe | None:
    pyproject = source.table(folder, PYPROJECT)
    files = _files(source, folder)
    is_package = source.has(folder, "setup.py") or bool({"project", "build-system"} & {*pyproject})
    groups = python.groups(pyproject)
    if not (is_package or files or groups):
        return None
    extras = _setuptools_extras(source, folder) | python.extras(pyproject) if is_package else {}
    lines = {name: each.lines for name, each in files.items()}
    more_groups, more_extras, more_files = python.for_tests(groups, extras, lines)
    main = [name for name in MAIN_FILES if name in files][:1]
    used = list(dict.fromkeys([*main, *more_files]))

    installed = pyproject.table("project").texts("dependencies")
    for kind, chosen in ((groups, more_groups), (extras, more_extras), (lines, used)):
        installed += [each for name in chosen for each in kind[name]]
    interpreter = _interpreter(source, folder)
    setup = [f"{interpreter} -m venv .venv"]
    if more_groups:
        setup.append(f"{_PIP} 'pip>=25.1'")  # The first release with --group.
    # Files get a command of their own: with hashes in one, pip refuses an editable beside it.
    if used:
        setup.append(" ".join([_PIP, *(f"-r {argument(name)}" for name in used)]))
    wanted = [f"--group={shlex.quote(name)}" for name in more_groups]
    if is_package:
        wanted.insert(0, "-e " + shlex.quote(f".[{','.join(more_extras)}]" if more_extras else "."))
    if python.lacks_pytest(source, folder, installed):
        wanted.append("pytest")
    if wanted:
        setup.append(" ".join([_PIP, *wanted]))
    inputs = globs(folder, *BUILD_FILES, ".python-version", "*requirements*.txt", "requirements/**")
    inputs += [pattern for name in used for pattern in files[name].inputs]
    check = python.check(source, folder, ".venv/bin/python", installed)
    return Recipe(
        root=folder,
        program=interpreter,
        setup=setup,
        inputs=[*inputs, *python.compiled_sources(source, folder)],
        check=check,
        reports=python.reports(folder, check),
        path=[python.venv_programs(folder)],
        env=python.script_variables(source, folder),
        notes=[
            *version_notes(source, folder, interpreter, ".python-version"),
            *python.database_notes(source, folder, installed),
        ],
    )


def uses(source: Source, folder: str) -> Iterator[str]:
    lines = python.requirements(source.table(folder, PYPROJECT))
    for file in _files(source, folder).values():
        lines += file.lines
        yield from (join(folder, path) for path in file.local_paths)
    yield from (join(folder, found[1]) for found in map(_DIRECT.search, lines) if found)


def _files(source: Source, folder: str) -> dict[str, _Requirements]:
    return {
        name: _read(source, folder, join(folder, name), _Requirements())
        for name in source.below(folder)
        if _REQUIREMENTS.fullmatch(name)
    }


def _read(source: Source, folder: str, path: str, found: _Requirements) -> _Requirements:
    """Follows the files that this one includes. pip runs in `folder`, where local paths start."""
    for line in source.text(".", path).splitlines():
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        if other := re.fullmatch(r"(-r|--requirement|-c|--constraint)[ =]*(\S+)", line):
            included = join(posixpath.dirname(path), other[2])
            if included in source.files and literal(included) not in found.inputs:
                found.inputs += globs(".", literal(included))
                constrains = other[1] in ("-c", "--constraint")
                _read(
                    source,
                    folder,
                    included,
                    _Requirements([], found.inputs) if constrains else found,
                )
        elif local := re.match(
            r"(-e *|--editable[ =]*)?(?:file:)?(\.[^\s\[;]*|[\w-]+/[^\s\[;]*)", line
        ):
            found.local_paths.append(local[2].partition("#")[0])
            found.inputs += python.local_dependency(
                source, folder, local[2], editable=bool(local[1])
            )
        else:
            found.lines.append(line)
    return found


def _setuptools_extras(source: Source, folder: str) -> dict[str, list[str]]:
    """setup.py is never executed here, so only its literal lists are found."""
    script = source.text(folder, "setup.py")
    lists = re.findall(r"""(?s)["'](tests?|testing|dev)["']\s*:\s*\[(.*?["',\s])\]""", script)
    extras = {name: re.findall(r"""["'](.+?)["']""", body) for name, body in lists}
    settings = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        settings.read_string(source.text(folder, "setup.cfg"))
    except configparser.Error as error:
        source.problems[join(folder, "setup.cfg")] = error.message.splitlines()[0]
        return extras
    if settings.has_section(section := "options.extras_require"):
        extras |= {name: value.splitlines() for name, value in settings.items(section)}
    return extras


def _interpreter(source: Source, folder: str) -> str:
    pinned = source.text(source.nearest(folder, ".python-version") or folder, ".python-version")
    version = re.match(r"3\.\d+", pinned.strip())
    return f"python{version[0]}" if version and source.on_path(f"python{version[0]}") else "python3"

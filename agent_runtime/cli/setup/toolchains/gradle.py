"""Gradle, with its subprojects."""

import re
import shlex
from collections.abc import Iterator

from agent_runtime.cli.setup.toolchains.recipe import Recipe, argument, globs
from agent_runtime.cli.setup.toolchains.source import Source, join, relative, upwards

SETTINGS = ("settings.gradle", "settings.gradle.kts")
_BUILDS = ("build.gradle", "build.gradle.kts")
MANIFESTS = (*_BUILDS, *SETTINGS)

_COMMENT = re.compile(r"(?ms)(?:^|\s)(?://[^\n]*|/\*.*?\*/)")
_PROJECT = r"""\bproject\s*\(\s*(?:path\s*[:=]\s*)?["']([\w:.-]+)["']"""
_MOVED = re.compile(_PROJECT + r"""\s*\)\.projectDir\s*=[^"'\n]*["'](?:\$\{?\w+\}?/)?([^"']+)""")
_RENAMED = re.compile(_PROJECT + r"""\s*\)\.name\s*=\s*["']([^"']+)""")
_INCLUDED = re.compile(r"""\bincludeBuild[\s(]+["']([^"']+)""")
_INPUTS = (
    *("**/*.gradle", "**/*.gradle.kts", "**/gradle.properties", "**/*.lockfile"),
    *("gradle/**", "gradlew", "buildSrc/**", "build-logic/**"),
)
# Gradle has no task that downloads without compiling. Plugins add configurations that never
# resolve, so only a failure in `testRuntimeClasspath` counts as an error.
_FETCH = (
    'allprojects { p -> p.tasks.register("fetchDependencies") { doLast { '
    "p.configurations.findAll { it.canBeResolved }.each { c -> "
    'c.incoming.artifactView { it.lenient(c.name != "testRuntimeClasspath") }.files.files } } } }'
)


def recipe(source: Source, folder: str) -> Recipe:
    root = source.nearest(folder, *SETTINGS) or folder
    wrapped = source.has(root, "gradlew")

    def gradle(start: str) -> str:
        # A wrapper that was committed from Windows is not executable.
        wrapper = f"bash {argument(relative(join(root, 'gradlew'), start))}"
        return f"{wrapper if wrapped else 'gradle'} --no-daemon"

    return Recipe(
        root=root,
        program="java" if wrapped else "gradle",
        setup=[
            f"echo {shlex.quote(_FETCH)} > ~/fetch.gradle",
            f"{gradle(root)} -Dorg.gradle.configuration-cache=false -I ~/fetch.gradle"
            " fetchDependencies",
        ],
        inputs=globs(root, *_INPUTS),
        check=f"{gradle(folder)} --offline --continue test",
        reports=globs(folder, "**/build/test-results/**/*.xml"),
        lockfiles=[name for name in ("gradle.lockfile", "versions.lock") if source.has(root, name)],
    )


def uses(source: Source, folder: str) -> Iterator[str]:
    """Finds `project(":a:b-c")`, and its type-safe form `projects.a.bC`. No script is run."""
    root = source.nearest(folder, *SETTINGS) or folder
    inside = [each for each in source.folders_with(*_BUILDS) if root in upwards(each)[1:]]
    # A settings script often finds projects in subfolders, and names each after its own folder.
    projects = {_key(each)[-1:]: each for each in inside}
    projects |= {_key(relative(each, root)): each for each in inside}
    settings = _script(source, root, SETTINGS)
    projects |= {_key(name): join(root, path) for name, path in _MOVED.findall(settings)}
    renamed = ((_key(old), _key(new)) for old, new in _RENAMED.findall(settings))
    projects |= {(*old[:-1], *new): projects[old] for old, new in renamed if old in projects}
    # These builds supply plugins and libraries to any project.
    yield from (join(root, path) for path in ("buildSrc", *_INCLUDED.findall(settings)))
    script = _script(source, folder, _BUILDS)
    for name in re.findall(_PROJECT, script):
        yield projects.get(_key(name)) or join(root, *name.split(":"))
    for key in map(_key, re.findall(r"\bprojects\.([\w.]+)", script)):
        # An accessor may go on, as in `projects.core.path`.
        starts = (key[:length] for length in range(len(key), 0, -1))
        yield from [projects[each] for each in starts if each in projects][:1]


def _script(source: Source, folder: str, names: tuple[str, ...]) -> str:
    return _COMMENT.sub("", "\n".join(source.text(folder, name) for name in names))


def _key(name: str) -> tuple[str, ...]:
    """The same for a project's path, its folder and its accessor."""
    return tuple(re.findall(r"\w+", re.sub("[-_]", "", name).lower()))

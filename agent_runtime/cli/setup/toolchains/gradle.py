"""Gradle, with its subprojects."""

import shlex

from agent_runtime.cli.setup.toolchains.recipe import Recipe, argument, globs
from agent_runtime.cli.setup.toolchains.source import Source, join, relative

SETTINGS = ("settings.gradle", "settings.gradle.kts")
MANIFESTS = ("build.gradle", "build.gradle.kts", *SETTINGS)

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

"""Maven, with its modules."""

from xml.etree.ElementTree import ParseError

from defusedxml import ElementTree

from agent_runtime.cli.setup.toolchains.recipe import Recipe, argument, globs, run_in
from agent_runtime.cli.setup.toolchains.source import Source, join, relative, upwards

MANIFEST = "pom.xml"


def recipe(source: Source, folder: str) -> Recipe:
    root = folder
    for above in upwards(folder):
        if root in _modules(source, above):
            root = above
    wrapped = source.has(root, "mvnw")
    maven = f"{'bash mvnw' if wrapped else 'mvn'} --batch-mode"
    module = "" if root == folder else f" -pl {argument(relative(folder, root))} -am"
    return Recipe(
        root=root,
        program="java" if wrapped else "mvn",
        # dependency:go-offline misses what Surefire fetches once it has tests to run. `clean`
        # keeps the compiled classes out of the shared environment.
        setup=[f"{maven} test -Dmaven.test.failure.ignore=true", f"{maven} clean"],
        inputs=globs(root, f"**/{MANIFEST}", ".mvn/**", "mvnw"),
        check=run_in(root, folder, f"{maven} --offline test{module}"),
        reports=globs(root, "**/target/surefire-reports/TEST-*.xml"),
    )


def _modules(source: Source, folder: str) -> set[str]:
    if not source.has(folder, MANIFEST):
        return set()
    try:
        project = ElementTree.fromstring(source.text(folder, MANIFEST))
    except (ParseError, ValueError) as error:
        source.problems.setdefault(join(folder, MANIFEST), str(error))
        return set()
    listed = project.findall("{*}modules/{*}module")
    return {join(folder, (each.text or "").strip().removesuffix(MANIFEST)) for each in listed}

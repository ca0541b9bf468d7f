"""Maven, with its modules."""

from collections.abc import Iterator
from functools import cache
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from agent_runtime.cli.setup.toolchains.recipe import Recipe, argument, globs, run_in
from agent_runtime.cli.setup.toolchains.source import Source, join, relative, upwards

MANIFEST = "pom.xml"

_USED = (
    "{*}dependencies/{*}dependency",
    "{*}profiles/{*}profile/{*}dependencies/{*}dependency",
    "{*}dependencyManagement/{*}dependencies/{*}dependency[{*}scope='import']",
    "{*}build/{*}plugins/{*}plugin",
)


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


def uses(source: Source, folder: str) -> Iterator[str]:
    """A parent above the module is left out, and what the module inherits from it is not."""
    lineage = [folder]
    for module in lineage:
        project = _project(source, module)
        for path in _USED:
            for named in project.findall(path):
                yield from _built_in(source, named)
        parents = (p for named in project.findall("{*}parent") for p in _built_in(source, named))
        lineage += [each for each in parents if each not in lineage]
    yield from (each for each in lineage if each not in upwards(folder))


def _built_in(source: Source, named: Element) -> Iterator[str]:
    """The folders that build the artifact. A group that is a property counts as any group."""
    artifact, group = _text(named, "{*}artifactId"), _text(named, "{*}groupId")
    for folder, own_group in _artifacts(source).get(artifact, ()):
        if group == own_group or "${" in group + own_group:
            yield folder


@cache
def _artifacts(source: Source) -> dict[str, list[tuple[str, str]]]:
    """Each artifact id, with the folders and groups that have it."""
    found: dict[str, list[tuple[str, str]]] = {}
    for folder in source.folders_with(MANIFEST):
        if "/src/" not in f"/{folder}/":  # Those are fixtures and archetypes.
            project = _project(source, folder)
            group = _text(project, "{*}groupId") or _text(project, "{*}parent/{*}groupId")
            if artifact := _text(project, "{*}artifactId"):
                found.setdefault(artifact, []).append((folder, group))
    return found


def _modules(source: Source, folder: str) -> set[str]:
    listed = _project(source, folder).findall("{*}modules/{*}module")
    return {join(folder, _text(each, ".").removesuffix(MANIFEST)) for each in listed}


def _project(source: Source, folder: str) -> Element:
    """Empty if the manifest is missing or broken."""
    if source.has(folder, MANIFEST):
        try:
            project: Element = ElementTree.fromstring(source.text(folder, MANIFEST))
        except (ParseError, ValueError) as error:
            source.problems.setdefault(join(folder, MANIFEST), str(error))
        else:
            return project
    return Element("project")


def _text(element: Element, path: str) -> str:
    return element.findtext(path, "").strip()

"""npm, pnpm and Yarn. They read the same package.json, and differ in commands and lockfiles."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from agent_runtime.cli.setup.toolchains.recipe import (
    OWN_TOOLS,
    REPORT,
    Recipe,
    globs,
    literal,
    run_in,
    version_notes,
)
from agent_runtime.cli.setup.toolchains.source import Source, Table, is_member, join, upwards

MANIFEST = "package.json"

_OTHER_LOCKFILES = ("bun.lock", "bun.lockb", "deno.lock")
_DEPENDENCIES = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
_LOCAL = re.compile(r"(?:file:|link:|portal:|(?:workspace:)?(?=\.))(.+)")
_ALIAS = re.compile(r"(?:workspace|npm):(@?[^@]+)@")
_INSTALL_SCRIPTS = ("preinstall", "install", "postinstall", "prepare")
_BUILDS = re.compile(r"\b(build|compile|tsc|tsup|tshy|unbuild|rollup|babel)\b")
_NO_CHECK = re.compile(
    r"no test specified|\s(-u|--update\S*|--write|--fix|--watch(All)?|--ui)(\s|$)|vitest watch"
)


@dataclass(frozen=True)
class Manager:
    program: str
    lockfiles: Sequence[str]
    frozen_install: str
    settings: Sequence[str]
    """Files that an install reads, beside the manifests and the lockfile."""
    package: str = ""
    """The npm package to install if the program is missing."""
    before_arguments: str = ""


NPM = Manager("npm", ("package-lock.json", "npm-shrinkwrap.json"), "npm ci", (), "", " --")
PNPM = Manager(
    "pnpm",
    ("pnpm-lock.yaml",),
    "pnpm install --frozen-lockfile",
    ("pnpm-workspace.yaml", ".pnpmfile.*"),
    "pnpm",
)
YARN_1 = Manager(
    "yarn", ("yarn.lock",), "yarn install --frozen-lockfile", (".yarnrc", ".yarn/**"), "yarn"
)
YARN = Manager(
    "yarn",
    ("yarn.lock",),
    "yarn install --immutable",
    (".yarnrc.yml", ".yarn/**"),
    "@yarnpkg/cli-dist",
)


def recipe(source: Source, folder: str) -> Recipe | None:
    root = _root(source, folder)
    pinned, _, version = source.table(root, MANIFEST).text("packageManager").partition("@")
    if (manager := _manager(source, root, pinned, version)) is None:
        return None
    members = _members(source, root)
    setup = _install_tool(source, root, manager, version.partition("+")[0])
    path = [OWN_TOOLS] if setup else []
    locked = source.has(root, *manager.lockfiles)
    # Under CI=true, these two refuse to write a first lockfile unless they are told to.
    loose = {PNPM: " --no-frozen-lockfile", YARN: " --no-immutable"}.get(manager, "")
    setup.append(manager.frozen_install if locked else f"{manager.program} install{loose}")
    inputs = globs(root, f"**/{MANIFEST}" if members else MANIFEST, *manager.lockfiles)
    inputs += globs(root, *manager.settings, ".npmrc", ".nvmrc", ".node-version", "patches/**")
    for member in dict.fromkeys([root, *members]):
        inputs += _other_inputs(source, member)
    script = source.table(folder, MANIFEST).table("scripts").text("test")
    check, notes = None, version_notes(source, folder, "node", ".nvmrc", ".node-version")
    if script and not _NO_CHECK.search(script):
        steps = [*_builds(source, folder, members, manager), _test(script, manager)]
        check = " && ".join(steps)
    elif script and "no test specified" not in script:
        notes.append("Its `test` script watches or rewrites files, so it cannot be a check.")
    # With zero-installs, the packages themselves are committed beside the lockfile.
    committed = [".pnp.cjs", ".yarn/cache/**"] if source.has(root, ".pnp.cjs") else []
    present = [name for name in manager.lockfiles if source.has(root, name)]
    return Recipe(
        root=root,
        program="npm" if path else manager.program,
        setup=setup,
        inputs=inputs,
        check=check,
        reports=globs(folder, REPORT) if REPORT in (check or "") else (),
        lockfiles=[*(present or manager.lockfiles[:1]), *committed],
        path=path,
        notes=notes,
    )


def uses(source: Source, folder: str) -> Iterator[str]:
    """Bun's workspaces are read too, though it has no recipe."""
    members = _members(source, _root(source, folder))
    by_name = {name: member for member, name in members.items() if name}
    for table in map(source.table(folder, MANIFEST).table, _DEPENDENCIES):
        for name in table:
            local, alias = _LOCAL.fullmatch(table.text(name)), _ALIAS.match(table.text(name))
            if local:
                yield join(folder, local[1])
            elif member := by_name.get(alias[1] if alias else name):
                yield member


def _root(source: Source, folder: str) -> str:
    return next((each for each in upwards(folder) if _in_workspace(source, each, folder)), folder)


@cache
def _members(source: Source, root: str) -> Mapping[str, str]:
    """Each member's package name, by its folder."""
    folders = (each for each in source.folders_with(MANIFEST) if _in_workspace(source, root, each))
    return {each: source.table(each, MANIFEST).text("name") for each in folders}


def _in_workspace(source: Source, root: str, folder: str) -> bool:
    patterns = source.table(root, "pnpm-workspace.yaml").texts("packages")
    if not patterns:
        manifest = source.table(root, MANIFEST)
        if isinstance(manifest.values.get("workspaces"), dict):
            patterns = manifest.table("workspaces").texts("packages")
        else:
            patterns = manifest.texts("workspaces")
    return bool(patterns) and is_member(folder, root, patterns)


def _manager(source: Source, root: str, pinned: str, version: str) -> Manager | None:
    modern = source.has(root, ".yarnrc.yml") or "\n__metadata:" in source.text(root, "yarn.lock")
    if pinned == "yarn" and version:
        modern = not version.startswith("1.")
    known = (PNPM, YARN if modern else YARN_1, NPM)
    if pinned:
        return next((each for each in known if each.program == pinned), None)
    if locked := [each for each in known if source.has(root, *each.lockfiles)]:
        return locked[0]
    if source.has(root, *_OTHER_LOCKFILES):
        return None
    return PNPM if source.has(root, "pnpm-workspace.yaml") else YARN if modern else NPM


def _install_tool(source: Source, root: str, manager: Manager, version: str) -> list[str]:
    """Steps that install a missing manager. Yarn 1 runs a newer Yarn only if that is committed."""
    package, usable = manager.package, source.on_path(manager.program)
    if manager is YARN and source.table(root, ".yarnrc.yml").text("yarnPath"):
        package, version = YARN_1.package, ""
    elif manager is YARN:
        usable = False
    if usable or not package:
        return []
    release = shlex.quote(f"{package}@{version}" if version else package)
    return [f"npm install --global --prefix ~/tools {release}"]


def _other_inputs(source: Source, folder: str) -> list[str]:
    """Local packages that an install copies, and the files that its scripts name."""
    manifest = source.table(folder, MANIFEST)
    paths = []
    for table in map(manifest.table, _DEPENDENCIES):
        versions = (table.text(name) for name in table)
        paths += [each.removeprefix("file:") for each in versions if each.startswith("file:")]
    patterns = [literal(each) + ("" if source.has(folder, each) else "/**") for each in paths]
    scripts = " ".join(manifest.table("scripts").text(name) for name in _INSTALL_SCRIPTS)
    patches = [
        table.text(name)
        for table in (
            manifest.table("pnpm", "patchedDependencies"),
            source.table(folder, "pnpm-workspace.yaml").table("patchedDependencies"),
        )
        for name in table
    ]
    named = (*re.split(r"[\s;&|\"']+", scripts), *patches)
    patterns += [literal(word) for word in named if source.has(folder, word)]
    if "@prisma/client" in _needs(manifest):
        patterns.append("**/*.prisma")
    if source.has(folder, "binding.gyp"):
        patterns += ["binding.gyp", "**/*.c", "**/*.cc", "**/*.cpp", "**/*.h"]
    return globs(folder, *patterns)


def _needs(manifest: Table) -> list[str]:
    return [name for kind in _DEPENDENCIES for name in manifest.table(kind)]


def _builds(source: Source, folder: str, members: Mapping[str, str], manager: Manager) -> list[str]:
    """Builds the workspace's packages that this one uses, each after those that it uses itself.

    `setup` cannot do this: its output is cached, and would be stale after a change to the sources.
    """
    seen, steps = {folder}, []

    def visit(package: str) -> None:
        for used in uses(source, package):
            if used in members and used not in seen:
                seen.add(used)
                visit(used)
        scripts = source.table(package, MANIFEST).table("scripts")
        if package != folder and scripts.text("build"):
            steps.append(f"({run_in(package, folder, f'{manager.program} run build')})")
        elif _BUILDS.search(scripts.text("prepare")):
            steps.append(f"({run_in(package, folder, f'{manager.program} run prepare')})")

    visit(folder)
    return steps


def _test(script: str, manager: Manager) -> str:
    """The test command, with a JUnit report if the script's last command can write one."""
    command = f"{manager.program} run test"
    last = re.split(r"&&|;|\|", script)[-1]
    if "reporter" in script:
        return command
    if re.match(r"\s*(cross-env +)?(\w+=\S* +)*vitest(\s|$)", last):
        options = f"--reporter=default --reporter=junit --outputFile.junit={REPORT}"
        return f"{command}{manager.before_arguments} {options}"
    # Node reads options after a file's name as more files, so these go in NODE_OPTIONS.
    if re.search(r"\b(node|tsx)\s(.*\s)?--test(\s|$)", last) and "NODE_OPTIONS" not in script:
        console = "--test-reporter=spec --test-reporter-destination=stdout"
        file = f"--test-reporter=junit --test-reporter-destination={REPORT}"
        return f'NODE_OPTIONS="$NODE_OPTIONS {console} {file}" {command}'
    return command

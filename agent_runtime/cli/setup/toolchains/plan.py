"""Turns the recipes of the packages in a worker's folder into that worker's settings."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from agent_runtime.cli.setup.toolchains.catalog import MANIFESTS, TOOLCHAINS
from agent_runtime.cli.setup.toolchains.dependencies import depends_on
from agent_runtime.cli.setup.toolchains.recipe import OWN_TOOLS, Recipe, globs, run_in
from agent_runtime.cli.setup.toolchains.source import (
    WHOLE,
    Source,
    is_product_code,
    join,
    relative,
    upwards,
)

_CHANGESETS = (".changeset", ".changes", ".yarn/versions", "changelog.d", "newsfragments")


@dataclass(frozen=True)
class WorkerPlan:
    folder: str
    allowlist: Sequence[str]
    setup: str
    setup_inputs: Sequence[str]
    checks: Sequence[str]
    depends_on: Sequence[str]
    reports: Sequence[str]
    env: Mapping[str, str]
    notes: Sequence[str]
    """Advice for the user, which is printed and written into the config as comments."""


@dataclass(frozen=True)
class _Package:
    language: str
    folder: str
    recipe: Recipe


def plan(source: Source, folder: str) -> WorkerPlan:
    packages = _packages(source, folder)
    own = [folder, *_inner(source, folder), *(each.folder for each in packages)]
    recipes = [each.recipe for each in packages]
    setups = _unique(run_in(r.root, folder, " && ".join(r.setup)) for r in recipes if r.setup)
    checks = [run_in(p.folder, folder, p.recipe.check) for p in packages if p.recipe.check]
    env = {name: value for each in recipes for name, value in each.env.items()}
    if path := _unique(entry for each in recipes for entry in each.path):
        env["PATH"] = ":".join([*path, "$PATH"])
    return WorkerPlan(
        folder=folder,
        allowlist=_unique([*globs(folder, "**"), *_shared(source, folder, packages)]),
        setup=" && ".join(f"({each})" if setups[1:] else each for each in setups),
        setup_inputs=_unique(entry for each in recipes if each.setup for entry in each.inputs),
        checks=checks,
        depends_on=depends_on(source, folder, own),
        reports=_unique(entry for each in recipes for entry in each.reports),
        env=env,
        notes=_unique(_notes(source, recipes)),
    )


def _packages(source: Source, folder: str) -> list[_Package]:
    """The folder's own packages, and those inside it that their checks do not cover.

    With neither, the folder is a part of the package above it.
    """
    found = list(_at(source, folder))
    for inner in _inner(source, folder):
        tested = {p.language for p in found if p.recipe.check and p.folder in upwards(inner)}
        found += [each for each in _at(source, inner) if each.language not in tested]
    if found:
        return found
    return list(_at(source, source.nearest(folder, *MANIFESTS) or folder))


def _inner(source: Source, folder: str) -> list[str]:
    below = (each for each in source.folders_with(*MANIFESTS) if folder in upwards(each)[1:])
    return [each for each in below if is_product_code(PurePosixPath(relative(each, folder)))]


def _at(source: Source, folder: str) -> Iterator[_Package]:
    settled = set()
    for toolchain in TOOLCHAINS:
        offered = toolchain.language not in settled and source.has(folder, *toolchain.manifests)
        if offered and (recipe := toolchain.recipe(source, folder)):
            settled.add(toolchain.language)
            yield _Package(toolchain.language, folder, recipe)


def _shared(source: Source, folder: str, packages: Iterable[_Package]) -> Iterator[str]:
    """Globs for the lockfiles and changesets that a worker must change outside its folder."""
    for package in packages:
        root = package.recipe.root
        if folder in upwards(package.folder) and folder not in upwards(root):
            yield from globs(root, *package.recipe.lockfiles)
            for above in _unique([root, WHOLE]):
                present = (name for name in _CHANGESETS if source.below(join(above, name)))
                yield from globs(above, *(f"{name}/**" for name in present))


def _notes(source: Source, recipes: Sequence[Recipe]) -> Iterator[str]:
    if not recipes:
        yield (
            "No toolchain was recognised. Add `setup` to install its dependencies, with "
            "`setup_network = true`, and `checks` to run its tests."
        )
    elif not any(each.check for each in recipes):
        yield "No test command was found. Add one under `checks`."
    for recipe in recipes:
        if not source.on_path(recipe.program):
            yield f"{recipe.program} is not on PATH. Install it before you start Simdeong."
        if OWN_TOOLS in recipe.path:
            yield "Its package manager was not found on PATH, so `setup` installs a copy first."
        yield from recipe.notes


def _unique(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))

"""A worker's `dependsOn`: the repository's other packages that its own packages use."""

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import PurePosixPath

from agent_runtime.cli.setup.toolchains.catalog import MANIFESTS, TOOLCHAINS
from agent_runtime.cli.setup.toolchains.recipe import globs, literal
from agent_runtime.cli.setup.toolchains.source import (
    WHOLE,
    Source,
    is_product_code,
    join,
    upwards,
)


def depends_on(source: Source, folder: str, packages: Iterable[str]) -> list[str]:
    """Globs for all that the packages use outside the folder, directly or through one another."""
    waiting, used = list(packages), set[str]()
    while waiting:
        new = _uses(source, waiting.pop()) - used
        used |= new
        waiting += new
    outside = {path for path in used if folder not in upwards(path)}
    above = outside.intersection(upwards(folder))
    beside = outside - above
    found = [pattern for path in above for pattern in _without_inner_packages(source, path)]
    for path in beside:
        if beside.isdisjoint(upwards(path)[1:]):
            found += globs(WHOLE, literal(path)) if path in source.files else globs(path, "**")
    return sorted(set(found))


@cache
def _uses(source: Source, package: str) -> frozenset[str]:
    toolchains = (each for each in TOOLCHAINS if source.has(package, *each.manifests))
    paths = {path for each in toolchains for path in each.uses(source, package)} - {package}
    return frozenset(path for path in paths if path in source.files or source.below(path))


def _without_inner_packages(source: Source, folder: str) -> Iterator[str]:
    """For a package around the worker's, such as the root: `**` would match every other too."""
    inner = {each for each in source.folders_with(*MANIFESTS) if folder in upwards(each)[1:]}
    if not inner:
        yield from globs(folder, "**")
        return
    files = source.below(folder)
    if any("/" not in file for file in files):
        yield from globs(folder, "*")
    for name in {file.partition("/")[0] for file in files if "/" in file}:
        if is_product_code(PurePosixPath(name)) and join(folder, name) not in inner:
            yield from _without_inner_packages(source, join(folder, name))

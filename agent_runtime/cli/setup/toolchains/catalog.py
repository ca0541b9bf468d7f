"""The toolchains that `simdeong init` knows. To add one, write its recipe and give it a row."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from agent_runtime.cli.setup.toolchains import cargo, go, gradle, maven, node, pip, poetry, uv
from agent_runtime.cli.setup.toolchains.python import PYPROJECT
from agent_runtime.cli.setup.toolchains.recipe import Recipe
from agent_runtime.cli.setup.toolchains.source import Source


@dataclass(frozen=True)
class Toolchain:
    language: str
    manifests: Sequence[str]
    """`recipe` is called for a folder that has one of these files."""
    recipe: Callable[[Source, str], Recipe | None]
    """If it returns None, the language's next toolchain is tried."""
    uses: Callable[[Source, str], Iterable[str]]
    """The paths of the packages that a folder's manifest depends on. They need not exist."""


TOOLCHAINS = (
    Toolchain("python", [PYPROJECT], uv.recipe, uv.uses),
    Toolchain("python", [PYPROJECT], poetry.recipe, poetry.uses),
    Toolchain("python", [PYPROJECT, "setup.py", *pip.MAIN_FILES], pip.recipe, pip.uses),
    Toolchain("javascript", [node.MANIFEST], node.recipe, node.uses),
    Toolchain("rust", [cargo.MANIFEST], cargo.recipe, cargo.uses),
    Toolchain("go", ["go.mod"], go.recipe, go.uses),
    Toolchain("java", gradle.MANIFESTS, gradle.recipe, gradle.uses),
    Toolchain("java", [maven.MANIFEST], maven.recipe, maven.uses),
)

MANIFESTS = frozenset(name for each in TOOLCHAINS for name in each.manifests)

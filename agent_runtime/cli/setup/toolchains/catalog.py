"""The toolchains that `simdeong init` knows. To add one, write its recipe and give it a row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from agent_runtime.cli.setup.toolchains import cargo, go, gradle, maven, node, pip, poetry, uv
from agent_runtime.cli.setup.toolchains.python import PYPROJECT
from agent_runtime.cli.setup.toolchains.recipe import Recipe
from agent_runtime.cli.setup.toolchains.source import Source


@dataclass(frozen=True)
class Toolchain:
    language: str
    manifests: Sequence[str]
    """A folder with one of these files is offered to `recipe`."""
    recipe: Callable[[Source, str], Recipe | None]
    """None leaves the folder to the language's next row."""


TOOLCHAINS = (
    Toolchain("python", [PYPROJECT], uv.recipe),
    Toolchain("python", [PYPROJECT], poetry.recipe),
    Toolchain("python", [PYPROJECT, "setup.py", *pip.MAIN_FILES], pip.recipe),
    Toolchain("javascript", [node.MANIFEST], node.recipe),
    Toolchain("rust", [cargo.MANIFEST], cargo.recipe),
    Toolchain("go", ["go.mod"], go.recipe),
    Toolchain("java", gradle.MANIFESTS, gradle.recipe),
    Toolchain("java", [maven.MANIFEST], maven.recipe),
)

MANIFESTS = frozenset(name for each in TOOLCHAINS for name in each.manifests)

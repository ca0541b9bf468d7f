"""What a trusted commit says about the files of a checkout."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from agent_runtime.workspace import ignores, trees
from agent_runtime.workspace.attributes import Attributes
from agent_runtime.workspace.git import Git
from agent_runtime.workspace.trees import Entry


@dataclass(frozen=True)
class Layout:
    tree: str
    ignores: bytes
    attributes: Attributes
    submodules: list[Entry]

    @classmethod
    async def read(cls, store: Git, tree: str, folder: Path, lfs: Path) -> Self:
        """`folder` and `lfs` are passed on to `Attributes.of`."""
        listing = await trees.Listing.of(store, tree)

        async def texts(name: str) -> dict[str, bytes]:
            files = listing.entries(mode=r"100\d+", name=name)
            folders = (file.path.rpartition("/")[0] for file in files)
            return dict(zip(folders, await trees.contents(store, files), strict=True))

        return cls(
            tree,
            ignores.flattened(await texts(".gitignore")),
            Attributes.of(await texts(".gitattributes"), store, folder, lfs),
            listing.entries(mode=trees.SUBMODULE),
        )

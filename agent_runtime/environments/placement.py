"""Puts an environment into a checkout, so that writes there never reach the shared copy.

Small paths are copied. A large folder is mounted as an overlay, whose upper layer belongs to the
checkout.
"""

import contextlib
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from pydantic import BaseModel

from agent_runtime.core.storage import remove_tree, write_atomically
from agent_runtime.core.threads import to_thread_uncancelled
from agent_runtime.core.view import WORKSPACE, Mount
from agent_runtime.engines import filesystem
from agent_runtime.environments.environment import Environment
from agent_runtime.workspace import files, isolation, trees
from agent_runtime.workspace.checkout import ENVIRONMENT, Checkout


class Placed(BaseModel, frozen=True):
    name: str
    base: str
    source: Path | None = None
    mounted: tuple[str, ...] = ()
    home_mounted: bool = False
    unignored: tuple[str, ...] = ()
    """What `setup` made that an agent could take for part of its change."""
    granted_hosts: tuple[str, ...] = ()


class Placement:
    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self._folder = checkout.folder / ENVIRONMENT
        self.home = self._folder / "home"

    @property
    def placed(self) -> Placed | None:
        with contextlib.suppress(OSError, ValueError):
            return Placed.model_validate_json((self._folder / "placed.json").read_bytes())
        return None

    async def holds(self, name: str, tree: str) -> bool:
        """Whether environment `name` is in place, and the branch tracks none of its paths yet."""
        placed, state = self.placed, self._checkout.state
        if placed is None or placed.name != name:
            return False
        return placed.base == state.base or (await self._tracked(tree)).isdisjoint(state.set_aside)

    def mounts(self, writable: bool) -> tuple[Mount, ...]:
        """The checkout's mounts, plus those of its environment."""
        found, placed = list(self._checkout.mounts(writable)), self.placed
        if placed is None or (placed.source and not placed.source.is_dir()):
            return tuple(found)
        home = Mount(self.home, filesystem.HOME, writable=True)
        if source := placed.source:
            for name, layer in self._layers(placed).items():
                if isolation.make_folder(self._checkout.path / name):
                    found.append(
                        Mount(source / "files" / name, f"{WORKSPACE}/{name}", writable, layer)
                    )
            if placed.home_mounted:
                home = Mount(source / "home", filesystem.HOME, writable=True, layer=self.home)
        return (*found, home) if writable else tuple(found)

    def written(self) -> dict[str, Path]:
        """For each mounted folder, the overlay layer with the files that commands wrote there."""
        layers = self._layers(placed) if (placed := self.placed) else {}
        return {name: layer / "upper" for name, layer in layers.items()}

    async def clear(self, tree: str) -> set[str]:
        """Removes the current environment. Returns every path that the tree tracks."""
        tracked = await self._tracked(tree)
        await to_thread_uncancelled(self._clear, tracked)
        return tracked

    async def put(self, environment: Environment, tree: str, *, overlay: bool) -> None:
        """The checkout must be at `tree`, and no sandbox may have it mounted."""
        contents, repository = environment.contents, self._checkout.repository
        tracked = await self.clear(tree)
        made = list(_untracked(environment.files, contents.made, tracked))
        await self._checkout.set_aside(made)
        placed = Placed(
            name=environment.folder.name,
            base=self._checkout.state.base,
            source=environment.folder,
            mounted=tuple(name for name in made if overlay and name in contents.large),
            home_mounted=overlay and contents.large_home,
            granted_hosts=contents.granted_hosts,
            unignored=tuple(name for name in made if contents.made.get(name)),
        )
        await to_thread_uncancelled(self._fill, environment, made, placed)
        if contents.base:
            # Or a build tool that compares mtimes would treat what `setup` compiled as up to date.
            edits = await trees.edits(repository.git, await repository.tree_of(contents.base), tree)
            await to_thread_uncancelled(self._touch, [edit.path for edit in edits])
        self.record(placed)

    async def apply_edits(self, environment: Environment, tree: str) -> None:
        """Repeats `setup`'s edits to tracked files, for those that `tree` has not changed."""
        edited = environment.contents.edited
        for entry in await trees.entries(self._checkout.repository.git, tree):
            if edited.get(entry.path) == entry.oid and self._make_way(entry.path):
                with contextlib.suppress(FileNotFoundError):  # `setup` deleted the file.
                    _copy(environment.files / entry.path, self._checkout.path / entry.path)

    def record(self, placed: Placed) -> None:
        write_atomically(
            self._folder / "placed.json", placed.model_dump_json().encode(), durable=False
        )

    async def _tracked(self, tree: str) -> set[str]:
        paths = {entry.path for entry in await trees.entries(self._checkout.repository.git, tree)}
        return paths | trees.folders(paths)

    def _layers(self, placed: Placed) -> dict[str, Path]:
        return {name: self._folder / str(index) for index, name in enumerate(placed.mounted)}

    def _clear(self, tracked: Collection[str]) -> None:
        (self._folder / "placed.json").unlink(missing_ok=True)
        remove_tree(self._folder)
        self.home.mkdir(parents=True)
        root = self._checkout.path
        for name in list(_untracked(root, self._checkout.state.set_aside, tracked)):
            if files.is_folder((root / name).parent):
                remove_tree(root / name)

    def _fill(self, environment: Environment, made: Collection[str], placed: Placed) -> None:
        for name in made:
            if self._make_way(name) and name not in placed.mounted:
                _copy(environment.files / name, self._checkout.path / name)
        layers = list(self._layers(placed).values())
        if placed.home_mounted:
            layers.append(self.home)
        else:
            _copy(environment.home, self.home)
        for layer in layers:
            for part in ("upper", "work"):
                (layer / part).mkdir(parents=True)

    def _make_way(self, name: str) -> bool:
        """Clears the path and makes its parents. False if a file or link has replaced a parent."""
        if free := isolation.make_folder((path := self._checkout.path / name).parent):
            remove_tree(path)
        return free

    def _touch(self, names: Collection[str]) -> None:
        for path in (self._checkout.path / name for name in names):
            if files.is_direct(path) and path.is_file():
                os.utime(path)


def _untracked(root: Path, names: Iterable[str], tracked: Collection[str]) -> Iterator[str]:
    """Yields the untracked names, and the untracked contents of folders that are now tracked."""
    for name in names:
        if name not in tracked:
            yield name
        elif files.is_folder(root / name):
            inside = (f"{name}/{each.name}" for each in (root / name).iterdir())
            yield from _untracked(root, inside, tracked)


def _copy(source: Path, target: Path) -> None:
    if files.is_folder(source):
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
    else:
        shutil.copy2(source, target, follow_symlinks=False)

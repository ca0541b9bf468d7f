"""Which parts of a checkout a sandbox sees, and which it can write."""

import contextlib
import posixpath
from collections.abc import Iterator
from pathlib import Path

from agent_runtime.core.storage import remove_tree
from agent_runtime.core.view import WORKSPACE, Mount
from agent_runtime.policy.scopes import Scope, fixed_part
from agent_runtime.workspace import files
from agent_runtime.workspace.agent_git import HISTORY

_PIN = ".simdeong-pin"


def mounts(root: Path, history: Path, scope: Scope, writable: bool) -> tuple[Mount, ...]:
    parts = writable_parts(root, scope) if writable else []
    found = [
        Mount(root, WORKSPACE, root in parts),
        Mount(root / ".git", f"{WORKSPACE}/.git", writable),
    ]
    found += [Mount(p, f"{WORKSPACE}/{p.relative_to(root)}", True) for p in parts if p != root]
    if scope.isolation != "sparse":
        found.append(Mount(history, posixpath.join(posixpath.dirname(WORKSPACE), HISTORY)))
    return tuple(found)


def writable_parts(root: Path, scope: Scope) -> list[Path]:
    """Only the outermost paths: an agent could replace an inner one's parent with a link."""
    if scope.isolation != "readonly":
        return [root]
    parts = {_mount_point(root, entry) for entry in scope.writable}
    found = {part for part in parts if part}
    return sorted(part for part in found if found.isdisjoint(part.parents))


def make_folder(path: Path) -> bool:
    """False where a file or a link is in the way."""
    if files.is_direct(path):
        with contextlib.suppress(FileExistsError, NotADirectoryError):
            path.mkdir(parents=True, exist_ok=True)
            return True
    return False


@contextlib.contextmanager
def pinned(folders: list[Path]) -> Iterator[None]:
    """Keeps git from removing folders that it empties, which would break a warm engine's mounts."""
    pins = [folder / _PIN for folder in folders if files.is_folder(folder)]
    for pin in pins:
        remove_tree(pin)
        pin.touch(exist_ok=False)
    try:
        yield
    finally:
        for pin in pins:
            if files.is_folder(pin.parent):
                pin.unlink(missing_ok=True)


def _mount_point(root: Path, entry: str) -> Path | None:
    path = root / fixed_part(entry)
    if fixed_part(entry) == entry:
        # Editors save by renaming, which needs a writable folder; but never open up the root.
        if path.parent == root and files.is_direct(path) and path.is_file():
            return path
        path = path.parent
    return path if make_folder(path) else None

"""Puts collected files in a folder of the runtime's own."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path

from write_agents.collection import File


def publish(files: Iterable[File], folder: Path) -> None:
    """Nothing is replaced until all is on disk, and a reader never sees half a file.

    Raises OSError, as when a path is a folder that an earlier run made.
    """
    ready: list[tuple[Path, Path]] = []
    try:
        for file in files:
            target = folder / file.path
            if not target.resolve().is_relative_to(folder.resolve()):
                raise PermissionError(f"{file.path} leads outside {folder}")
            if target.is_dir():
                raise IsADirectoryError(f"{file.path} is already a folder in {folder}")
            target.parent.mkdir(parents=True, exist_ok=True)
            # No declared name starts with a dot.
            draft = target.with_name(f".{secrets.token_hex(8)}.part")
            ready.append((draft, target))
            with draft.open("xb") as out:
                out.write(file.content)
                out.flush()
                os.fsync(out.fileno())
        for draft, target in ready:
            draft.replace(target)
    finally:
        for draft, _ in ready:
            draft.unlink(missing_ok=True)

"""Writes a backup while the runtime keeps running.

Rows are saved before files. A file is written before any row refers to it, so none is missed.
"""

import os
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from agent_runtime.cli.archive import FORMAT, MANIFEST, Manifest, rows
from agent_runtime.cli.checks.database import sqlite_file
from agent_runtime.core.config import Config
from agent_runtime.core.database import Database
from agent_runtime.core.errors import Invalid
from agent_runtime.core.schema import now
from agent_runtime.core.storage import Storage
from agent_runtime.workspace import submodules


async def back_up(config: Config, target: Path) -> Manifest:
    """Writes the backup atomically, readable only by its owner."""
    storage = Storage(config.data_dir)
    if (file := sqlite_file(config)) and not file.exists():
        raise Invalid(f"{file} does not exist, so there is nothing to back up.")
    if target.resolve().is_relative_to(storage.root):
        raise Invalid(f"{target} is among what is backed up. Choose another folder.")
    db = Database(config.database)
    try:
        with tempfile.NamedTemporaryFile(dir=target.parent, prefix=".part-", delete=False) as part:
            try:
                with ZipFile(part, "w", ZIP_DEFLATED, compresslevel=1) as archive:
                    revision, counts = await db.read(rows.dump, archive)
                    files = _pack_files(archive, storage)
                    manifest = Manifest(
                        format=FORMAT, revision=revision, created_at=now(), rows=counts, files=files
                    )
                    archive.writestr(MANIFEST, manifest.model_dump_json(indent=2))
                part.flush()
                os.fsync(part)
                Path(part.name).replace(target)
            finally:
                Path(part.name).unlink(missing_ok=True)
    except OSError as error:
        ours = ".part-" in str(error.filename or ".part-")
        where = target if ours else error.filename
        raise Invalid(f"No backup was written. {where}: {error.strerror}.") from None
    finally:
        await db.close()
    return manifest


def _pack_files(archive: ZipFile, storage: Storage) -> int:
    rebuilt = {storage.checkouts, storage.environments, storage.scratch, storage.lock}
    left_out = {*rebuilt, storage.repositories}
    paths = (
        path
        for path in _walk(storage.root, left_out)
        # An engine's SQLite indexes may be mid-write, and it rebuilds them from its sessions.
        if not (".sqlite" in path.name and path.is_relative_to(storage.conversations))
    )
    count = sum(_pack(archive, storage, path) for path in paths)
    for repository in storage.repositories.glob("*"):
        count += sum(_pack(archive, storage, path) for path in _of_git(repository))
    return count


def _of_git(repository: Path) -> Iterator[Path]:
    """Refs before objects, and loose before packed, so that nothing git moves meanwhile is lost."""
    folders = [repository / "work", repository / "history"]
    stores = [each / "objects" for each in folders]
    packed_refs = [each / "packed-refs" for each in folders]
    for folder in folders:
        paths = _walk(folder, {*stores, *packed_refs})
        yield from (path for path in paths if path.suffix != ".lock")
    yield from packed_refs
    for store in stores:
        seen: set[Path] = set()
        # A repack can move an object from ahead of the walk to behind it.
        while new := sorted(set(_walk(store, ())) - seen):
            seen.update(new)
            yield from (path for path in new if "tmp" not in str(path.relative_to(store)))
            if set(_walk(store / "pack", ())) <= seen:
                break
    # A snapshot can refer to an edit to a submodule, which is stored only in these folders.
    yield from _walk(repository / submodules.EDITS, ())
    for submodule in repository.glob("submodules/*"):
        yield from _of_git(submodule)


def _walk(folder: Path, left_out: Collection[Path]) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder, onerror=_unless_gone):
        folders[:] = [name for name in folders if Path(parent, name) not in left_out]
        yield from (path for name in names if (path := Path(parent, name)) not in left_out)


def _unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


def _pack(archive: ZipFile, storage: Storage, path: Path) -> bool:
    """Adds a regular file. Skips the links and non-UTF-8 names that an agent can leave."""
    name = f"files/{path.relative_to(storage.root)}"
    try:
        name.encode()
        if not stat.S_ISREG(path.lstat().st_mode):
            return False
        source = os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")
    except (FileNotFoundError, UnicodeEncodeError):
        return False
    with source, archive.open(name, "w", force_zip64=True) as packed:
        shutil.copyfileobj(source, packed)
    return True

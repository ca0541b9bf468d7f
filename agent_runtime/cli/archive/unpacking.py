"""Restores a backup into an empty installation, wholly or not at all."""

import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from zipfile import BadZipFile, ZipFile

from sqlalchemy import inspect
from sqlalchemy.exc import DBAPIError

from agent_runtime.cli.archive import FORMAT, MANIFEST, Manifest, rows
from agent_runtime.cli.checks.database import sqlite_file
from agent_runtime.core import migrate
from agent_runtime.core.config import Config
from agent_runtime.core.database import Database
from agent_runtime.core.errors import Conflict, Invalid
from agent_runtime.core.storage import Storage, locked, remove_tree
from migrations import HEAD

_DAMAGE = (BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError)


async def restore(config: Config, source: Path) -> Manifest:
    storage = Storage(config.data_dir)
    with _explained(source), ZipFile(source) as archive:
        manifest = _verified(archive, source)
        if any(path.is_file() and path != storage.lock for path in storage.root.rglob("*")):
            raise Conflict(f"{storage.root} is not empty. Move it away, or set another `data_dir`.")
        file = sqlite_file(config)
        made = [
            each for each in (config.data_dir, storage.root, file) if each and not each.exists()
        ]
        try:
            await _fill(config, storage, archive, manifest)
        except BaseException:
            for path in made:
                remove_tree(path)
            raise
    return manifest


@contextmanager
def _explained(source: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        detail = str(error).partition("\n")[0] or "it ends early"
        cause = f"{source} is damaged, or is no backup: {detail}."
    except DBAPIError as error:
        cause = f"The database refused the backup's rows: {error.orig}."
    except OSError as error:
        cause = f"{error.filename or source}: {error.strerror}."
    else:
        return
    raise Invalid(f"{cause} Nothing was changed.")


def _verified(archive: ZipFile, source: Path) -> Manifest:
    manifest = Manifest.model_validate_json(archive.read(MANIFEST))
    if manifest.format > FORMAT or manifest.revision > HEAD:
        raise Invalid(f"A newer Simdeong wrote {source}. Upgrade Simdeong, then restore it.")
    if broken := archive.testzip():
        raise BadZipFile(f"{broken} fails its checksum")
    if len(_files(archive)) != manifest.files:
        raise BadZipFile("files are missing")
    return manifest


def _files(archive: ZipFile) -> dict[str, PurePosixPath]:
    names = [name for name in archive.namelist() if name.startswith("files/") and name[-1] != "/"]
    paths = {name: PurePosixPath(name).relative_to("files") for name in names}
    if any(".." in path.parts for path in paths.values()):
        raise BadZipFile("a path leads out of the data directory")
    return paths


async def _fill(config: Config, storage: Storage, archive: ZipFile, manifest: Manifest) -> None:
    async with AsyncExitStack() as stack:
        db = Database(config.database)
        stack.push_async_callback(db.close)
        if await db.read(lambda conn: inspect(conn).get_table_names()):
            raise Conflict("The database is not empty. Restore into a new one, without tables.")
        stack.enter_context(locked(storage))
        async with AsyncExitStack() as undo:
            undo.callback(remove_tree, storage.root)
            undo.push_async_callback(db.connected, rows.drop_all)
            _unpack(archive, storage.root)
            await db.connected(partial(migrate.upgrade, to=manifest.revision))
            await db.transact(rows.load, archive, manifest.rows)
            await db.connected(migrate.upgrade)
            undo.pop_all()


def _unpack(archive: ZipFile, root: Path) -> None:
    for name, path in _files(archive).items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        with archive.open(name) as packed, (root / path).open("wb") as file:
            os.fchmod(file.fileno(), 0o600)
            shutil.copyfileobj(packed, file)

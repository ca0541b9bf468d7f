"""Two trees of a run's change, as a page shows them. A page is made once for all its viewers."""

import asyncio
import hashlib
import io
from collections import OrderedDict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, Self

from agent_runtime.changes.store import Revision
from agent_runtime.core.errors import Conflict, NotFound, TooLarge
from agent_runtime.core.sentences import say
from agent_runtime.execution import changed_files
from agent_runtime.execution.runtime import Runtime
from agent_runtime.runs.run import Run
from agent_runtime.web import diffs
from agent_runtime.web.diffs import File, Patch
from agent_runtime.workspace import generated

MAX_PICTURED_FILES = 20
_KEPT_PAGES = 8
_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".avif", ".bmp", ".ico", ".svg")

Side = Literal["before", "after"]


@dataclass(frozen=True)
class Comparison:
    project: str
    base: str
    """The commit whose `.gitattributes` count. No agent has edited them."""
    before: str
    after: str
    guarded: bool

    @classmethod
    def of_run(cls, runtime: Runtime, run: Run) -> Self | None:
        if not (diff := run.diff):
            return None
        return cls(run.project, diff.base, diff.base, diff.tree, runtime.is_guarded(run))

    @classmethod
    def of_revision(cls, project: str, revision: Revision, *, since_last: bool) -> Self | None:
        before = revision.since_last and revision.since_last.tree if since_last else revision.base
        return cls(project, revision.base, before, revision.tree, True) if before else None


@dataclass(frozen=True)
class Picture:
    side: Side
    size: int
    pixels: tuple[int, int] | None


@dataclass(frozen=True)
class Shown(Patch):
    guarded: bool
    truncated: bool
    """The patch itself ends early, as one that has not passed the guard may."""
    pictures: Mapping[str, list[Picture]]
    """By a file's id. An image that is not here is shown on its own page."""

    def is_image(self, file: File) -> bool:
        return self.guarded and _is_image(file)


NOTHING = Shown((), 0, 0, 0, 0, guarded=False, truncated=False, pictures={})
_kept: OrderedDict[tuple[Comparison, bytes, str | None, int], Shown] = OrderedDict()


async def page(
    runtime: Runtime, comparison: Comparison, file_id: str | None = None, start: int = 0
) -> Shown:
    """The files from `start` on, or one file's rows from `start` on."""
    patch = await _patch(runtime, comparison)
    # The same trees give another patch once there is a further secret to mask.
    digest = await asyncio.to_thread(lambda: hashlib.sha256(patch).digest())
    key = comparison, digest, file_id, start
    shown = _kept.get(key) or await _page(runtime, comparison, patch, file_id, start)
    _kept[key] = shown
    _kept.move_to_end(key)
    while len(_kept) > _KEPT_PAGES:
        _kept.popitem(last=False)
    return shown


async def content(
    runtime: Runtime, comparison: Comparison, file_id: str, side: Side
) -> tuple[str, bytes]:
    """A file's path and bytes on one side. Only the guard has looked inside a binary file."""
    files = await asyncio.to_thread(diffs.files_of, await _patch(runtime, comparison))
    return await _read(
        runtime, comparison, _find(files if comparison.guarded else [], file_id), side
    )


async def _patch(runtime: Runtime, comparison: Comparison) -> bytes:
    repository = runtime.repositories[comparison.project]
    trees = comparison.before, comparison.after
    return await runtime.patches.get(repository, *trees, guarded=comparison.guarded)


async def _page(
    runtime: Runtime, comparison: Comparison, patch: bytes, file_id: str | None, start: int
) -> Shown:
    repository = runtime.repositories[comparison.project]
    files = await asyncio.to_thread(diffs.files_of, patch)
    if file_id:
        made = await asyncio.to_thread(diffs.page_of_file, patch, _find(files, file_id), start)
    else:
        names = (name for file in files[start : start + diffs.MAX_FILES] for name in file.names)
        declared = await generated.declared(repository.git, comparison.base, names)
        made = await asyncio.to_thread(diffs.page, patch, files, declared, start)
    images = [file for file in made.files[: made.drawn] if comparison.guarded and _is_image(file)]
    pictures = {
        file.id: await _pictures(runtime, comparison, file) for file in images[:MAX_PICTURED_FILES]
    }
    truncated = not comparison.guarded and await runtime.patches.is_cut(
        repository, comparison.before, comparison.after
    )
    return Shown(**vars(made), guarded=comparison.guarded, truncated=truncated, pictures=pictures)


def _find(files: list[File], file_id: str) -> File:
    for file in files:
        if file.id == file_id:
            return file
    raise NotFound(say("changed_file.untouched", path=file_id))


def _is_image(file: File) -> bool:
    is_file = not {"symlink", "submodule"}.intersection(file.notes)
    return file.edited and is_file and file.path.lower().endswith(_IMAGES)


async def _read(
    runtime: Runtime, comparison: Comparison, file: File, side: Side
) -> tuple[str, bytes]:
    before = comparison.before, file.old_path or file.path
    tree, path = before if side == "before" else (comparison.after, file.path)
    repository = runtime.repositories[comparison.project]
    return path, await changed_files.read(runtime, repository, tree, path)


async def _pictures(runtime: Runtime, comparison: Comparison, file: File) -> list[Picture]:
    pictures = []
    sides: dict[Side, str] = {"before": "new", "after": "deleted"}
    for side, absent in sides.items():
        if file.status != absent:
            with suppress(NotFound, TooLarge, Conflict):
                _, data = await _read(runtime, comparison, file, side)
                pictures.append(Picture(side, len(data), await asyncio.to_thread(_pixels, data)))
    return pictures


def _pixels(data: bytes) -> tuple[int, int] | None:
    """From the header alone: no image is decoded."""
    from PIL import Image

    with suppress(OSError, ValueError, Image.DecompressionBombError):
        return Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP", "BMP")).size
    return None

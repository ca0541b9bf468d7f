"""A run's files as HTTP responses, for the API and for signed links."""

import asyncio
import hashlib
import shutil
import tempfile
import unicodedata
import zipfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse

from agent_runtime.core.errors import NotFound, SimdeongError
from agent_runtime.core.storage import Storage
from agent_runtime.execution import links
from agent_runtime.execution.runtime import Runtime
from agent_runtime.runs import store as runs
from agent_runtime.runs.results import Artifact
from agent_runtime.runs.run import Run
from agent_runtime.web import rendering
from agent_runtime.workflows.write import WriteOptions
from write_agents import media_type

router = APIRouter()

_PAGE = "download"
# An agent wrote these files. A browser saves them; if it shows one all the same, the sandbox gives
# it an origin of its own and no script.
_HEADERS = {
    "Content-Security-Policy": "sandbox; default-src 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "private, no-cache",
}


@router.api_route(f"/{_PAGE}/{{token:path}}", methods=["GET", "HEAD"], include_in_schema=False)
async def download(request: Request, token: str) -> Response:
    try:
        return await _download(request, token)
    except SimdeongError as error:
        # A browser that follows a link asks for HTML by name. Programs get the problem as JSON.
        if "text/html" not in request.headers.get("accept", "").lower():
            raise
        code = "gone" if isinstance(error, NotFound) else error.code
        return await asyncio.to_thread(rendering.page, request, "refusal", error.status, code=code)


async def _download(request: Request, token: str) -> Response:
    runtime: Runtime = request.app.state.runtime
    (run_id, *path), _ = links.verify(runtime, _PAGE, token)
    run = await runtime.db.read(runs.get, run_id)
    if path:
        return one_file(runtime.storage, request, run, path[0])
    return await all_files(runtime.storage, request, run)


def download_link(runtime: Runtime, run: Run, path: str | None) -> str:
    """A signed link to one file, or without a path to the zip of all of them."""
    if path is None:
        _files_of(run)
        return links.link(runtime, _PAGE, run.id)
    return links.link(runtime, _PAGE, run.id, find_file(run, path).path)


def one_file(storage: Storage, request: Request, run: Run, path: str) -> Response:
    file = find_file(run, path)
    return _file_response(
        request, blob_of(storage, file), PurePosixPath(file.path).name, file.sha256
    )


async def all_files(storage: Storage, request: Request, run: Run) -> Response:
    files = _files_of(run)
    sources = [(file.path, blob_of(storage, file)) for file in files]
    key = hashlib.sha256("".join(file.model_dump_json() for file in files).encode()).hexdigest()
    if not (archive := storage.blob(key)).exists():
        await asyncio.to_thread(_pack, sources, archive, storage.scratch)
    name = WriteOptions.of(run).topic if run.kind == "write" else run.id
    return _file_response(request, archive, f"{name}.zip", key)


def from_memory(path: str, content: bytes) -> Response:
    name = quote(PurePosixPath(path).name, safe="", errors="replace")
    headers = {**_HEADERS, "Content-Disposition": f"attachment; filename*=utf-8''{name}"}
    return Response(content, headers={**headers, "Content-Type": _inert_type(path)})


def _inert_type(path: str) -> str:
    """Only an image is named as what it is: a repository's script must not pass for ours."""
    kind = media_type(path)
    return kind if kind.startswith("image/") else "application/octet-stream"


def _files_of(run: Run) -> Sequence[Artifact]:
    report = run.report
    if not (files := (*report.artifacts, *report.evidence, *report.shown_files)):
        raise NotFound("This run has no files to download.")
    return files


def find_file(run: Run, path: str) -> Artifact:
    wanted = unicodedata.normalize("NFC", path)
    for file in _files_of(run):
        if unicodedata.normalize("NFC", file.path) == wanted:
            return file
    raise NotFound("This run has no such file. Its result lists those that it has.")


def blob_of(storage: Storage, file: Artifact) -> Path:
    if not (blob := storage.blob(file.sha256)).is_file():
        raise NotFound(f"{file.path} is no longer kept.")
    return blob


def _pack(sources: Sequence[tuple[str, Path]], archive: Path, scratch: Path) -> None:
    """Entries carry no time, so a zip that is made again has the same bytes for a range request."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        with zipfile.ZipFile(draft := Path(folder, "zip"), "w") as packed:
            for path, source in sources:
                entry = zipfile.ZipInfo(path)
                entry.compress_type, entry.external_attr = zipfile.ZIP_DEFLATED, 0o100644 << 16
                with source.open("rb") as content, packed.open(entry, "w") as into:
                    shutil.copyfileobj(content, into)
        draft.replace(archive)


def _file_response(request: Request, source: Path, name: str, version: str) -> Response:
    headers = {**_HEADERS, "ETag": f'"{version}"'}
    known = request.headers.get("if-none-match", "")
    if known == "*" or headers["ETag"] in known:
        return Response(status_code=304, headers=headers)
    return FileResponse(source, headers=headers, media_type=media_type(name), filename=name)

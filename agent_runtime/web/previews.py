"""A run's artifacts and shown files, to be read in place. An agent wrote them, so none may act."""

import asyncio
import re
from dataclasses import dataclass
from typing import Literal

from fastapi import APIRouter, Response
from markupsafe import Markup

from agent_runtime.core import decoding
from agent_runtime.core.errors import NotFound
from agent_runtime.core.random_words import KEY_CHARACTERS
from agent_runtime.core.sentences import say
from agent_runtime.execution.runtime import Runtime
from agent_runtime.runs.results import Artifact
from agent_runtime.runs.run import Run
from agent_runtime.web import downloads, rendering, tables, text
from agent_runtime.web.file_names import Kind, kind_of
from agent_runtime.web.tables import Table
from agent_runtime.web.visits import Visit, signed

router = APIRouter(include_in_schema=False)


@dataclass(frozen=True)
class Room:
    size: int
    rows: int


ON_RUN_PAGE, ON_OWN_PAGE = Room(48 * 2**10, 100), Room(512 * 2**10, 2000)
MAX_FILES = 10
MAX_FRAMED_BYTES = 4 * 2**20

# `sandbox` gives the document an origin of its own and no script, even outside its frame.
_FRAME_POLICY = (
    "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; font-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
)
# No policy keeps a browser from connecting ahead to a host that one of these tags names. A tag
# cannot be spelled in any other way, and of two attributes with one name the first counts.
_CONNECTING = re.compile(r"<(?:link|meta|base|i?frame|object|embed)(?=[\s/>])", re.IGNORECASE)
_LEAVING = re.compile(r"""<(a|area)(?=[\s/>])(?! href=["']#)""", re.IGNORECASE)
_SVG = '<svg xmlns="http://www.w3.org/2000/svg"'


@dataclass(frozen=True)
class Preview:
    kind: Kind | Literal["gone", "too_large"]
    html: Markup | None = None
    table: Table | None = None
    cut: bool = False


def on_run_page(runtime: Runtime, run: Run, file: Artifact) -> Preview | None:
    """Files beyond the first few are read on pages of their own."""
    files = [
        each for each in (*run.report.artifacts, *run.report.shown_files) if kind_of(each.path)
    ]
    return preview(runtime, file, ON_RUN_PAGE) if file in files[:MAX_FILES] else None


@signed(router, "run", "/file")
async def file_page(visit: Visit) -> Response:
    run = await visit.run()
    file = downloads.find_file(run, visit.request.query_params.get("path", ""))
    shown = await asyncio.to_thread(preview, visit.runtime, file, ON_OWN_PAGE)
    return await visit.show("file_page", run=run, file=file, preview=shown)


@signed(router, "run", "/framed")
async def framed(visit: Visit) -> Response:
    """HTML for a sandboxed frame, or SVG for an `img`."""
    file = downloads.find_file(await visit.run(), visit.request.query_params.get("path", ""))
    kind = kind_of(file.path)
    if kind not in ("html", "svg") or file.size > MAX_FRAMED_BYTES:
        raise NotFound(say("refusal.unknown_address"))
    source = await asyncio.to_thread(_text, visit.runtime, file, MAX_FRAMED_BYTES) or ""
    headers = {**rendering.PRIVATE, "Content-Security-Policy": _FRAME_POLICY}
    if kind == "html":
        inert = _LEAVING.sub(r'<\1 href="#_"', _CONNECTING.sub("<wbr", source))
        return Response(inert, headers=headers, media_type="text/html")
    # A browser draws an SVG file only if it names its namespace.
    named = re.sub(r"<svg(?=[\s>])(?![^<>]*\sxmlns\s*=)", _SVG, source, count=1)
    headers["Content-Disposition"] = "attachment"
    return Response(named, headers=headers, media_type="image/svg+xml; charset=utf-8")


def preview(runtime: Runtime, file: Artifact, room: Room) -> Preview | None:
    """None for a file that can only be downloaded."""
    if (kind := kind_of(file.path)) is None:
        return None
    if not runtime.storage.blob(file.sha256).is_file():
        return Preview("gone")
    if kind in ("html", "svg", "image"):
        return Preview("too_large" if kind != "image" and file.size > MAX_FRAMED_BYTES else kind)
    if (source := _text(runtime, file, room.size)) is None:
        return None
    cut = file.size > room.size
    if kind == "table" and (table := tables.parse(source, room.rows)):
        return Preview(kind, table=table, cut=cut or table.cut)
    if kind == "markdown":
        return Preview(kind, text.document(source), cut=cut)
    return Preview("text", text.plain(source), cut=cut)


def _text(runtime: Runtime, file: Artifact, limit: int) -> str | None:
    with downloads.blob_of(runtime.storage, file).open("rb") as source:
        decoded = decoding.decode(source.read(limit))
    if decoded is None:
        return None
    whole = decoded.text
    if file.size > limit:
        # Half a line may hold half a secret, which no rule would match.
        whole = whole.rpartition("\n")[0] or whole.rstrip(KEY_CHARACTERS)
    return runtime.redactor.apply(whole)

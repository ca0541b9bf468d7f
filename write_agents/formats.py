"""Each type of file: how it is served, and what makes it malformed."""

import csv
import io
import json
import mimetypes
import re
from pathlib import PurePosixPath
from typing import NoReturn

from defusedxml import DefusedXmlException, ElementTree

from write_agents.faults import Fault
from write_agents.spreadsheets import delimiter_of, for_excel

_TEXT_TYPES = {
    ".md": "text/markdown; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".json": "application/json",
    ".svg": "image/svg+xml",
    ".csv": "text/csv; charset=utf-8",
    ".txt": "text/plain; charset=utf-8",
    ".log": "text/plain; charset=utf-8",
}
_IMAGE_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
}
_IMAGE_SIGNS = {
    rb"\x89PNG\r\n\x1a\n": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"RIFF....WEBP": "image/webp",
}


def _extension(path: str) -> str:
    return PurePosixPath(path).suffix.lower()


def media_type(path: str) -> str:
    """A value for the Content-Type header."""
    extension = _extension(path)
    known = (_TEXT_TYPES | _IMAGE_TYPES).get(extension) or mimetypes.types_map.get(extension)
    return known or "application/octet-stream"


def image_type(data: bytes) -> str | None:
    """The media type, if it is an image that models take and browsers show."""
    return next((kind for sign, kind in _IMAGE_SIGNS.items() if re.match(sign, data, re.S)), None)


def fault(path: str, content: bytes) -> Fault | None:
    """Returns why the content is invalid for its extension, or None if it is valid."""
    extension = _extension(path)
    if not content.removeprefix(b"\xef\xbb\xbf").strip():
        return Fault("empty")
    if (image := _IMAGE_TYPES.get(extension)) and image_type(content) != image:
        return Fault("not_image", kind=image.removeprefix("image/").upper())
    if extension not in _TEXT_TYPES:
        return None
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        return Fault("not_utf8", at=error.start)
    if "\0" in text:
        return Fault("nul_bytes")
    check = {".json": _json, ".svg": _svg, ".csv": _csv, ".html": _html}.get(extension)
    return check(text) if check else None


def deliverable(path: str, content: bytes) -> bytes:
    """Valid content, as people are to get it."""
    return for_excel(content.decode()) if _extension(path) == ".csv" else content


def _json(text: str) -> Fault | None:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not a JSON value")

    try:
        json.loads(text, parse_constant=refuse, parse_int=str)
    except (ValueError, RecursionError) as error:
        return Fault("bad_json", cause=str(error))
    return None


def _svg(text: str) -> Fault | None:
    try:
        root = ElementTree.fromstring(text)
    except DefusedXmlException:
        return Fault("xml_entities")
    except (ElementTree.ParseError, ValueError) as error:
        return Fault("bad_xml", cause=str(error))
    if root.tag not in ("svg", "{http://www.w3.org/2000/svg}svg"):
        return Fault("not_svg")
    return None


def _csv(text: str) -> Fault | None:
    # A row wider than the header is the mark of an unquoted comma, which shifts the columns.
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter_of(text), strict=True)
    try:
        width = len(next(filter(None, rows), []))
        for row in rows:
            if len(row) > width:
                return Fault("wide_row", line=rows.line_num, size=len(row), most=width)
    except csv.Error as error:
        return Fault("bad_csv", cause=str(error), line=rows.line_num)
    return None


def _html(text: str) -> Fault | None:
    if text.lstrip().startswith("```"):
        return Fault("fenced")
    return None if re.search(r"<[A-Za-z]", text) else Fault("no_html")

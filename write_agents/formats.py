"""Each type of file: how it is served, and what makes it malformed."""

import csv
import io
import json
import mimetypes
import re
from pathlib import PurePosixPath
from typing import NoReturn

from defusedxml import DefusedXmlException, ElementTree

from write_agents.spreadsheets import delimiter_of, for_excel

_TEXT_TYPES = {
    ".md": "text/markdown; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".json": "application/json",
    ".svg": "image/svg+xml",
    ".csv": "text/csv; charset=utf-8",
    ".txt": "text/plain; charset=utf-8",
}


def _extension(path: str) -> str:
    return PurePosixPath(path).suffix.lower()


def media_type(path: str) -> str:
    """A value for the Content-Type header."""
    extension = _extension(path)
    known = _TEXT_TYPES.get(extension) or mimetypes.types_map.get(extension)
    return known or "application/octet-stream"


def fault(path: str, content: bytes) -> str | None:
    """Returns why the content is invalid for its extension, or None if it is valid."""
    extension = _extension(path)
    if not content.removeprefix(b"\xef\xbb\xbf").strip():
        return "it is empty"
    if extension not in _TEXT_TYPES:
        return None
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        return f"it is not UTF-8 text (at byte {error.start})"
    if "\0" in text:
        return "it is not text: it holds NUL bytes"
    check = {".json": _json, ".svg": _svg, ".csv": _csv, ".html": _html}.get(extension)
    return check(text) if check else None


def deliverable(path: str, content: bytes) -> bytes:
    """Valid content, as people are to get it."""
    return for_excel(content.decode()) if _extension(path) == ".csv" else content


def _json(text: str) -> str | None:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not a JSON value")

    try:
        json.loads(text, parse_constant=refuse, parse_int=str)
    except (ValueError, RecursionError) as error:
        return f"it is not valid JSON: {error}"
    return None


def _svg(text: str) -> str | None:
    try:
        root = ElementTree.fromstring(text)
    except DefusedXmlException:
        return "it declares XML entities, which are not accepted"
    except (ElementTree.ParseError, ValueError) as error:
        return f"it is not well-formed XML: {error}"
    if root.tag not in ("svg", "{http://www.w3.org/2000/svg}svg"):
        return "its root element is not <svg>"
    return None


def _csv(text: str) -> str | None:
    # A row wider than the header is the mark of an unquoted comma, which shifts the columns.
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter_of(text), strict=True)
    try:
        width = len(next(filter(None, rows), []))
        for row in rows:
            if len(row) > width:
                return f"line {rows.line_num} has {len(row)} fields, but the header has {width}"
    except csv.Error as error:
        return f"it is not valid CSV: {error} on line {rows.line_num}"
    return None


def _html(text: str) -> str | None:
    if text.lstrip().startswith("```"):
        return "it is wrapped in a Markdown code fence"
    return None if re.search(r"<[A-Za-z]", text) else "it has no HTML element"

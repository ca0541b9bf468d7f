"""Tells from a file's bytes what it is, and reads it, or each file within it."""

import gzip
import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager

from agent_runtime.attachments.formats import documents, sheets, zips
from agent_runtime.attachments.formats.reading import (
    MAX_UNPACKED_BYTES,
    Budget,
    Cause,
    CauseCode,
    Gap,
    OverLimit,
    Reading,
    Unreadable,
    pictures_gap,
)
from agent_runtime.attachments.formats.text import read_text
from agent_runtime.core.decoding import image_type, tidy

_MAX_DEPTH = 3
_MAX_GAPS = 20

_REFUSALS: dict[bytes, CauseCode] = {
    rb"\0...ftyp(hei|hev|mif1|msf1|avif)": "heic",
    rb"BM....\0\0\0\0|II\*\0|MM\0\*": "bitmap",
    rb"7z\xbc\xaf|Rar!\x1a|\xfd7zXZ|BZh\d1AY|\x28\xb5\x2f\xfd|EGGA\0|ALZ\x01|.{257}ustar(  )?\0": (
        "other_archive"
    ),
    rb"HWP Document File V": "hwp",
}
# The old office formats share one container, and differ in the names of its streams.
_OFFICE_STREAMS: dict[str, CauseCode] = {
    "EncryptedPackage": "office_password",
    "HwpSummaryInformation": "hwp",
    "BodyText": "hwp",
    "WordDocument": "old_word",
    "PowerPoint Document": "powerpoint",
    "__properties_version1.0": "outlook",
}
_OFFICE_MEMBERS: dict[str, CauseCode] = {
    "ppt/presentation.xml": "powerpoint",
    "xl/workbook.bin": "xlsb",
    "Contents/content.hpf": "hwpx",
    "META-INF/manifest.xml": "open_document",
    "Index/Document.iwa": "iwork",
}


def read_file(name: str, data: bytes) -> Reading:
    """Raises `Unreadable`. Only `attachments.reader` bounds the time and memory that it takes."""
    reading = _read(name, data, Budget(), 0)
    text, gaps = tidy(reading.text).encode(errors="replace"), reading.gaps
    if len(text) > MAX_UNPACKED_BYTES:
        raise OverLimit
    if len(gaps) > _MAX_GAPS:
        gaps = [*gaps[:_MAX_GAPS], Gap("more_warnings", name, str(len(gaps) - _MAX_GAPS))]
    return Reading(text.decode(), gaps)


def _read(name: str, data: bytes, budget: Budget, depth: int) -> Reading:
    if depth > _MAX_DEPTH:
        raise Unreadable("nested")
    if image_type(data):
        raise Unreadable("packed_image")
    for signature, cause in _REFUSALS.items():
        if re.match(signature, data, re.S):
            raise Unreadable(cause)
    if data.startswith(b"\x1f\x8b"):
        with _failing_as("damaged_gzip"), gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            budget.spend(len(unpacked := file.read(budget.left + 1)))
        return _read(name, unpacked, budget, depth + 1)
    if data.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        with _failing_as("damaged_zip"):
            return _zip(name, data, budget, depth)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        with _failing_as("damaged_office"):
            return _old_office_file(data)
    if re.match(rb"(\xef\xbb\xbf)?\s*%PDF-\d", data):
        with _failing_as("damaged_pdf"):
            return documents.read_pdf(name, data)
    if documents.is_mhtml(data):
        with _failing_as("damaged_mhtml"):
            return documents.read_mhtml(name, data)
    reading = read_text(name, data)
    # SAP and many web applications name a web page .xls. Under its own name, HTML is source code.
    if re.search(r"(?i)\.(xlsx?|doc)$", name) and re.match(
        r"(?is)\s*<.*?<t[dh][\s>]", reading.text
    ):
        with _failing_as("damaged_html"):
            return documents.rendered(reading)
    return reading


@contextmanager
def _failing_as(code: CauseCode) -> Iterator[None]:
    """Refuses the file with this cause if a library fails on it."""
    try:
        yield
    except (Unreadable, MemoryError):
        raise
    except Exception:  # The libraries pass on whatever their zip, XML and binary readers raise.
        raise Unreadable(code) from None


def _old_office_file(data: bytes) -> Reading:
    def has(stream: str) -> bool:
        return f"{stream}\0".encode("utf-16-le") in data

    cause = next((cause for stream, cause in _OFFICE_STREAMS.items() if has(stream)), None)
    try:
        return Reading(sheets.read_xls(data))
    except Exception:
        # Only now, since a workbook may have such a document embedded in it.
        if cause:
            raise Unreadable(cause) from None
        raise


def _zip(name: str, data: bytes, budget: Budget, depth: int) -> Reading:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        paths = archive.namelist()
        for path, cause in _OFFICE_MEMBERS.items():
            if path in paths:
                raise Unreadable(cause)
        # zipfile never returns more than the size that an entry states.
        budget.spend(sum(entry.file_size for entry in archive.infolist()))
        if "[Content_Types].xml" in paths:
            if "xl/workbook.xml" in paths:
                pictures = sum(bool(re.match("xl/media/.", path)) for path in paths)
                return Reading(sheets.read_xlsx(data), pictures_gap(name, pictures))
            if any(path.startswith("word/") for path in paths):
                return documents.read_docx(name, data)
        return _members(name, archive, budget, depth)


def _members(name: str, archive: zipfile.ZipFile, budget: Budget, depth: int) -> Reading:
    parts, gaps, output = [], [], Budget()
    refused: dict[str, Cause] = {}
    for path, entry in zips.members(archive):
        inner = f"{name}/{path}"
        try:
            with _failing_as("damaged_member"):
                reading = _read(inner, zips.content(archive, entry), budget, depth + 1)
        except OverLimit:
            raise
        except Unreadable as error:
            refused[path] = error.cause
            gaps.append(Gap("member_left_out", inner, str(error), error.cause))
            reading = Reading(f"(Left out: {error}.)")
        output.spend(len(reading.text))
        parts.append(f"# File: {path}\n{reading.text.removesuffix(chr(10))}\n")
        gaps += reading.gaps
    if len(refused) == len(parts):
        raise Unreadable(Cause("nothing_readable", {}, dict(list(refused.items())[:3])))
    return Reading("\n".join(parts), gaps)

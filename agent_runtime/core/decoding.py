"""Decodes an uploaded file. Its type and encoding come from its bytes, never from its name."""

import codecs
import csv
import datetime as dt
import gzip
import io
import re
import unicodedata
import warnings
import zipfile
import zlib
from dataclasses import dataclass
from typing import Any

from agent_runtime.core.errors import Invalid

MAX_UNPACKED_BYTES = 32 * 2**20
MAX_CELLS = 1_000_000


@dataclass(frozen=True)
class Text:
    text: str
    encoding: str


@dataclass(frozen=True)
class Image:
    media_type: str


class _Refused(Exception):
    pass


_IMAGES = {
    rb"\x89PNG\r\n\x1a\n": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"RIFF....WEBP": "image/webp",
}
_REFUSALS = {
    rb"%PDF-\d": "it is a PDF. Paste its text, or send screenshots",
    rb"\xd0\xcf\x11\xe0": (
        "it is an old (.xls, .doc, .hwp) or password-protected office file. "
        "Save it as .xlsx, CSV or text, without a password"
    ),
    rb"\0...ftyp(hei|hev|mif1|msf1|avif)": "it is a HEIC or AVIF image. Send it as PNG or JPEG",
    rb"BM....\0\0\0\0|II\*\0|MM\0\*": "it is a BMP or TIFF image. Send it as PNG or JPEG",
    rb"7z\xbc\xaf|Rar!\x1a|\xfd7zXZ|BZh\d1AY|\x28\xb5\x2f\xfd|.{257}ustar(\0|  \0)": (
        "it is an archive. Unpack it and send the files"
    ),
}
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_SAMPLE = 65_536
_TERMINAL = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(?:\a|\x1b\\)|\([0B]|[=>78])")
_CONTROL = re.compile(r"[\0\x02-\x06\x0e-\x19]")  # Not \x01, which separates fields in FIX logs.
_FAMILIAR = re.compile(r"[\t\r\n -~\u2010-\u2027\u3000-\u30ff\u3131-\u318e\u1100-\u11ff가-힣]")


def read_upload(name: str, data: bytes, content_type: str | None = None) -> Text | Image:
    """Text comes back with \\n line ends, composed letters (NFC) and no terminal codes.

    `content_type` only helps to word a refusal.
    """
    try:
        if media_type := image_type(data):
            return Image(media_type)
        if data.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            return Text(_tidy(_workbook(data)), "xlsx")
        return _text(_gunzip(data) if data.startswith(b"\x1f\x8b") else data, content_type)
    except _Refused as cause:
        raise Invalid(f"Cannot read {name!r}: {cause}.", code="unreadable_file") from None


def image_type(data: bytes) -> str | None:
    """The media type, if it is an image that models take."""
    return next((kind for sign, kind in _IMAGES.items() if re.match(sign, data, re.S)), None)


def _text(data: bytes, content_type: str | None) -> Text:
    for signature, cause in _REFUSALS.items():
        if re.match(signature, data, re.S):
            raise _Refused(cause)
    encoding = _bom_encoding(data) or _wide_encoding(data[:_SAMPLE]) or _narrow_encoding(data)
    # A log that was truncated while its writer held it open starts with a run of NULs.
    text = re.sub(r"\A\0+|\0+\Z", "", data.decode(encoding, errors="replace"))
    odd = len(_CONTROL.findall(sample := text[:_SAMPLE]))
    if odd * 50 > max(len(sample), 50) or (data and not data.strip(b"\0")):
        claimed = f" ({content_type[:80]!r})" if content_type else ""
        raise _Refused(
            f"it is a binary file{claimed}. Send text, .xlsx, or a PNG, JPEG, GIF or WebP image"
        )
    return Text(_tidy(text), encoding)


def _bom_encoding(data: bytes) -> str | None:
    return next((encoding for mark, encoding in _BOMS.items() if data.startswith(mark)), None)


def _wide_encoding(sample: bytes) -> str | None:
    """Detects UTF-16 or UTF-32 without a BOM: the text must be mostly familiar letters."""
    if b"\0" not in sample and (_decodes(sample, "utf-8") or _is_korean(sample)):
        return None
    best, needed = None, 0.5 if b"\0" in sample else 0.95
    for encoding in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"):
        text = _decodes(sample, encoding)
        if text and (share := len(_FAMILIAR.findall(text)) / len(text)) > needed:
            best, needed = encoding, share
    return best


def _decodes(data: bytes, encoding: str) -> str:
    """The decoded text, or "" on an error. The last character may be cut off, as by `head -c`."""
    try:
        return codecs.getincrementaldecoder(encoding)().decode(data)
    except UnicodeError:
        return ""


def _narrow_encoding(data: bytes) -> str:
    text = data.decode(errors="replace")
    broken = text.count("\ufffd") - data.count("\ufffd".encode())
    if not broken:
        return "utf-8"
    # A few damaged bytes must not turn all the other letters of a UTF-8 log into noise.
    valid = len(text) - len(text.encode("ascii", errors="ignore")) - broken
    if valid >= 2 * broken:
        return "utf-8"
    if _is_korean(data):
        return "cp949"
    return "utf-8" if valid >= broken else "cp1252"


def _is_korean(data: bytes) -> bool:
    """Western text often decodes as CP949 too, but into syllables that nobody writes."""
    letters = re.sub(r"[\0-\x7f]+", "", data.decode("cp949", errors="replace"))[:_SAMPLE]
    common = sum(len(letter.encode("euc_kr", errors="ignore")) == 2 for letter in letters)
    return common > 0.8 * len(letters)


def _tidy(text: str) -> str:
    text = _TERMINAL.sub("", text).replace("\ufeff", "").replace("\0", "")
    return unicodedata.normalize("NFC", re.sub(r"\r\r\n|\r\n?", "\n", text))


def _too_large() -> _Refused:
    return _Refused(
        f"it unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MiB or {MAX_CELLS:,} cells. "
        "Send only the part that matters"
    )


def _gunzip(data: bytes) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            unpacked = file.read(MAX_UNPACKED_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise _Refused("its gzip data is damaged or cut short") from None
    if len(unpacked) > MAX_UNPACKED_BYTES:
        raise _too_large()
    return unpacked


def _workbook(data: bytes) -> str:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if "xl/workbook.xml" not in archive.namelist():
                raise _Refused(
                    "it is a zip archive or a document other than .xlsx. "
                    "Send the files themselves, or paste the text"
                )
            # zipfile never reads past the size that an entry states.
            if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise _too_large()
        with warnings.catch_warnings(action="ignore"):
            return _sheets(data)
    except _Refused:
        raise
    except Exception:  # openpyxl passes on whatever its zip and XML readers raise.
        raise _Refused("the spreadsheet or archive is damaged. Save it again, or as CSV") from None


def _sheets(data: bytes) -> str:
    import openpyxl

    book: Any = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    out, cells = io.StringIO(), 0
    writer = csv.writer(out, lineterminator="\n")
    for sheet in book.worksheets:
        out.write(f"\n# Sheet: {sheet.title}\n")
        sheet.reset_dimensions()  # Exporters often state a wrong size, which would drop rows.
        for row in sheet.iter_rows():
            values = [_cell(cell.value, cell.number_format or "") for cell in row]
            cells += len(values) or 1
            if cells > MAX_CELLS or out.tell() + sum(map(len, values)) > MAX_UNPACKED_BYTES:
                raise _too_large()
            if any(values):
                writer.writerow(values)
    book.close()
    return out.getvalue().removeprefix("\n")


def _cell(value: object, number_format: str) -> str:
    if isinstance(value, dt.datetime) and value.time() == dt.time() and "h" not in number_format:
        return value.date().isoformat()
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and number_format.endswith("%"):
        return f"{value * 100:.15g}%"
    if isinstance(value, int) and re.fullmatch("0+", number_format):
        return str(value).zfill(len(number_format))
    if isinstance(value, float):
        return f"{value:.15g}"
    return "" if value is None else str(value)

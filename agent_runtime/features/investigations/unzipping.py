"""Reads an uploaded zip within limits, if its file names say that it may be an export."""

import io
import re
import zipfile
from collections.abc import Iterable

from agent_runtime.core.errors import Invalid, SimdeongError, TooLarge
from agent_runtime.core.sentences import Sentence, say

STATE = "state.yaml"
EXPORTED = re.compile(r"(bundles/evb|hypotheses/h|requests/flr|verdicts/vdc)-[0-9]{3,6}\.yaml")

_MAX_UNPACKED = 128 * 2**20
_MAX_FILES = 4000
_ENTRY, _DIRECTORY_ENTRY = b"PK\x03\x04", b"PK\x01\x02"


def foreign(cause: Sentence) -> Invalid:
    return Invalid(say("archive.foreign", cause=cause), code="foreign_archive")


def damaged(cause: Sentence) -> Invalid:
    return Invalid(say("archive.damaged", cause=cause), code="damaged_archive")


def unzip(data: bytes) -> dict[str, bytes]:
    """The files, by their paths from the folder that holds `state.yaml`."""
    # Names stand uncompressed in a zip, so this holds even for one that is cut short or too large.
    if not re.search(rb"state\.yaml|bundles[/\\]evb-", data):
        raise foreign(say("archive.no_state" if data.startswith(b"PK") else "archive.no_zip"))
    # zipfile allocates a record for every entry on opening, so count the entries first.
    if data.count(_DIRECTORY_ENTRY) > _MAX_FILES:
        raise TooLarge(say("archive.too_many_files", files=_MAX_FILES))
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            entries = archive.infolist()
            paths = [entry.filename.replace("\\", "/") for entry in entries]
            root = _root(paths)
            if len(set(paths)) < len(paths):
                raise damaged(say("archive.same_name"))
            if sum(entry.file_size for entry in entries) > _MAX_UNPACKED:
                raise TooLarge(say("archive.too_large", mebibytes=_MAX_UNPACKED // 2**20))
            return {
                path.removeprefix(root): _inflate(archive, entry)
                for path, entry in zip(paths, entries, strict=True)
                if path.startswith(root)
            }
    except SimdeongError:
        raise
    except Exception as error:  # zipfile passes on whatever its readers raise.
        if _ENTRY not in data:
            raise foreign(say("archive.no_zip")) from None
        raise damaged(say("archive.broken_zip", cause=f"{error!s:.200}")) from None


def _root(paths: Iterable[str]) -> str:
    """Someone who unpacks an export and zips it again often puts it in a folder."""
    own = re.compile(rf"(|.*/)(?:{re.escape(STATE)}|{EXPORTED.pattern})", re.S)
    if not (roots := [found[1] for found in map(own.fullmatch, paths) if found]):
        raise foreign(say("archive.no_state"))
    return min(roots, key=len)


def _inflate(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    """zipfile stops at an entry's declared size only for these methods, and with `read(size)`."""
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise damaged(say("archive.method"))
    with archive.open(entry) as file:
        return file.read(entry.file_size)

"""The files in a zip archive, under the names that their sender sees."""

import re
import zipfile

from agent_runtime.attachments.formats.reading import MAX_MEMBERS, OverLimit, Unreadable
from agent_runtime.core.decoding import decode

_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
# Windows writes names in its console's code page, and macOS in UTF-8. Neither says so.
_NAME_ENCODINGS = ("ascii", "utf-8", "cp949", "cp932", "cp850")
_CLUTTER = re.compile(r"(^|/)(__MACOSX/.*|\.DS_Store|Thumbs\.db|desktop\.ini|)$")
_LONGEST_NAME = 200


def members(archive: zipfile.ZipFile) -> list[tuple[str, zipfile.ZipInfo]]:
    """Without folders, and without the files that a desktop leaves in them."""
    entries = archive.infolist()
    unmarked = [entry for entry in entries if not entry.flag_bits & _UTF8_NAME]
    # zipfile has read these as CP437. Together they say more about their encoding than each alone.
    raw = {entry: entry.orig_filename.encode("cp437") for entry in unmarked}
    found = decode(b"\n".join(raw.values()), _NAME_ENCODINGS)
    names = {e: name.decode(found.encoding, "replace") for e, name in raw.items()} if found else {}
    named = [(_printable(names.get(entry, entry.filename)), entry) for entry in entries]
    files = [(name[-_LONGEST_NAME:], entry) for name, entry in named if not _CLUTTER.search(name)]
    if len(files) > MAX_MEMBERS:
        raise OverLimit("too_many_files", MAX_MEMBERS)
    return files


def content(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    if entry.flag_bits & _ENCRYPTED:
        raise Unreadable("zip_password")
    try:
        with archive.open(entry) as file:
            return file.read(entry.file_size + 1)
    except NotImplementedError:
        raise Unreadable("compression") from None


def _printable(name: str) -> str:
    return "".join(letter for letter in name.replace("\\", "/") if letter.isprintable())

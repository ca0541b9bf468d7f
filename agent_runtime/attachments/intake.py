"""From uploaded bytes to something an agent can read."""

import asyncio
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from agent_runtime.attachments import reader
from agent_runtime.attachments.formats.reading import Gap, GapCode, Unreadable
from agent_runtime.attachments.store import Attachment, FileWarning
from agent_runtime.core.decoding import image_type
from agent_runtime.core.errors import Invalid
from agent_runtime.core.schema import new_id, now
from agent_runtime.core.secrets import MASK, Secrets
from agent_runtime.core.storage import Storage

MAX_BYTES = 10 * 2**20
INBOX = "/srv/in"

# Short texts go into the prompt. The agent reads longer ones from the inbox, as it needs them.
_INLINE_BYTES = 32 * 2**10

_MESSAGES: dict[GapCode, str] = {
    "misfit_bytes": (
        "some bytes do not fit its encoding, so these lines are not read rightly: {}. "
        "It may mix encodings."
    ),
    "guessed_encoding": "its encoding, {}, is a guess, so letters beyond ASCII may be wrong.",
    "pages_without_text": "these pages have no text, as in a scan, and are not read: {}.",
    "pictures_left_out": "its pictures ({}) are left out.",
    "member_left_out": "it is left out, because {}.",
    "more_warnings": "there are more warnings ({}) about the files in it.",
    "masked": f"suspected secrets or personal data ({{}}) are replaced with {MASK}.",
}


async def receive(storage: Storage, secrets: Secrets, name: str, data: bytes) -> Attachment:
    """Keeps an image as it is, and any other file as masked text."""
    name = _plain_name(name)
    media_type = image_type(data)
    warnings: list[FileWarning] = []
    if media_type is None:
        text, warnings = await _masked_text(secrets, name, data)
        data = text.encode()
    return Attachment(
        id=new_id("att"),
        name=name,
        kind="image" if media_type else "text",
        media_type=media_type or "text/plain",
        size=len(data),
        sha256=await asyncio.to_thread(storage.put, data),
        created_at=now(),
        warnings=tuple(warnings),
    )


async def _masked_text(secrets: Secrets, name: str, data: bytes) -> tuple[str, list[FileWarning]]:
    secrets.warm()
    try:
        reading = await reader.read(name, data)
    except Unreadable as cause:
        message = secrets.mask(f"Cannot read {name!r}: {cause}.")
        raise Invalid(message, code="unreadable_file") from None
    text, gaps = await secrets.scrub(reading.text), reading.gaps
    if text != reading.text:
        gaps = [*gaps, Gap("masked", name, str(text.count(MASK) - reading.text.count(MASK) or 1))]
    return text, [_warning(secrets, gap) for gap in gaps]


def _warning(secrets: Secrets, gap: Gap) -> FileWarning:
    file, detail = secrets.mask(gap.file), secrets.mask(gap.detail)
    message = f"{file!r}: {_MESSAGES[gap.code].format(detail)}"
    return FileWarning(code=gap.code, file=file, detail=detail, message=message)


def notes(warnings: Iterable[FileWarning]) -> list[str]:
    """The warnings, as lines for a prompt."""
    return [f"(Warning about {each.message})" for each in warnings]


def copy_to_inbox(
    storage: Storage, files: Sequence[Attachment], inbox: Path, shown_as: str
) -> tuple[str, tuple[Path, ...]]:
    """Copies the files into a conversation's inbox. Returns text for the prompt, and the images."""
    lines, images = [], []
    for file in files:
        content = storage.blob(file.sha256).read_bytes()
        path = inbox / file.id / file.name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
        form = ", as UTF-8 text" if file.kind == "text" else ""
        lines.append(f"Attached: {shown_as}/{file.id}/{file.name} ({file.size} bytes{form})")
        lines += notes(file.warnings)
        if file.kind == "image":
            images.append(path)
        elif file.size <= _INLINE_BYTES:
            lines.append(f"<{file.id}>\n{content.decode()}\n</{file.id}>")
    return "\n".join(lines), tuple(images)


def _plain_name(name: str) -> str:
    last = re.split(r"[/\\]", unicodedata.normalize("NFC", name))[-1]
    shown = "".join(letter for letter in last if letter.isprintable())
    return shown.encode()[-180:].decode(errors="ignore").strip(". ") or "attachment"

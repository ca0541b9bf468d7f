"""From uploaded bytes to something an agent can read."""

import asyncio
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from agent_runtime.attachments import reader, voice
from agent_runtime.attachments.formats.reading import Cause, Gap, Reading, Unreadable
from agent_runtime.attachments.store import Attachment, FileWarning, UploadedFile
from agent_runtime.core.config import Config
from agent_runtime.core.decoding import image_type
from agent_runtime.core.errors import Invalid
from agent_runtime.core.schema import new_id, now
from agent_runtime.core.secrets import MASK, Secrets
from agent_runtime.core.sentences import joined, say
from agent_runtime.core.storage import Storage

MAX_BYTES = 10 * 2**20
INBOX = "/srv/in"

# Short texts go into the prompt. The agent reads longer ones from the inbox, as it needs them.
_INLINE_BYTES = 32 * 2**10
_ALL_INLINE_BYTES = 64 * 2**10

_ADVISED = ("misfit_bytes", "guessed_encoding", "pages_without_text", "pictures_left_out")
_SPOKEN = "transcribed by a machine, which may have misheard words and names"


async def receive(
    config: Config, storage: Storage, secrets: Secrets, name: str, data: bytes
) -> UploadedFile:
    """Keeps an image as it is, and any other file as masked text. A recording is transcribed."""
    name = _plain_name(name)
    kind: Literal["text", "image", "voice"] = "image"
    media_type, text, warnings = image_type(data), None, list[FileWarning]()
    if media_type is None:
        secrets.warm()
        if form := voice.format_of(data):
            kind = "voice"
            reading = Reading(await voice.listen(config, secrets, name, form, data))
        else:
            kind, reading = "text", await _read(secrets, name, data)
        text, warnings = await _masked(secrets, name, reading)
        data = text.encode()
    return UploadedFile(
        id=new_id("att"),
        name=name,
        kind=kind,
        media_type=media_type or "text/plain",
        size=len(data),
        sha256=await asyncio.to_thread(storage.put, data),
        created_at=now(),
        warnings=tuple(warnings),
        transcript=text if kind == "voice" else None,
    )


async def _read(secrets: Secrets, name: str, data: bytes) -> Reading:
    try:
        return await reader.read(name, data)
    except Unreadable as error:
        cause = _masked_cause(secrets, error.cause).sentence()
        why = say("upload.unreadable", name=repr(secrets.mask(name)), cause=cause)
        raise Invalid(why, code="unreadable_file") from None


async def _masked(secrets: Secrets, name: str, reading: Reading) -> tuple[str, list[FileWarning]]:
    text, gaps = await secrets.scrub(reading.text), reading.gaps
    if text != reading.text:
        gaps = [*gaps, Gap("masked", name, str(text.count(MASK) - reading.text.count(MASK) or 1))]
    return text, [_warning(secrets, gap) for gap in gaps]


def _masked_cause(secrets: Secrets, cause: Cause) -> Cause:
    members = {secrets.mask(path): _masked_cause(secrets, c) for path, c in cause.members.items()}
    return replace(cause, members=members)


def _warning(secrets: Secrets, gap: Gap) -> FileWarning:
    file = secrets.mask(gap.file)
    detail = _masked_cause(secrets, gap.cause).sentence() if gap.cause else gap.detail
    what = say(f"upload.warning.{gap.code}", detail=detail)
    advice = say(f"upload.advice.{gap.code}") if gap.code in _ADVISED else None
    return FileWarning(
        code=gap.code,
        file=file,
        detail=str(detail),
        message=f"{file!r}: {what}",
        sentence=joined(what, advice),
    )


def notes(warnings: Iterable[FileWarning]) -> list[str]:
    """The warnings, as lines for a prompt."""
    return [f"(Warning about {each.message})" for each in warnings]


def copy_to_inbox(
    storage: Storage, files: Sequence[Attachment], inbox: Path, shown_as: str, request: str = ""
) -> tuple[str, tuple[str, ...]]:
    """Copies the files into a conversation's inbox. Returns the prompt's text and images."""
    lines, images, inline = [], [], _for_the_prompt(files)
    for file in files:
        content = storage.blob(file.sha256).read_bytes()
        if file.kind == "voice" and content.decode() in request:
            lines.append(f"(The request was spoken, and {_SPOKEN}.)")
            continue
        path = inbox / file.id / file.name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
        form = {"text": ", as UTF-8 text", "voice": f" of text, {_SPOKEN}"}.get(file.kind, "")
        lines.append(f"Attached: {shown_as}/{file.id}/{file.name} ({file.size} bytes{form})")
        lines += notes(file.warnings)
        if file.kind == "image":
            images.append(file.sha256)
        elif file.id in inline:
            lines.append(f"<{file.id}>\n{content.decode()}\n</{file.id}>")
    return "\n".join(lines), tuple(images)


def in_inbox(inbox: Path) -> list[str]:
    """The paths of the files that have been copied there, oldest first."""
    found = sorted(inbox.glob("*/*"), key=lambda path: path.stat().st_mtime)
    return [str(path.relative_to(inbox)) for path in found]


def _for_the_prompt(files: Sequence[Attachment]) -> set[str]:
    """The last files go first: a request's own come after those of its context."""
    chosen, room = set(), _ALL_INLINE_BYTES
    for file in reversed(files):
        if file.kind != "image" and file.size <= min(_INLINE_BYTES, room):
            chosen.add(file.id)
            room -= file.size
    return chosen


def _plain_name(name: str) -> str:
    last = re.split(r"[/\\]", unicodedata.normalize("NFC", name))[-1]
    shown = "".join(letter for letter in last if letter.isprintable())
    return shown.encode()[-180:].decode(errors="ignore").strip(". ") or "attachment"

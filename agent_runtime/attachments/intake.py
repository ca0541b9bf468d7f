"""From uploaded bytes to something an agent can read."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from agent_runtime.attachments.store import Attachment
from agent_runtime.core.decoding import Text, read_upload
from agent_runtime.core.schema import new_id, now
from agent_runtime.core.storage import Storage

MAX_BYTES = 10 * 2**20
INBOX = "/srv/in"

# Short texts go into the prompt. The agent reads longer ones from the inbox, as it needs them.
_INLINE_BYTES = 32 * 2**10


def receive(storage: Storage, name: str, data: bytes, content_type: str | None) -> Attachment:
    name = _plain_name(name)
    upload = read_upload(name, data, content_type)
    content = upload.text.encode() if isinstance(upload, Text) else data
    return Attachment(
        id=new_id("att"),
        name=name,
        kind="text" if isinstance(upload, Text) else "image",
        media_type="text/plain" if isinstance(upload, Text) else upload.media_type,
        size=len(content),
        sha256=storage.put(content),
        created_at=now(),
    )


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
        lines.append(f"Attached: {shown_as}/{file.id}/{file.name} ({file.size} bytes)")
        if file.kind == "image":
            images.append(path)
        elif file.size <= _INLINE_BYTES:
            lines.append(f"<{file.id}>\n{content.decode()}\n</{file.id}>")
    return "\n".join(lines), tuple(images)


def _plain_name(name: str) -> str:
    last = re.split(r"[/\\]", unicodedata.normalize("NFC", name))[-1]
    shown = "".join(letter for letter in last if letter.isprintable())
    return shown.encode()[-180:].decode(errors="ignore").strip(". ") or "attachment"

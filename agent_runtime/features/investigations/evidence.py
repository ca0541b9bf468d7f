"""Turns pasted text and uploads into masked, stored pieces of evidence."""

import asyncio
import re
from collections.abc import Sequence

from pydantic import Field
from sqlalchemy import Connection

from agent_runtime.attachments import intake
from agent_runtime.attachments import store as attachments
from agent_runtime.attachments.store import Attachment, owned
from agent_runtime.core.decoding import tidy
from agent_runtime.core.errors import Invalid
from agent_runtime.core.schema import now
from agent_runtime.execution.requests import Input
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.investigations import store
from agent_runtime.features.investigations.documents import Author, Piece
from agent_runtime.policy.roles import Actor


class Pasted(Input):
    name: str = Field(max_length=1000)
    text: str = Field(max_length=intake.MAX_BYTES)


def author(actor: Actor) -> Author:
    return Author(id=actor.id, name=actor.name)


async def gather(
    runtime: Runtime, actor: Actor, pasted: Sequence[Pasted], attachment_ids: Sequence[str]
) -> list[Piece]:
    files = await runtime.db.read(owned, attachment_ids, actor.id)
    texts = [await asyncio.to_thread(_cleaned, each) for each in pasted]
    pieces = [
        await _text_piece(runtime, actor, each.name, text)
        for each, text in zip(pasted, texts, strict=True)
    ]
    uploaded = {file.id: file for file in files}.values()
    return pieces + [await _file_piece(runtime, actor, file) for file in uploaded]


def plain_piece(runtime: Runtime, actor: Actor, name: str, masked: str) -> Piece:
    content = masked.encode()
    return _piece(runtime, actor, name, "text/plain", len(content), runtime.storage.put(content))


def _cleaned(pasted: Pasted) -> str:
    """Cleans pasted text as an upload is cleaned: colour codes could hide a secret from masking."""
    sample = pasted.text.strip("\0")[:65_536] or pasted.text[:65_536]
    if 50 * len(re.findall(r"[\0\x02-\x06\x0e-\x19]", sample)) > max(len(sample), 50):
        raise Invalid(
            f"Cannot read {pasted.name!r}: it is binary data, not text. Upload the file instead.",
            code="unreadable_file",
        )
    return tidy(pasted.text)


async def _text_piece(runtime: Runtime, actor: Actor, name: str, text: str) -> Piece:
    masked = await runtime.secrets.scrub(text)
    return await asyncio.to_thread(plain_piece, runtime, actor, name, masked)


async def _file_piece(runtime: Runtime, actor: Actor, file: Attachment) -> Piece:
    try:
        content = await asyncio.to_thread(runtime.storage.blob(file.sha256).read_bytes)
    except FileNotFoundError:
        raise Invalid(f"attachments: {file.name} is no longer kept. Send it again.") from None
    if file.kind == "image":
        return _piece(runtime, actor, file.name, file.media_type, file.size, file.sha256)
    # The upload was masked as it came in, unless that was before a pattern was added.
    piece = await _text_piece(runtime, actor, file.name, content.decode())
    if piece.sha256 != file.sha256 and await runtime.db.transact(_point_to_masked, file, piece):
        runtime.storage.blob(file.sha256).unlink(missing_ok=True)
    # Every prompt explains the mask. Other warnings must stay with the text, even in an export.
    if notes := intake.notes(each for each in file.warnings if each.code != "masked"):
        text = "\n".join([*notes, "", content.decode()])
        return await _text_piece(runtime, actor, file.name, text)
    return piece


def _point_to_masked(conn: Connection, file: Attachment, masked: Piece) -> bool:
    """Points the upload at its masked copy. Returns whether the unmasked blob is now unused."""
    attachments.repoint(
        conn, file.id, name=masked.name[:180], sha256=masked.sha256, size=masked.size
    )
    return not attachments.any_with_hash(conn, file.sha256) and file.sha256 not in store.blobs(conn)


def _piece(
    runtime: Runtime, actor: Actor, name: str, media_type: str, size: int, sha256: str
) -> Piece:
    shown = " ".join(runtime.secrets.mask(name).split())[:200] or "evidence"
    stored = {"name": shown, "media_type": media_type, "size": size, "sha256": sha256}
    return Piece.model_validate({**stored, "by": author(actor), "at": now()})

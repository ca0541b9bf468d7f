"""Turns pasted text and uploads into masked, stored pieces of evidence."""

import asyncio
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import chain, count
from typing import Any

from sqlalchemy import Connection

from agent_runtime.attachments import intake
from agent_runtime.attachments import store as attachments
from agent_runtime.attachments.store import Attachment, owned
from agent_runtime.core.decoding import tidy
from agent_runtime.core.errors import Invalid
from agent_runtime.core.schema import now
from agent_runtime.core.sentences import say
from agent_runtime.execution.requests import DiscordOrigin
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.investigations import store
from agent_runtime.features.investigations.bodies import Pasted, Stated, UploadedEvidence
from agent_runtime.features.investigations.documents import MAX_SOURCE, Author, Piece, Provenance
from agent_runtime.policy.roles import Actor

_DISCORD_EPOCH = datetime(2015, 1, 1, tzinfo=UTC)
_NAME_LENGTH = 32
_FENCE = re.compile(r"```(\w*\n)?")
_LONG_PASTE = "message.txt"
"""Discord turns a long paste into a file of this name."""


def author(actor: Actor) -> Author:
    return Author(id=actor.id, name=actor.name)


def from_discord(origin: DiscordOrigin | None) -> Provenance:
    """The link and the time of the message. A thread's first message stands in its channel."""
    if origin is None:
        return Provenance()
    place = origin.thread_id if origin.message_id else origin.channel_id
    message = origin.message_id or origin.thread_id
    link = f"https://discord.com/channels/{origin.guild_id}/{place}/{message}"
    sent = _DISCORD_EPOCH + timedelta(milliseconds=int(message) >> 22)
    return Provenance(source=link if origin.guild_id else None, captured_at=sent)


async def gather(
    runtime: Runtime,
    actor: Actor,
    pasted: Sequence[Pasted],
    uploads: Sequence[str | UploadedEvidence],
    origin: DiscordOrigin | None = None,
) -> list[Piece]:
    stated = [UploadedEvidence(id=each) if isinstance(each, str) else each for each in uploads]
    by_id = {each.id: each for each in stated}
    files = await runtime.db.read(owned, list(by_id), actor.id)
    texts = [await asyncio.to_thread(_cleaned, each) for each in pasted]
    pieces = [
        await _text_piece(runtime, actor, each.name, text)
        for each, text in zip(pasted, texts, strict=True)
    ]
    pieces += [await _file_piece(runtime, actor, file) for file in files]

    described, message = [], from_discord(origin)
    for piece, given in zip(pieces, (*pasted, *by_id.values()), strict=True):
        form = "note" if isinstance(given, Pasted) else "file" if piece.is_text else "screenshot"
        known = {k: v for k, v in (await masked_fields(runtime, given)).items() if v is not None}
        described.append(piece.model_copy(update=dict(message) | {"kind": form} | known))
    return described


async def masked_fields(runtime: Runtime, given: Stated) -> dict[str, Any]:
    """The fields of a `Provenance` that were given. A source can be a URL with a password in it."""
    fields = given.model_dump(include=given.model_fields_set & Provenance.model_fields.keys())
    if source := fields.get("source"):
        fields["source"] = " ".join((await runtime.secrets.scrub(source)).split())[:MAX_SOURCE]
    return {name: value or None for name, value in fields.items()}


def named_apart(pieces: Sequence[Piece], others: Sequence[Piece]) -> list[Piece]:
    """Numbers a name that is taken. Discord calls every pasted screenshot `image.png`."""
    taken, named = {each.name for each in others}, []
    for piece in pieces:
        numbered = (f"{piece.name[:190]} ({number})" for number in count(2))
        taken.add(name := next(n for n in chain([piece.name], numbered) if n not in taken))
        named.append(piece.model_copy(update={"name": name}))
    return named


def plain_piece(runtime: Runtime, actor: Actor, name: str, masked: str) -> Piece:
    """A text without a name is named by its first words."""
    content = masked.encode()
    if not name.strip():
        words = " ".join(_FENCE.sub(" ", masked.lstrip()[:1000]).split())
        name = words if len(words) <= _NAME_LENGTH else words[: _NAME_LENGTH - 1].rstrip() + "…"
    return _piece(runtime, actor, name, "text/plain", len(content), runtime.storage.put(content))


def _cleaned(pasted: Pasted) -> str:
    """Cleans pasted text as an upload is cleaned: colour codes could hide a secret from masking."""
    sample = pasted.text.strip("\0")[:65_536] or pasted.text[:65_536]
    if 50 * len(re.findall(r"[\0\x02-\x06\x0e-\x19]", sample)) > max(len(sample), 50):
        raise Invalid(say("investigation.binary", name=repr(pasted.name)), code="unreadable_file")
    return tidy(pasted.text)


async def _text_piece(runtime: Runtime, actor: Actor, name: str, text: str) -> Piece:
    masked = await runtime.secrets.scrub(text)
    return await asyncio.to_thread(plain_piece, runtime, actor, name, masked)


async def _file_piece(runtime: Runtime, actor: Actor, file: Attachment) -> Piece:
    try:
        content = await asyncio.to_thread(runtime.storage.blob(file.sha256).read_bytes)
    except FileNotFoundError:
        raise Invalid(say("investigation.upload_gone", name=file.name)) from None
    if file.kind == "image":
        return _piece(runtime, actor, file.name, file.media_type, file.size, file.sha256)
    # The upload was masked as it came in, unless that was before a pattern was added.
    name = "" if file.name == _LONG_PASTE else file.name
    piece = await _text_piece(runtime, actor, name, content.decode())
    if piece.sha256 != file.sha256 and await runtime.db.transact(_point_to_masked, file, piece):
        runtime.storage.blob(file.sha256).unlink(missing_ok=True)
    # Every prompt explains the mask. Other warnings must stay with the text, even in an export.
    if notes := intake.notes(each for each in file.warnings if each.code != "masked"):
        text = "\n".join([*notes, "", content.decode()])
        return await _text_piece(runtime, actor, piece.name, text)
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

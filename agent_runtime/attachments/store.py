from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import field_validator
from sqlalchemy import BigInteger, Column, Connection, select

from agent_runtime.attachments.formats.reading import GapCode
from agent_runtime.core.errors import Invalid
from agent_runtime.core.schema import Id, Instant, Json, Key, Record, Word, table
from agent_runtime.core.sentences import Sentence, say

attachments = table(
    "attachments",
    Column("id", Id, primary_key=True),
    Column("owner", Key, nullable=False),
    Column("name", Key, nullable=False),
    Column("kind", Word, nullable=False),
    Column("media_type", Word, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("sha256", Word, nullable=False),
    Column("created_at", Instant, nullable=False),
    Column("warnings", Json),
)


class FileWarning(Record):
    """A way in which the text that the agent gets differs from the file, or may.

    `file` is the upload's name, or a path within it. By `code`, `detail` is line or page numbers,
    a count, an encoding or a cause. `message` says all of it in English.
    """

    code: GapCode
    file: str
    detail: str
    message: str
    sentence: Sentence | None = None
    """For the sender, after the file's name: what differs, and what to do about it."""


class Attachment(Record):
    """Any file but an image is stored as masked text in UTF-8, however it arrived.

    A recording is of the kind `voice`, and its text is its transcript.
    """

    id: str
    name: str
    kind: Literal["text", "image", "voice"]
    media_type: str
    size: int
    sha256: str
    created_at: datetime
    warnings: tuple[FileWarning, ...] = ()

    @field_validator("warnings", mode="before")
    @classmethod
    def _none_in_older_rows(cls, value: object) -> object:
        return value or ()


class UploadedFile(Attachment):
    transcript: str | None = None
    """What was said in a recording, masked."""

    def stored(self) -> Attachment:
        return Attachment.model_validate(self.model_dump(exclude={"transcript"}))


def add(conn: Connection, attachment: Attachment, owner: str) -> None:
    conn.execute(attachments.insert(), {**attachment.model_dump(), "owner": owner})


def owned(conn: Connection, ids: Sequence[str], owner: str) -> tuple[Attachment, ...]:
    if not ids:
        return ()
    query = select(attachments).where(attachments.c.id.in_(ids)).filter_by(owner=owner)
    found = {row.id: Attachment.model_validate(row) for row in conn.execute(query)}
    if missing := [each for each in ids if each not in found]:
        raise Invalid(say("upload.unknown", id=repr(missing[0])))
    return tuple(found[each] for each in ids)


def repoint(conn: Connection, attachment_id: str, *, name: str, sha256: str, size: int) -> None:
    """Points an upload at another blob, such as its masked copy."""
    changes = {"name": name, "sha256": sha256, "size": size}
    conn.execute(attachments.update().filter_by(id=attachment_id), changes)


def any_with_hash(conn: Connection, sha256: str) -> bool:
    return conn.scalar(select(attachments.c.id).filter_by(sha256=sha256).limit(1)) is not None


def remove_before(conn: Connection, cutoff: datetime, kept: set[str]) -> set[str]:
    """Removes older uploads, except the `kept` ids. Returns the hashes of their blobs."""
    old = (attachments.c.created_at < cutoff) & attachments.c.id.not_in(kept)
    hashes = set(conn.scalars(select(attachments.c.sha256).where(old)))
    conn.execute(attachments.delete().where(old))
    return hashes

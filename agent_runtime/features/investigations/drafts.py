"""The draft: evidence that everyone in the thread shares, and that the agent has not seen yet."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection

from agent_runtime.core.errors import NotFound
from agent_runtime.core.schema import new_id
from agent_runtime.core.sentences import say
from agent_runtime.features.investigations import cards, evidence, rules, store
from agent_runtime.features.investigations.documents import Piece
from agent_runtime.features.investigations.store import Investigation


def add(conn: Connection, investigation: Investigation, pieces: Sequence[Piece]) -> str:
    """A closed investigation keeps them too. Returns the batch id that `discard` takes."""
    case, draft = store.load(conn, investigation.id), store.draft(conn, investigation.id)
    rules.require_room(case, [*draft, *pieces])
    pieces = evidence.named_apart(pieces, [*case.items, *draft])
    store.add_to_draft(conn, investigation.id, batch := new_id("drf"), pieces)
    cards.show_batch(conn, investigation, batch, "kept")
    return batch


def add_once(conn: Connection, investigation: Investigation, pieces: Sequence[Piece]) -> None:
    """Leaves out what is there already, since a program may repeat a request that was refused."""
    there = {each.sha256 for each in store.draft(conn, investigation.id)}
    if new := [each for each in pieces if each.sha256 not in there]:
        add(conn, investigation, new)


def unseen(conn: Connection, investigation: Investigation, pieces: Sequence[Piece]) -> list[Piece]:
    """Those whose content is neither submitted nor in the draft."""
    held = (*store.load(conn, investigation.id).items, *store.draft(conn, investigation.id))
    there = {each.sha256 for each in held}
    return [each for each in pieces if each.sha256 not in there]


def correct(
    conn: Connection, investigation: Investigation, piece_id: str, changes: Mapping[str, Any]
) -> bool:
    """Returns whether the draft has such a piece."""
    for drafted in store.draft(conn, investigation.id):
        if drafted.id == piece_id:
            store.replace_drafted(conn, investigation.id, drafted.model_copy(update=changes))
            cards.show_batch(conn, investigation, drafted.batch, "kept")
            return True
    return False


def discard(conn: Connection, investigation: Investigation, batch: str) -> None:
    if not store.drop_draft(conn, investigation.id, batch=batch):
        raise NotFound(say("investigation.not_in_draft"), code="not_in_draft")
    cards.show_batch(conn, investigation, batch, "discarded")


def take(conn: Connection, investigation: Investigation) -> list[Piece]:
    """Empties the draft, for a bundle."""
    draft = store.draft(conn, investigation.id)
    store.drop_draft(conn, investigation.id)
    for batch in dict.fromkeys(each.batch for each in draft):
        cards.show_batch(conn, investigation, batch, "sent")
    return [each.piece() for each in draft]

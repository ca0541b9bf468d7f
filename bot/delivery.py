"""A delivery: a slot for one message that the runtime owes a channel."""

import hashlib
from dataclasses import dataclass
from datetime import datetime

from bot.runtime import Json
from bot.strings import Words


@dataclass(frozen=True)
class Delivery:
    id: str
    revision: int
    kind: str
    attempts: int
    message_id: int | None
    created_at: datetime
    channel_id: int
    thread_id: int | None
    title: str
    words: Words
    link: str | None
    # Each is empty where the delivery has none.
    payload: Json
    run: Json
    approval: Json
    question: Json
    approvers: Json

    @classmethod
    def parse(cls, item: Json) -> "Delivery":
        place = item["place"]
        return cls(
            id=item["id"],
            revision=item["revision"],
            kind=item["kind"],
            attempts=item["attempts"],
            message_id=int(item["message_id"]) if item.get("message_id") else None,
            created_at=datetime.fromisoformat(item["created_at"]),
            channel_id=int(place["channel_id"]),
            thread_id=int(place["thread_id"]) if place.get("thread_id") else None,
            title=place.get("title") or "",
            words=Words.of(place.get("locale")),
            link=item.get("link"),
            payload=item.get("payload") or {},
            run=item.get("run") or {},
            approval=item.get("approval") or {},
            question=item.get("question") or {},
            approvers=item.get("approvers") or {},
        )

    @property
    def reference(self) -> str:
        """Printed small on each of its messages, so that a later try can find them."""
        return hashlib.sha256(f"{self.id} {self.created_at}".encode()).hexdigest()[:6]

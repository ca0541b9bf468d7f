"""A delivery: one message that the runtime has queued for a channel."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from msgspec import convert

from bot.models import Approval, Approvers, NextSteps, Parcel, Question, Run
from bot.strings import Strings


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
    strings: Strings
    link: str | None
    # Its shape depends on `kind`: a renderer converts it to the record that it expects.
    payload: dict[str, Any]
    run: Run | None
    approval: Approval | None
    question: Question | None
    approvers: Approvers | None
    next_steps: NextSteps | None = None

    @classmethod
    def parse(cls, item: object) -> "Delivery":
        parcel = convert(item, Parcel)
        place = parcel.place
        return cls(
            id=parcel.id,
            revision=parcel.revision,
            kind=parcel.kind,
            attempts=parcel.attempts,
            message_id=int(parcel.message_id) if parcel.message_id else None,
            created_at=parcel.created_at,
            channel_id=int(place.channel_id),
            thread_id=int(place.thread_id) if place.thread_id else None,
            title=place.title,
            strings=Strings.of(place.locale),
            link=parcel.link,
            payload=parcel.payload,
            run=parcel.run,
            approval=parcel.approval,
            question=parcel.question,
            approvers=parcel.approvers,
            next_steps=parcel.next_steps,
        )

    @property
    def reference(self) -> str:
        """A short tag in the footer of each of its messages, by which a retry finds them."""
        return hashlib.sha256(f"{self.id} {self.created_at}".encode()).hexdigest()[:6]

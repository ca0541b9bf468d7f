"""What the investigation routes accept."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, WithJsonSchema

from agent_runtime.attachments import intake
from agent_runtime.core.errors import Invalid
from agent_runtime.core.schema import now
from agent_runtime.core.sentences import say
from agent_runtime.execution.requests import DiscordOrigin, Input, Label, RequestContext
from agent_runtime.features.investigations.documents import (
    MAX_NOTE,
    MAX_SOURCE,
    EvidenceKind,
    Instant,
    Mark,
)

_CLOCK_SKEW = timedelta(minutes=5)


def _in_the_past(instant: datetime) -> datetime:
    """A time that lies ahead is most often a local one that was given as UTC."""
    if instant > now() + _CLOCK_SKEW:
        raise Invalid(say("investigation.future", time=f"{instant:%Y-%m-%d %H:%M} UTC"))
    return instant


def _parsed(given: object) -> datetime:
    """People type it into a form, so a bad one gets a sentence of its own."""
    with suppress(ValueError):
        if (instant := datetime.fromisoformat(str(given).strip())).tzinfo and instant.year > 1970:
            return instant
    raise Invalid(say("investigation.bad_time", given=repr(str(given)[:60])))


Past = Annotated[
    Instant,
    BeforeValidator(_parsed),
    AfterValidator(_in_the_past),
    WithJsonSchema({"type": "string", "examples": ["2026-03-03T18:30:00+09:00"]}),
]
Note = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_NOTE)]
Source = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_SOURCE)]


class Stated(Input):
    """What people say about a piece of evidence. None of it is guessed from the content."""

    kind: EvidenceKind | None = Field(
        None, description="The default is its form: `note`, `file` or `screenshot`."
    )
    source: Source | None = Field(None, description="The system, host or screen that it is from.")
    captured_at: Past | None = Field(None, description="When it was taken, with a UTC offset.")


class Pasted(Stated):
    name: str = Field("", max_length=1000, description="The default is its first words.")
    text: str = Field(max_length=intake.MAX_BYTES)


class UploadedEvidence(Stated):
    id: Label


class EvidenceCorrection(Stated):
    pass


class Evidence(Input):
    evidence: tuple[Pasted, ...] = Field((), max_length=100)
    attachments: tuple[Label | UploadedEvidence, ...] = Field(
        (), max_length=100, description="Ids of uploads, alone or with what is known of each."
    )


class Intake(Evidence):
    project: Label | None = None
    symptom: Note = Field(min_length=1)
    discord: DiscordOrigin | None = None
    context: RequestContext | None = Field(None, description="Its messages become evidence.")


class Marks(Input):
    marks: dict[Label, Mark] = Field(min_length=1, max_length=15)
    note: Note = ""


class Reason(Input):
    reason: Note = ""


class FixRequest(Input):
    worker: Label | None = Field(None, description="The default is the one that the verdict names.")


class Applied(Input):
    what: Literal["fix", "rollback"]
    at: Past | None = Field(None, description="When it was done. The default is now.")
    note: Note = ""

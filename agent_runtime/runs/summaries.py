"""Runs in brief, for lists that say what is going on and where."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field, computed_field
from sqlalchemy import Connection

from agent_runtime.conversations.store import Place
from agent_runtime.core.pages import Page, Window, each, page
from agent_runtime.core.random_words import start_of
from agent_runtime.core.schema import Record
from agent_runtime.core.sentences import Sentence
from agent_runtime.runs.run import UNFINISHED, Kind, Memo, State
from agent_runtime.runs.store import runs
from approval_store import Person


def _with_workers_optional(schema: dict[str, Any]) -> None:
    """Pydantic lists computed fields as required, but an earlier release does not send it."""
    schema["required"].remove("workers")
    schema["properties"]["workers"]["default"] = []


class RunSummary(Record):
    model_config = ConfigDict(json_schema_extra=_with_workers_optional)

    id: str
    conversation_id: str
    project: str
    kind: Kind
    worker: str | None
    state: State
    prompt: Annotated[str, AfterValidator(lambda prompt: start_of(prompt.strip(), 200))]
    """Its first 200 characters."""
    requester: Person
    place: Place | None
    """Where in Discord it is shown."""
    created_at: datetime
    memo: Memo = Field(default_factory=Memo, exclude=True)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def prompt_sentence(self) -> Sentence | None:
        """The `prompt` in each language, if the runtime wrote it."""
        return self.memo.prompt_sentence

    @computed_field  # type: ignore[prop-decorator]
    @property
    def planning(self) -> bool:
        """Its agent is making a plan, or that plan waits to be started."""
        return self.memo.planning

    @computed_field  # type: ignore[prop-decorator]
    @property
    def workers(self) -> tuple[str, ...]:
        """Empty unless it makes a joint change."""
        return tuple(each.worker for each in self.memo.parts if self.kind == "code")


def listed(
    conn: Connection, window: Window, projects: list[str], ids: Sequence[str] | None
) -> Page[RunSummary]:
    """The runs with these ids; without any, all that are unfinished, except session hand-offs."""
    if ids:
        return page(conn, runs, window, each(RunSummary), id=sorted(set(ids)), project=projects)
    asked_for, states = runs.c.kind != "handoff", list(UNFINISHED)
    return page(conn, runs, window, each(RunSummary), asked_for, state=states, project=projects)

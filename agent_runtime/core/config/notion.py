"""A project's pages and tracker in Notion."""

import re
from typing import Annotated
from uuid import UUID

from pydantic import AfterValidator, Field

from agent_runtime.core.config.base import Section, Variable
from agent_runtime.core.sentences import say


def _notion_id(given: str) -> str:
    """A link ends in the id, before any `?v=` that names a view."""
    path = re.split("[?#]", given.strip())[0].rstrip("/").replace("-", "")
    if (found := re.search(r"[0-9a-fA-F]{32}$", path)) is None:
        raise ValueError("give a Notion id, or the link from Notion's Copy link")
    return str(UUID(found[0]))


NotionId = Annotated[str, AfterValidator(_notion_id)]


class Properties(Section):
    """The tracker's columns, by name. An empty name leaves a column out."""

    task: str = Field("Task", min_length=1)
    phase: str = "Phase"
    owner: str = "Owner"
    status: str = "Status"
    priority: str = "Priority"
    group: str = "Group"
    subgroup: str = "Subgroup"
    notes: str = Field("Notes", min_length=1)


class Statuses(Section):
    waiting: str = "Waiting"
    in_progress: str = "In progress"
    done: str = "Done"
    on_hold: str = "On hold"


class Headings(Section):
    """One that is not set is in the language of the conversation's thread."""

    now: str = say("notion.now").en
    decisions: str = say("notion.decisions").en
    invariants: str = say("notion.invariants").en
    history: str = say("notion.history").en
    archive: str = say("notion.archive").en
    notice: str = say("notion.notice").en


class Notion(Section):
    parent_page: NotionId
    tracker: NotionId | None = None
    token_env: Variable = "NOTION_TOKEN"
    base_url: str = Field("https://api.notion.com", pattern=r"^https?://\S+$")
    priority: str = "Medium"
    group: str | None = None
    subgroup: str | None = None
    properties: Properties = Properties()
    statuses: Statuses = Statuses()
    headings: Headings = Headings()

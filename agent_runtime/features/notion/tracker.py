"""A conversation's row in the team's tracker, in whichever types its columns have."""

from dataclasses import dataclass

from agent_runtime.core.config.notion import Properties
from agent_runtime.core.errors import ConfigError
from agent_runtime.features.notion import blocks
from agent_runtime.features.notion.api import Api
from agent_runtime.features.notion.blocks import Json


@dataclass(frozen=True)
class Row:
    key: str
    """Appended to the notes as a link to the page, so that the row can be found again."""
    link: str
    values: dict[str, str]
    """Keyed by the field names of `Properties`."""


async def write(
    api: Api, database_id: str, names: Properties, row: Row, row_id: str | None, *, is_retry: bool
) -> str:
    """Creates or updates the row, and returns its id. A retry first searches for the row."""
    source_id = (await api.call("GET", f"databases/{database_id}"))["data_sources"][0]["id"]
    columns = (await api.call("GET", f"data_sources/{source_id}"))["properties"]
    properties = _properties(columns, names, row)
    known = await api.page(row_id)
    if known and known["parent"].get("data_source_id") != source_id:
        known = None
    if known is None and is_retry:
        ours = {"filter": {"property": names.notes, "rich_text": {"contains": row.key}}}
        found = await api.call("POST", f"data_sources/{source_id}/query", ours | {"page_size": 1})
        known = next(iter(found["results"]), None)
    if known is None:
        parent = {"type": "data_source_id", "data_source_id": source_id}
        made = await api.call("POST", "pages", {"parent": parent, "properties": properties})
        return str(made["id"])
    # The priority is the team's to change.
    properties.pop(names.priority, None)
    await api.call("PATCH", f"pages/{known['id']}", {"properties": properties})
    return str(known["id"])


def _properties(columns: Json, names: Properties, row: Row) -> Json:
    properties = {}
    for field, name in names:
        if not name:
            continue
        if name not in columns:
            raise ConfigError(
                f"The Notion tracker has no column {name!r}. Add it, or set "
                f"notion.properties.{field} to one of: {', '.join(columns)}."
            )
        kind, value = columns[name]["type"], row.values[field]
        if field == "notes" and kind != "rich_text":
            raise ConfigError(f"The Notion tracker's column {name!r} must be of the type Text.")
        properties[name] = _value(name, kind, value)
    properties[names.notes]["rich_text"] += blocks.text(" ") + blocks.text(row.key, row.link)
    return properties


def _value(name: str, kind: str, value: str) -> Json:
    # An option's name has no comma, and at most 100 characters.
    label = " ".join(value.replace(",", " ").split())
    label = label.encode("utf-16-le")[:200].decode("utf-16-le", "ignore")
    match kind:
        case "title" | "rich_text":
            return {kind: blocks.text(value)}
        case "select" | "status":
            return {kind: {"name": label} if label else None}
        case "multi_select":
            return {kind: [{"name": label}] if label else []}
    raise ConfigError(
        f"The Notion tracker's column {name!r} is of the type {kind}. "
        "Make it Text, Select, Multi-select or Status."
    )

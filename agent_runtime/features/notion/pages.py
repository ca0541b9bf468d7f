"""Writes Notion pages. Notion has no idempotency keys, so a retry checks before it adds."""

from collections.abc import Mapping

from agent_runtime.features.notion import blocks
from agent_runtime.features.notion.api import Api
from agent_runtime.features.notion.blocks import Json


async def find(api: Api, parent_id: str, title_suffix: str = "") -> str | None:
    """The id of a child page that this connection created, and whose title has the suffix."""
    pages = await api.own_children(parent_id, "child_page")
    return next(
        (each["id"] for each in pages if each["child_page"]["title"].endswith(title_suffix)), None
    )


async def create(api: Api, parent_id: str, title: str) -> str:
    body = {
        "parent": {"page_id": parent_id},
        "properties": {"title": {"title": blocks.text(title)}},
    }
    return str((await api.call("POST", "pages", body))["id"])


async def rewrite(api: Api, page_id: str, notice: str, content: list[Json]) -> None:
    """Replaces the callout box that holds the content. The old one is deleted last."""
    boxes = await api.own_children(page_id, "callout")
    # New boxes go on top. So all but the lowest are what failed rewrites left behind.
    for box in boxes[:-1]:
        await api.call("DELETE", f"blocks/{box['id']}")
    first, *rest = list(blocks.batches(content)) or [[]]
    box = blocks.block("callout", blocks.text(notice), children=first)
    body = {"children": [box], "position": {"type": "start"}}
    made = (await api.call("PATCH", f"blocks/{page_id}/children", body))["results"][0]
    for batch in rest:
        await api.call("PATCH", f"blocks/{made['id']}/children", {"children": batch})
    for box in boxes[-1:]:
        await api.call("DELETE", f"blocks/{box['id']}")


async def archive(api: Api, page_id: str, lines: Mapping[str, str], *, is_retry: bool) -> None:
    """Appends each line, prefixed with its id. A retry skips the ids that are already there."""
    archived: set[str] = set()
    if is_retry and lines:
        archived = {
            blocks.plain_text(each).partition(" ")[0] async for each in api.children(page_id)
        }
    new = (blocks.text(f"{id} · {line}") for id, line in lines.items() if id not in archived)
    for batch in blocks.batches(map(blocks.bullet, new)):
        await api.call("PATCH", f"blocks/{page_id}/children", {"children": batch})


def url(page_id: str) -> str:
    return f"https://www.notion.so/{page_id.replace('-', '')}"

"""Text as Notion's blocks, within its size limits. Nothing in it is read as markup."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

Json = dict[str, Any]

# Notion takes 2,000 characters a piece, and may count an emoji as two.
_PIECE = 1000
_LONGEST_TEXT = 30_000
_MAX_BLOCKS = 100
# Notion's limit for a request is 500 KB.
_MAX_BYTES = 400_000


def text(content: str, link: str | None = None) -> list[Json]:
    content = clipped(content, _LONGEST_TEXT)
    linked = {"link": {"url": link}} if link else {}
    return [
        {"type": "text", "text": {"content": content[at : at + _PIECE], **linked}}
        for at in range(0, len(content), _PIECE)
    ]


def clipped(content: str, limit: int) -> str:
    return content if len(content) <= limit else content[: limit - 1] + "…"


def block(kind: str, rich_text: list[Json], **more: Any) -> Json:
    return {"type": kind, kind: {"rich_text": rich_text, **more}}


def bullet(rich_text: list[Json]) -> Json:
    return block("bulleted_list_item", rich_text)


def section(heading: str, items: list[list[Json]]) -> list[Json]:
    return [block("heading_2", text(heading)), *map(bullet, items)] if items else []


def plain_text(found: Json) -> str:
    """The text of a block that Notion returned."""
    return "".join(piece["plain_text"] for piece in found[found["type"]].get("rich_text", ()))


def batches(blocks: Iterable[Json]) -> Iterator[list[Json]]:
    """Splits the blocks into batches that each fit in one request."""
    batch: list[Json] = []
    size = 0
    for each in blocks:
        weight = len(json.dumps(each))
        if batch and (len(batch) == _MAX_BLOCKS or size + weight > _MAX_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(each)
        size += weight
    if batch:
        yield batch

"""A backup is a zip of `manifest.json`, `tables/NAME.ndjson` and `files/PATH`."""

from datetime import datetime

from pydantic import BaseModel

MANIFEST = "manifest.json"
FORMAT = 1


class Manifest(BaseModel, frozen=True):
    format: int
    revision: str
    created_at: datetime
    rows: dict[str, int]
    """By table."""
    files: int

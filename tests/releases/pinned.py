"""Reads what `pin.py` has kept."""

import json
import lzma
from pathlib import Path

HERE = Path(__file__).parent
RELEASES = sorted(path.parent.name for path in HERE.glob("*/stored.tar.xz"))
# Stored files name their folder, so it is one that says nothing about who pinned the release.
MADE_IN = Path("/srv/simdeong-fixture")
ON_FORGE = ("forge", "threads")
"""The projects that open pull requests."""


def document(release, name):
    return json.loads(lzma.decompress((HERE / release / f"{name}.json.xz").read_bytes()))


def answer(client, path):
    """None if it is refused."""
    if not (response := client.get(f"/v1/{path}")).is_success:
        return None
    return (
        response.json() if "application/json" in response.headers["content-type"] else response.text
    )

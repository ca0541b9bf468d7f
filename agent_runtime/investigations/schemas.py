"""The published JSON Schemas. `python -m agent_runtime.investigations.schemas DIR` writes them."""

import json
import sys
from pathlib import Path

from agent_runtime.investigations.documents import PUBLISHED

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def files() -> dict[str, str]:
    return {
        f"{name}.json": json.dumps(_DIALECT | model.model_json_schema(), indent=2) + "\n"
        for name, model in PUBLISHED.items()
    }


if __name__ == "__main__":
    for name, text in files().items():
        Path(sys.argv[1], name).write_text(text)

"""The published JSON Schemas of an investigation's documents, by file name."""

import json

from agent_runtime.features.investigations.documents import PUBLISHED

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def files() -> dict[str, str]:
    return {
        f"{name}.json": json.dumps(_DIALECT | model.model_json_schema(), indent=2) + "\n"
        for name, model in PUBLISHED.items()
    }

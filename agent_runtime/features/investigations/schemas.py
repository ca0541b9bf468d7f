"""The published JSON Schemas of an investigation's documents, by file name."""

import json

from agent_runtime.core.schema import Record
from agent_runtime.features.investigations import documents

_PUBLISHED: dict[str, type[Record]] = {
    "evidence-bundle": documents.EvidenceBundle,
    "hypothesis": documents.Hypothesis,
    "follow-up-request": documents.FollowUpRequest,
    "verdict": documents.Verdict,
    "session-state": documents.SessionState,
}
_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def files() -> dict[str, str]:
    return {
        f"{name}.json": json.dumps(_DIALECT | model.model_json_schema(), indent=2) + "\n"
        for name, model in _PUBLISHED.items()
    }

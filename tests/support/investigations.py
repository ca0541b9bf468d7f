"""The demo's investigation as a `Case`, made without a runtime."""

import base64
from datetime import UTC, datetime

from agent_runtime.demo import investigation as demo
from agent_runtime.features.investigations.answers import Finding, Hypotheses
from agent_runtime.features.investigations.case import Case
from agent_runtime.features.investigations.documents import Author, EvidenceBundle, Item, numbered

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
)
WHO = Author(id="token:ada", name="ada")
WHEN = datetime(2026, 3, 3, 9, 30, tzinfo=UTC)


def opened(symptom=demo.SYMPTOM):
    return Case().then("opened", WHO, WHEN, note=symptom)


def submitted(case, storage, *contents):
    items = [
        Item(
            id=numbered("ev", number),
            name=f"file {number}",
            media_type="image/png" if content == PNG else "text/plain",
            size=len(content),
            sha256=storage.put(content),
            by=WHO,
            at=WHEN,
        )
        for number, content in enumerate(contents, len(case.items) + 1)
    ]
    name = numbered("evb", len(case.every(EvidenceBundle)) + 1)
    return case.then(
        "submitted", WHO, WHEN, [EvidenceBundle(id=name, by=WHO, at=WHEN, items=items)]
    )


def answered(case, answer):
    action, model = ("verified", Finding) if "outcome" in answer else ("hypothesized", Hypotheses)
    return case.then(action, WHO, WHEN, model.model_validate(answer).documents(case))


def verifying(storage):
    """In the second round, with all the evidence and a screenshot."""
    first, second, third = ([each["text"].encode() for each in bundle] for bundle in demo.BUNDLES)
    case = answered(submitted(opened(), storage, *first), demo.FIRST_ROUND)
    case = case.then("marked", WHO, WHEN, marks={"chk-001": "done"})
    case = answered(answered(submitted(case, storage, *second), demo.REFUTED), demo.SECOND_ROUND)
    return submitted(case, storage, *third, PNG)

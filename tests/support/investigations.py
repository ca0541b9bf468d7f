"""The demo's investigation: as a `Case` without a runtime, and through the API."""

import base64
import itertools
from datetime import UTC, datetime

from agent_runtime.demo import investigation as demo
from agent_runtime.demo.model import Answer
from agent_runtime.features.investigations.answers import Finding, Hypotheses
from agent_runtime.features.investigations.case import Case
from agent_runtime.features.investigations.documents import Author, EvidenceBundle, Item, numbered
from agent_runtime.features.investigations.prompts import VERIFY

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
)
ROUTE = "/v1/investigations"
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


_numbers = itertools.count()


class Inquiry:
    """An investigation with a symptom of its own. Without steps, it follows the demo's script."""

    def __init__(self, site, *steps, **fields):
        self.site, self.symptom = site, f"정산이 느립니다 ({next(_numbers)})"
        site.model.on(self.symptom, *steps) if steps else demo.script(site.model, self.symptom)
        body = {"project": "payments", "symptom": self.symptom, "evidence": demo.BUNDLES[0]}
        self.created = site.member.ok("POST", ROUTE, body | fields)
        self.path = f"{ROUTE}/{self.created['id']}"

    def wait(self):
        return self.site.member.ok("GET", self.path, wait=100)

    def move(self, move, **body):
        return self.site.member.ok("POST", f"{self.path}/{move}", body)

    def refusal(self, move, **body):
        return self.site.member.post(f"{self.path}/{move}", json=body).json()["code"]

    def answer(self, evidence):
        self.move("evidence", evidence=evidence)
        return self.wait()

    def prompts(self):
        return self.site.model.asked(self.symptom)


def confirm_at_once(model, symptom, **verdict):
    """Scripts one round, whose first hypothesis is confirmed."""
    ids = ("h-001", "h-002")
    weighed = [
        a | {"hypothesis": h} for a, h in zip(demo.CONFIRMED["assessments"], ids, strict=True)
    ]
    confirmed = demo.CONFIRMED | {"assessments": weighed, "evidence": ["ev-001"]} | verdict
    model.on(
        symptom, lambda asked: Answer(confirmed if VERIFY in asked.prompt else demo.FIRST_ROUND)
    )


def upload(client, name, data):
    return client.post("/v1/attachments", params={"name": name}, content=data).json()["id"]

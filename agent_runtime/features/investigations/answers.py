"""The model's structured answers, and their conversion to documents."""

import re
from collections.abc import Sequence
from typing import Self

from pydantic import Field, model_validator

from agent_runtime.core.schema import Record
from agent_runtime.core.sentences import say
from agent_runtime.features.investigations.case import Case
from agent_runtime.features.investigations.documents import (
    Check,
    CheckOutcome,
    Claim,
    CodeFix,
    Conclusion,
    Document,
    Errand,
    FollowUpRequest,
    Hypothesis,
    Prose,
    Verdict,
    numbered,
)


class AskedCheck(Errand):
    outcomes: tuple[CheckOutcome, ...] = Field(min_length=2, max_length=4)


class Hypotheses(Record):
    hypotheses: tuple[Claim, ...] = Field(min_length=2, max_length=4)
    checks: tuple[AskedCheck, ...] = Field(min_length=1, max_length=15)

    def documents(self, case: Case) -> list[Document]:
        hypotheses = [
            Hypothesis(id=numbered("h", number), round=case.round + 1, **dict(claim))
            for number, claim in enumerate(self.hypotheses, len(case.every(Hypothesis)) + 1)
        ]
        return [*hypotheses, _request(case, self.checks)]


class Finding(Conclusion):
    prevention: tuple[Prose, ...] = Field(
        (), max_length=10, description="What keeps it from happening again, or finds it sooner."
    )
    code_fix: CodeFix | None = None
    checks: tuple[AskedCheck, ...] = Field((), max_length=15, description="Only if undecided.")

    @model_validator(mode="after")
    def _plans_prevention(self) -> Self:
        if self.outcome == "confirmed" and not self.prevention:
            raise ValueError(say("investigation.rule.prevention"))
        return self

    def documents(self, case: Case) -> list[Document]:
        unwanted = () if self.outcome == "confirmed" else ("prevention", "code_fix")
        fields = self.model_dump(exclude={"checks", *unwanted})
        fields["evidence"] = _ids("ev", self.evidence)
        for assessment in fields["assessments"]:
            (assessment["hypothesis"],) = _ids("h", [assessment["hypothesis"]])
        verdict = Verdict(id=numbered("vdc", len(case.every(Verdict)) + 1), **fields)
        asks = self.outcome == "undecided" and self.checks
        return [verdict, _request(case, self.checks)] if asks else [verdict]


def _request(case: Case, errands: Sequence[AskedCheck]) -> FollowUpRequest:
    earlier = case.every(FollowUpRequest)
    urgent_first = sorted(errands, key=lambda each: ("high", "medium", "low").index(each.priority))
    checks = tuple(
        Check(id=numbered("chk", number), **dict(errand) | {"tests": _ids("h", errand.tests)})
        for number, errand in enumerate(urgent_first, sum(len(each.checks) for each in earlier) + 1)
    )
    return FollowUpRequest(id=numbered("flr", len(earlier) + 1), checks=checks)


def _ids(prefix: str, names: Sequence[str]) -> tuple[str, ...]:
    """Normalises `H3` and `3` to `h-003`. Anything else is left for the rules to refuse."""

    def spelled(name: str) -> str:
        match = re.fullmatch(rf"(?i)(?:{prefix}[-_ ]?)?([0-9]{{1,6}})", name.strip())
        return numbered(prefix, int(match[1])) if match else name

    return tuple(dict.fromkeys(map(spelled, names)))

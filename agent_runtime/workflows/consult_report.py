"""A consultation's outcome, and the Markdown document that records it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import BaseModel, Field

_QUESTION_WIDTH = 2000
_SUMMARY_WIDTH = 1200
_LABELS = {
    "title": ("Consultation", "자문 결과"),
    "recommendation": ("Recommendation", "권고안"),
    "agreed": ("Agreed", "합의한 점"),
    "disputed": ("Disputed", "의견이 갈린 점"),
    "discussion": ("Discussion", "토론 내용"),
    "round": ("Round {}", "{}라운드"),
    "none": ("Nothing.", "없습니다."),
    "unknown": ("This could not be established.", "확인하지 못했습니다."),
    "last_words": (
        "The advisers gave no usable summary. These are their last words.",
        "정리된 결론을 받지 못해, 두 자문역의 마지막 발언을 그대로 옮깁니다.",
    ),
    "unconfirmed": (
        "This is A's summary. B did not confirm it.",
        "A가 정리한 내용이며, B의 확인은 받지 못했습니다.",
    ),
}


class Dispute(BaseModel):
    point: str
    a: str = Field(description="What A holds.")
    b: str = Field(description="What B holds.")


class Outcome(BaseModel):
    agreed: list[str] = Field(description="Only what both A and B hold.")
    disputed: list[Dispute]
    recommendation: str = Field(description="What to do and why, in a few sentences.")

    def faults(self) -> list[str]:
        texts = [*self.agreed, *(text for each in self.disputed for _, text in each)]
        found = {
            "recommendation is blank": not self.recommendation.strip(),
            "agreed and disputed are both empty": not texts,
            "an entry of agreed or disputed is blank": not all(map(str.strip, texts)),
        }
        return [fault for fault, holds in found.items() if holds]


@dataclass(frozen=True)
class ConsultReport:
    question: str
    speakers: Sequence[str]
    """The engine and model of A, then of B."""
    rounds: Sequence[Sequence[str]]
    outcome: Outcome | None
    """None if neither adviser could sum up."""
    confirmed: bool

    def summary(self) -> str:
        outcome, t = self.outcome, self._label
        if not (outcome and self.confirmed):
            return self._recommendation(_SUMMARY_WIDTH // 2)
        counts = f"{t('agreed')}: {len(outcome.agreed)} · {t('disputed')}: {len(outcome.disputed)}"
        return f"{_cut(outcome.recommendation, _SUMMARY_WIDTH)}\n\n{counts}"

    def markdown(self) -> str:
        """The outcome comes first: people, and follow-ups, may read no further."""
        t = self._label
        agreed, disputed = self._points()
        parts = [
            f"# {t('title')}",
            _quoted(_cut(self.question, _QUESTION_WIDTH)),
            "**A:** {} · **B:** {}".format(*self.speakers),
            f"## {t('recommendation')}",
            self._recommendation(),
            f"## {t('agreed')}",
            agreed,
            f"## {t('disputed')}",
            disputed,
            f"## {t('discussion')}",
        ]
        for number, replies in enumerate(self.rounds, 1):
            for name, reply in zip("AB", replies, strict=True):
                parts += [f"### {t('round').format(number)} · {name}", _quoted(reply)]
        return "\n\n".join(filter(None, parts)) + "\n"

    def _recommendation(self, width: int | None = None) -> str:
        if self.outcome:
            text = _cut(self.outcome.recommendation, width)
            return text if self.confirmed else f"{self._label('unconfirmed')}\n\n{text}"
        last = zip("AB", self.rounds[-1], strict=True)
        quotes = (f"**{name}:**\n{_quoted(_cut(reply, width))}" for name, reply in last)
        return "\n\n".join([self._label("last_words"), *quotes])

    def _points(self) -> list[str]:
        """What is agreed, and what is disputed."""
        t = self._label
        if self.outcome is None:
            return [t("unknown"), t("unknown")]
        agreed = [f"- {_flat(point)}" for point in self.outcome.agreed]
        disputed = [
            f"- {_flat(each.point)}\n  - **A:** {_flat(each.a)}\n  - **B:** {_flat(each.b)}"
            for each in self.outcome.disputed
        ]
        caveat = "" if self.confirmed else f"{t('unconfirmed')}\n\n"
        return [caveat + ("\n".join(points) or t("none")) for points in (agreed, disputed)]

    def _label(self, key: str) -> str:
        english, korean = _LABELS[key]
        sample = self.outcome.recommendation if self.outcome else self.question
        return korean if re.search("[가-힣]", sample) else english


def _cut(text: str, width: int | None) -> str:
    text = text.strip()
    return text if width is None or len(text) <= width else text[:width] + "…"


def _flat(text: str) -> str:
    return " ".join(text.split())


def _quoted(text: str) -> str:
    """Quotes the text, so that an adviser's headings do not look like the document's own."""
    return "\n".join(f"> {line}".rstrip() for line in text.strip().splitlines())

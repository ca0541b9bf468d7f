"""A consultation's outcome, and the Markdown document that records it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import BaseModel, Field

from agent_runtime.core.sentences import Language, language_of, say

_QUESTION_WIDTH = 2000
_SUMMARY_WIDTH = 1200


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
    locale: str | None = None
    """That of its thread in Discord."""

    def summary(self) -> str:
        outcome = self.outcome
        if not (outcome and self.confirmed):
            return self._recommendation(_SUMMARY_WIDTH // 2)
        counts = say("consult.counts", agreed=len(outcome.agreed), disputed=len(outcome.disputed))
        return f"{_cut(outcome.recommendation, _SUMMARY_WIDTH)}\n\n{counts.text(self._language)}"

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
                heading = say("consult.round", number=number).text(self._language)
                parts += [f"### {heading} · {name}", _quoted(reply)]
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
        return say(f"consult.label.{key}").text(self._language)

    @property
    def _language(self) -> Language:
        sample = self.outcome.recommendation if self.outcome else self.question
        return "ko" if re.search("[가-힣]", sample) else language_of(self.locale)


def _cut(text: str, width: int | None) -> str:
    text = text.strip()
    return text if width is None or len(text) <= width else text[:width] + "…"


def _flat(text: str) -> str:
    return " ".join(text.split())


def _quoted(text: str) -> str:
    """Quotes the text, so that an adviser's headings do not look like the document's own."""
    return "\n".join(f"> {line}".rstrip() for line in text.strip().splitlines())

"""An investigation's report, in Markdown: the conclusion first, then how it was reached."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from agent_runtime.core.sentences import Language, Sentence, say
from agent_runtime.features.investigations.case import APPLYING, Case
from agent_runtime.features.investigations.documents import (
    Check,
    Entry,
    FollowUpRequest,
    Hypothesis,
    Provenance,
    Verdict,
)

_MARKUP = re.compile(r"(?P<code>(?<!`)`[^`|]+`(?!`))|[\\`*\[\]<>|&~]|(?<!\w)_|_(?!\w)|^[#+=-]")
# Left out where they are empty, as they are in an investigation from an earlier release.
_OPTIONAL_COLUMNS = ("meaning", "kind", "source", "captured")


def render(case: Case, language: Language = "en") -> str:
    return "\n\n".join(_Report(case, language).parts()) + "\n"


@dataclass(frozen=True)
class _Report:
    case: Case
    language: Language

    def parts(self) -> Iterator[str]:
        case = self.case
        yield "# " + _text(case.symptom.partition("\n")[0][:100])
        facts = self._said(
            say("investigation.report.facts", rounds=case.round, owner=_text(case.owner.name))
        )
        yield f"**{self._said(say(f'investigation.state.{case.state}'))}** · {facts}"
        yield from (self._heading("symptom"), _text(case.symptom))
        yield from self._closing()
        yield from self._conclusion()
        yield from self._applied()
        yield from self._history()

    def _closing(self) -> Iterator[str]:
        if (state := self.case.state) in ("escalated", "abandoned"):
            entry = self.case.latest("escalated", "abandoned")
            yield "## " + self._said(say(f"investigation.by.{state}", name=_text(entry.by.name)))
            yield _text(entry.note) or self._said(say("investigation.report.no_reason"))

    def _conclusion(self) -> Iterator[str]:
        """It stays after a reopening, which is when people need its rollback plan."""
        if (verdict := self.case.confirmed) is None:
            return
        assert verdict.rollback
        yield self._heading("cause")
        if self.case.state != "resolved":
            yield f"**{self._said(say('investigation.report.reopened'))}**"
        yield _text(verdict.summary)
        yield self._said(say("investigation.report.cited", items=verdict.evidence))
        yield from (self._heading("fix"), _steps(verdict.fix))
        if fix := verdict.code_fix:
            worker, task = _text(fix.worker), _text(fix.task)
            yield self._said(say("investigation.report.code_fix", worker=worker, task=task))
        yield from (self._heading("rollback"), _steps(verdict.rollback.steps))
        yield self._said(say("investigation.report.triggers"))
        yield "\n".join(f"- {_text(trigger)}" for trigger in verdict.rollback.triggers)
        if verdict.prevention:
            yield from (self._heading("prevention"), _steps(verdict.prevention))

    def _applied(self) -> Iterator[str]:
        rows, verdict = [], ""
        for entry in self.case.audit:
            if entry.action == "verified" and entry.state == "resolved":
                (verdict,) = entry.documents
            elif entry.action in (*APPLYING, "fix_started"):
                when, what = (
                    _when(entry.applied_at or entry.at),
                    self._said(say(f"investigation.action.{entry.action}")),
                )
                rows.append((when, entry.by.name, what, verdict, entry.run_id or entry.note))
        return self._table("applied", "when who what verdict note", rows)

    def _history(self) -> Iterator[str]:
        case, marks = self.case, self.case.marks
        checks = [check for request in case.every(FollowUpRequest) for check in request.checks]
        yield from self._table(
            "hypotheses",
            "id round hypothesis status confidence why",
            ((h.id, h.round, h.statement, *self._standing(h)) for h in case.every(Hypothesis)),
        )
        yield from self._table(
            "verdicts",
            "id outcome summary evidence",
            (
                (
                    v.id,
                    self._said(say(f"investigation.status.{v.outcome}")),
                    v.summary,
                    ", ".join(v.evidence),
                )
                for v in case.every(Verdict)
            ),
        )
        yield from self._table(
            "checks",
            "id check meaning tests status",
            (
                (*_asked(c), self._said(say(f"investigation.status.{marks.get(c.id, 'open')}")))
                for c in checks
            ),
        )
        yield from self._table(
            "evidence",
            "id name kind source captured from when bytes sha256",
            (
                (i.id, i.name, *self._provenance(i), i.by.name, _when(i.at), i.size, i.sha256)
                for i in case.items
            ),
        )
        yield from self._table("audit", "when who what note hash", map(self._entry, case.audit))

    def _standing(self, hypothesis: Hypothesis) -> tuple[str, str, str]:
        first = f"{hypothesis.confidence:.0%}"
        if (latest := self.case.assessments.get(hypothesis.id)) is None:
            return self._said(say("investigation.status.open")), first, hypothesis.reasoning
        status = self._said(say(f"investigation.status.{latest.status}"))
        return status, f"{first} → {latest.confidence:.0%}", latest.reason

    def _provenance(self, of: Provenance) -> tuple[str, str, str]:
        kind = self._said(say(f"investigation.kind.{of.kind}")) if of.kind else ""
        return kind, of.source or "", _when(of.captured_at) if of.captured_at else ""

    def _entry(self, entry: Entry) -> Sequence[str]:
        corrections = entry.corrections or {}
        what = [
            self._said(say(f"investigation.action.{entry.action}")),
            *entry.documents,
            *entry.marks,
            *corrections,
        ]
        said = entry.sentence.ko if entry.sentence and self.language == "ko" else entry.note
        notes = (
            said if entry.action != "opened" else None,
            entry.commit
            and self._said(say("investigation.report.commit", commit=entry.commit[:12])),
            entry.run_id,
            *(fact for each in corrections.values() for fact in self._provenance(each)),
        )
        is_person = entry.by.id not in ("agent", "runtime")
        who = entry.by.name if is_person else self._said(say(f"investigation.author.{entry.by.id}"))
        return _when(entry.at), who, " ".join(what), _dotted(notes), entry.hash[:12]

    def _table(self, title: str, columns: str, rows: Iterable[Sequence[object]]) -> Iterator[str]:
        if not (body := [[_text(str(cell)) for cell in row] for row in rows]):
            return
        shown = [
            (self._said(say(f"investigation.column.{name}")), "---", *cells)
            for name, *cells in zip(columns.split(), *body, strict=True)
            if any(cells) or name not in _OPTIONAL_COLUMNS
        ]
        yield self._heading(title)
        yield "\n".join(f"| {' | '.join(row)} |" for row in zip(*shown, strict=True))

    def _heading(self, name: str) -> str:
        return "## " + self._said(say(f"investigation.heading.{name}"))

    def _said(self, sentence: Sentence) -> str:
        return sentence.text(self.language)


def _asked(check: Check) -> tuple[str, str, str, str]:
    meanings = (f"{each.if_seen} → {each.means}" for each in check.outcomes or ())
    how = _dotted((check.action, check.command, check.query))
    return check.id, how, _dotted(meanings), ", ".join(check.tests)


def _dotted(parts: Iterable[str | None]) -> str:
    return " · ".join(filter(None, parts))


def _steps(steps: Sequence[str]) -> str:
    """A step that escaping would change is shown verbatim, since someone may paste it."""

    def shown(step: str) -> str:
        if _text(step) == step:
            return step
        fence = "`" * max(3, 1 + max(map(len, re.findall("`*", step))))
        return "\n    ".join([fence, *step.splitlines(), fence])

    return "\n".join(f"{number}. ".ljust(4) + shown(step) for number, step in enumerate(steps, 1))


def _text(text: str) -> str:
    """Joins the text into one line, and escapes what would render as a link, an image or HTML."""
    return _MARKUP.sub(lambda found: found["code"] or f"\\{found[0]}", " ".join(text.split()))


def _when(instant: datetime) -> str:
    return instant.isoformat(" ", "minutes").replace("+00:00", " UTC")

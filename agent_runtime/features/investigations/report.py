"""An investigation's report, in Markdown: the conclusion first, then how it was reached."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from agent_runtime.features.investigations.case import Case
from agent_runtime.features.investigations.documents import (
    Check,
    FollowUpRequest,
    Hypothesis,
    Verdict,
)

_MARKUP = re.compile(r"(?P<code>(?<!`)`[^`|]+`(?!`))|[\\`*\[\]<>|&~]|(?<!\w)_|_(?!\w)|^[#+=-]")


def render(case: Case) -> str:
    title = _text(case.symptom.partition("\n")[0][:100])
    facts = f"**{case.state}** · rounds: {case.round} · owner: {_text(case.owner.name)}"
    parts = [
        f"# {title}",
        facts,
        "## Symptom",
        _text(case.symptom),
        *_conclusion(case),
        *_history(case),
    ]
    return "\n\n".join(parts) + "\n"


def _conclusion(case: Case) -> Iterator[str]:
    if case.state == "resolved":
        verdict = case.every(Verdict)[-1]
        assert verdict.rollback
        yield from ("## Cause", _text(verdict.summary), f"Evidence: {', '.join(verdict.evidence)}")
        yield from ("## Fix", _steps(verdict.fix))
        yield from ("## Rollback plan", _steps(verdict.rollback.steps), "Roll back if:")
        yield "\n".join(f"- {_text(trigger)}" for trigger in verdict.rollback.triggers)
    elif case.state in ("escalated", "abandoned"):
        entry = case.latest("escalated", "abandoned")
        yield f"## {case.state.capitalize()} by {_text(entry.by.name)}"
        yield _text(entry.note) or "No reason was given."


def _history(case: Case) -> Iterator[str]:
    assessed, marks = case.assessments, case.marks

    def standing(each: Hypothesis) -> tuple[str, str, str]:
        if (latest := assessed.get(each.id)) is None:
            return "open", f"{each.confidence:.0%}", each.reasoning
        return latest.status, f"{each.confidence:.0%} → {latest.confidence:.0%}", latest.reason

    def asked(check: Check) -> str:
        return " · ".join(filter(None, (check.action, check.command, check.query)))

    checks = [check for request in case.every(FollowUpRequest) for check in request.checks]
    yield from _table(
        "Hypotheses",
        ("Id", "Round", "Hypothesis", "Status", "Confidence", "Why"),
        ((each.id, each.round, each.statement, *standing(each)) for each in case.every(Hypothesis)),
    )
    yield from _table(
        "Verdicts",
        ("Id", "Outcome", "Summary", "Evidence"),
        ((v.id, v.outcome, v.summary, ", ".join(v.evidence)) for v in case.every(Verdict)),
    )
    yield from _table(
        "Checks",
        ("Id", "Check", "Tests", "Status"),
        ((c.id, asked(c), ", ".join(c.tests), marks.get(c.id, "open")) for c in checks),
    )
    yield from _table(
        "Evidence",
        ("Id", "Name", "From", "When", "Bytes", "SHA-256"),
        ((i.id, i.name, i.by.name, _when(i.at), i.size, i.sha256) for i in case.items),
    )
    yield from _table(
        "Audit trail",
        ("When", "Who", "What", "Note", "Hash"),
        (
            (
                _when(entry.at),
                entry.by.name,
                " ".join([entry.action.replace("_", " "), *entry.documents, *entry.marks]),
                entry.note if entry.action != "opened" else "",
                entry.hash[:12],
            )
            for entry in case.audit
        ),
    )


def _table(title: str, heads: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    if body := [[_text(str(cell)) for cell in row] for row in rows]:
        yield f"## {title}"
        yield "\n".join(f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *body))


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

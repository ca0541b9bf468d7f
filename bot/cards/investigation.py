"""An investigation's cards, made for a phone: short lines, and a block for each command."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from discord import ButtonStyle, ui
from msgspec import convert

from bot.card import CARD_LIMIT, Card, Control, Upload, button, menu
from bot.cards.evidence import CLOSED, name_of, submit_button
from bot.cards.parts import discord_id, dotted, fitted, lines, listed, when, who
from bot.models import (
    Assessment,
    CodeFix,
    Entry,
    EvidenceBundle,
    FollowUpRequest,
    InvestigationsCheck,
    Overview,
    Sentence,
    Verdict,
    Weighed,
)
from bot.strings import Strings
from bot.text.markup import code, fence, plain, quote, visible

Document = TypeVar("Document", EvidenceBundle, Weighed, Verdict)

_STATUSES = {"open": "❔", "confirmed": "✅", "refuted": "❌"}
_MARKS = {"open": "⬜", "done": "✅", "impossible": "🚫"}
_PRIORITIES = {"high": "🔴", "medium": "🟡", "low": "⚪"}
_EFFECTS = {"supports": "▲", "weakens": "▽", "refutes": "✕"}


def entry_card(t: Strings, case: Overview, entry: Entry, files: Sequence[Upload]) -> Card:
    """The card for one entry of the audit trail. Only the newest has buttons and a next step."""
    action, by, newest = entry.action, who(entry.by), is_newest(case, entry)
    next_step = _next_step(t, case) if newest else None
    controls = _actions(t, case) if newest else []
    match action:
        case "opened":
            access = "investigation.opened." + ("source" if case.reads_source else "blind")
            return Card(t("investigation.opened", access=t(access)), controls)
        case "submitted":
            (bundle,) = _added(entry, case.bundles)
            names = [f"{item.id} {name_of(item)}" for item in bundle.items]
            head = t("investigation.submitted", who=by)
            return Card(lines(head, listed(t, names, lambda name: f"-# {name}", 10)))
        case "hypothesized":
            return _for_owner(case, _hypotheses(t, _added(entry, case.hypotheses)))
        case "verified":
            (verdict,) = _added(entry, case.verdicts)
            if verdict.outcome == "refuted":
                return Card(_verdict(t, case, verdict))
            controls = controls if verdict.outcome == "confirmed" else []
            return _for_owner(case, _verdict(t, case, verdict), controls, files)
        case "turn_failed":
            cause = t.said(
                convert(entry.sentence, Sentence | None, from_attributes=True), entry.note
            )
            text = lines(t("investigation.turn_failed"), quote(cause, 600), next_step)
            return _for_owner(case, text, controls)
        case "fix_started":
            return Card(t("investigation.fix_started", who=by), controls)
    time = f"<t:{int((entry.applied_at or entry.at).timestamp())}:f>"
    note = quote(entry.note, 600) if action != "imported" else None
    text = lines(t(f"investigation.{action}", who=by, time=time), note)
    if newest and action in ("taken_over", "imported", "escalated"):
        return replace(brief_card(t, case, text), files=files)
    if action == "reopened" and case.state != "intake":
        controls = []  # The agent's cards follow.
    return Card(lines(text, next_step), controls, files)


def is_newest(case: Overview, entry: Entry) -> bool:
    return all(later.action in ("marked", "corrected") for later in case.audit[entry.number :])


def checklist_card(t: Strings, case: Overview, entry: Entry) -> Card:
    def check_text(check: InvestigationsCheck) -> str:
        tests = ", ".join(map(_label, check.tests))
        minutes = t("investigation.minutes", count=check.minutes)
        return lines(
            f"{_PRIORITIES[check.priority]} **{_number(check.id)}.** " + plain(check.action, 1000),
            # Whole, and with nothing hidden: someone will run it on a live system.
            check.command and fence(_runnable(check.command), "sh"),
            check.query and fence(_runnable(check.query), "sql"),
            f"-# {dotted(plain(check.purpose, 300), tests, minutes)}",
            *(
                f"-# • {plain(each.if_seen, 150)} → {plain(each.means, 200)}"
                for each in check.outcomes or ()
            ),
        )

    checks = _request(case, entry).checks
    minutes = t("investigation.minutes", count=sum(check.minutes for check in checks))
    return Card("\n\n".join([t("investigation.checklist", time=minutes), *map(check_text, checks)]))


def tracker_card(t: Strings, case: Overview, entry: Entry) -> Card:
    checks, marks = _request(case, entry).checks, case.marks
    boxes = "  ".join(
        f"{_MARKS[marks.get(check.id, 'open')]}\u00a0{_number(check.id)}" for check in checks
    )
    since = case.audit[entry.number :]
    if any(later.state != "awaiting_evidence" for later in since):
        return Card(boxes)
    menus = []
    for mark in ("done", "impossible", "open"):
        options = [
            (check.id, f"{_number(check.id)}. {check.action}", "")
            for check in checks
            if marks.get(check.id, "open") != mark
        ]
        if options:
            menus.append(_multi_menu(t(f"investigation.mark.{mark}"), f"inv-{mark}", case, options))
    # Once it is used, Take over stands under the brief that it posts.
    taken = any(later.action == "taken_over" for later in since)
    controls = [*menus, *_actions(t, case), *([] if taken else [_take_over(t, case)])]
    return Card(lines(boxes, t("investigation.collect")), controls)


def brief_card(t: Strings, case: Overview, heading: str | None = None) -> Card:
    """A one-screen summary for a newcomer: what is wrong, what is known, and what is next."""
    suspects = [each for each in case.hypotheses if each.round == case.round]
    ruled_out = [h for h in case.hypotheses if h.status == "refuted" and h not in suspects]
    asked = case.requests[-1].checks if case.state == "awaiting_evidence" else []
    waiting = [check for check in asked if case.marks.get(check.id, "open") == "open"]
    items, fix = len(case.evidence), _unstarted_fix(case)
    counts = t("investigation.counts", round=case.round, items=items, draft=len(case.draft))

    def body(rows: int) -> str:
        width = 40 + 8 * rows

        def check_text(check: InvestigationsCheck) -> str:
            return f"⬜ **{_number(check.id)}.** {plain(check.action, width)}"

        return lines(
            heading,
            quote(case.symptom, 2 * width, 3),
            *(_status(each, each, width) for each in suspects),
            listed(t, ruled_out[::-1], lambda each: _status(each, each, width), min(rows, 3)),
            plain(case.verdicts[-1].summary, 2 * width) if case.verdicts else None,
            _code_fix(t, fix) if fix else None,
            _next_step(t, case),
            listed(t, waiting, check_text, min(rows, 5)),
            f"-# {dotted(who(case.owner), counts, when(case.updated_at))}",
        )

    return Card(
        fitted(body, CARD_LIMIT if fix else 1400), [*_actions(t, case), _take_over(t, case)]
    )


def _hypotheses(t: Strings, hypotheses: Sequence[Weighed]) -> str:
    def block(each: Weighed) -> str:
        seen = (
            f"-# {_EFFECTS[observation.effect]} {plain(observation.if_seen, 200)}"
            for observation in each.observations
        )
        title = f"**{_label(each.id)} · {each.confidence:.0%}** "
        return lines(title + plain(each.statement, 400), quote(each.reasoning), *seen)

    title = t("investigation.hypotheses", round=hypotheses[0].round)
    return "\n\n".join([title, *map(block, hypotheses), f"-# {t('investigation.legend')}"])


def _verdict(t: Strings, case: Overview, verdict: Verdict) -> str:
    stated = {each.id: each for each in case.hypotheses}
    names = {item.id: name_of(item) for bundle in case.bundles for item in bundle.items}
    cited = ", ".join(f"{each} {names[each]}" for each in verdict.evidence[:10])
    weighed = (
        lines(_status(stated[each.hypothesis], each, 200), f"-# {plain(each.reason, 300)}")
        for each in verdict.assessments
    )
    title = t(f"investigation.verdict.{verdict.outcome}")
    parts = [lines(title, quote(verdict.summary, 1200, 12)), lines(*weighed)]
    if verdict.outcome == "confirmed" and (rollback := verdict.rollback):
        plan = {"fix": verdict.fix, "undo": rollback.steps, "triggers": rollback.triggers}
        parts += [
            lines(t(f"investigation.{name}"), *map(_step, steps))
            for name, steps in (plan | {"prevention": verdict.prevention or []}).items()
            if steps
        ]
        parts += [_code_fix(t, verdict.code_fix)] if verdict.code_fix else []
        parts.append(t("investigation.after_verdict"))
    return "\n\n".join([*parts, f"-# {t('investigation.cited', items=cited)}"])


def _step(step: str) -> str:
    """A step of several lines gets a code block: joining them could change what a script does."""
    return fence(_runnable(step)) if "\n" in step else f"- {plain(step, 4000)}"


def _status(hypothesis: Weighed, weighed: Weighed | Assessment, width: int) -> str:
    title = f"**{_label(hypothesis.id)} · {weighed.confidence:.0%}**"
    return f"{_STATUSES[weighed.status]} {title} {plain(hypothesis.statement, width)}"


def _for_owner(
    case: Overview, text: str, controls: Sequence[Control] = (), files: Sequence[Upload] = ()
) -> Card:
    """A card that pings the owner, who has to act next."""
    user = discord_id(case.owner)
    return Card(lines(text, user and f"-# <@{user}>"), controls, files, [user] if user else [])


def _next_step(t: Strings, case: Overview) -> str:
    return f"➡️ {plain(t.said(case.next), 300)}"


def _code_fix(t: Strings, fix: CodeFix) -> str:
    """The whole task, which is what the button sends."""
    return lines(
        t("investigation.code_fix", worker=code(fix.worker, 64)), quote(fix.task, 600, 600)
    )


def _unstarted_fix(case: Overview) -> CodeFix | None:
    is_open = case.state == "resolved" and not (case.fix_run_id or case.applied)
    return case.verdicts[-1].code_fix if is_open else None


def _actions(t: Strings, case: Overview) -> list[Control]:
    """What can be done now, the likeliest first."""

    def offer(label: str, verb: str, style: ButtonStyle = ButtonStyle.secondary) -> Control:
        return button(t(f"investigation.button.{label}"), f"inv-{verb}:{case.id}", style)

    controls = []
    if case.failure:
        controls.append(offer("retry", "retry", ButtonStyle.primary))
    elif case.state in ("intake", "awaiting_evidence"):
        controls.append(submit_button(t, case))
    if _unstarted_fix(case):
        controls.append(offer("fix", "fix", ButtonStyle.primary))
    if case.applied and case.applied.action == "fix_applied":
        controls.append(offer("rolled_back", "rolledback"))
    elif case.state == "resolved":
        controls.append(offer("applied", "applied"))
    if case.state in CLOSED:
        controls.append(offer("reopen", "reopen"))
    return controls


def _take_over(t: Strings, case: Overview) -> Control:
    return button(t("investigation.button.take_over"), f"inv-take:{case.id}")


def _multi_menu(
    label: str, verb: str, case: Overview, options: Sequence[tuple[str, str, str]]
) -> Control:
    control = menu(label, f"{verb}:{case.id}", options)
    assert isinstance(control, ui.Select)
    control.max_values = len(options)
    return control


def _added(entry: Entry, documents: Sequence[Document]) -> list[Document]:
    return [each for each in documents if each.id in entry.documents]


def _request(case: Overview, entry: Entry) -> FollowUpRequest:
    """The follow-up request that was open just after this entry."""
    made = {name for each in case.audit[: entry.number] for name in each.documents}
    return [each for each in case.requests if each.id in made][-1]


def _runnable(command: str) -> str:
    return "\t".join(map(visible, command.split("\t")))


def _number(document_id: str) -> int:
    return int(document_id.partition("-")[2])


def _label(hypothesis_id: str) -> str:
    return f"H{_number(hypothesis_id)}"

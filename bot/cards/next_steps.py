"""The end of a result card: what is kept, what to do next, and the buttons for it."""

from discord import ButtonStyle

from bot.card import Control, button
from bot.cards.parts import delegated, lines, who
from bot.models import NextSteps, Result, Run
from bot.strings import Strings
from bot.text.markup import code

_ENGINES = {"codex": "Codex", "claude": "Claude Code"}
# What Resume does, or what must happen first, by the code of the ending.
_RESUMING = {
    "admin": ("engine_login", "no_sandbox", "config", "disk", "database", "mcp_error"),
    "card": ("land", "scope", "target_changed", "votes_missing", "withdrawn"),
    "landing": ("not_checked", "no_pull_request", "push_refused"),
    "plan": ("plan",),
    "smaller": ("context_overflow",),
}


def kept_line(t: Strings, run: Run, result: Result) -> str:
    if result.commit:
        return t("kept.pushed")
    if run.kind == "review":
        return t("kept.posting" if "posts" in run.options else "kept.review")
    if run.kind != "code":
        return t("kept.write" if run.kind == "write" else "kept.conversation")
    if result.code == "machine_lost" and not result.changed_files:
        return t("kept.earlier")
    if not result.changed_files or result.code == "nothing_to_land":
        return t("kept.code")
    if result.outcome == "blocked":
        return t("kept.blocked")
    return t("kept.edits", count=len(result.changed_files))


def next_lines(t: Strings, run: Run, result: Result, steps: NextSteps) -> str:
    if result.successor:
        workers = result.returned_to or [run.worker or ""]
        return t("result.successor", worker=", ".join(code(each, 40) for each in workers))
    taken = taken_lines(t, steps)
    in_scope = steps.in_scope and t("next.in_scope", paths=_some(t, steps.in_scope))
    advice = t(_advice(run, result, steps)) if steps.actions or not taken else None
    # A reply goes to the thread's own agent, and not to a worker that was handed a task.
    handed = advice and run.kind == "code" and "reverts" not in run.options and delegated(t, run)
    direct = handed and run.worker and t("next.worker", worker=code(_who_edited(run), 40))
    return lines(*taken, advice, *(f"-# {each}" for each in (in_scope, direct) if each))


def _who_edited(run: Run) -> str:
    """In a joint change, the first worker may have changed nothing."""
    edited = [part.worker for part in run.parts or () if part.paths]
    return edited[0] if edited and run.worker not in edited else run.worker or ""


def taken_lines(t: Strings, steps: NextSteps) -> list[str]:
    return [
        t(key, person=who(each.by))
        for each in steps.taken
        if each.action not in ("accept", "join") and (key := f"taken.{each.action}") in t
    ]


def _advice(run: Run, result: Result, steps: NextSteps) -> str:
    actions = set(steps.actions)
    if run.kind == "review":
        return f"next.{min(actions & {'post_review', 'review_again'}, default='review')}"
    if actions & {"land_in_scope", "request_paths"}:
        return "next.blocked"
    if actions & {"resume_at_reset", "resume_on_other"}:
        return "next.resume.limit"
    if "override" in actions:
        return "next.override" if "resume" in actions else "next.override.only"
    if "resume" in actions:
        special = (name for name, codes in _RESUMING.items() if result.code in codes)
        return next((f"next.resume.{name}" for name in special), "next.resume")
    if action := next((each for each in ("reopen", "repair", "reassign") if each in actions), None):
        return f"next.{action}"
    if steps.moved_on:
        return "next.moved_on"
    if result.code in ("nothing_to_land", "path_taken", "scope", "plan"):
        return f"next.{result.code}"
    return "next.revert" if "reverts" in run.options else "next.reply"


def action_buttons(t: Strings, run: Run, result: Result, steps: NextSteps) -> list[Control]:
    """The first is the one to take. An action of a newer runtime gets no button."""
    other = result.usage_limit and result.usage_limit.other_engine
    causes = {result.code, *(each.rule for each in result.violations)}

    def label(action: str) -> str:
        special = (key for cause in causes if (key := f"action.{action}.{cause}") in t)
        return t(min(special, default=f"action.{action}"), engine=_ENGINES.get(other or ""))

    known = [action for action in steps.actions if f"action.{action}" in t]
    return [
        button(
            label(each), f"{each}:{run.id}", ButtonStyle.secondary if at else ButtonStyle.primary
        )
        for at, each in enumerate(known)
    ]


def _some(t: Strings, paths: list[str]) -> str:
    more = [t("card.more", count=len(paths) - 2)] if len(paths) > 2 else []
    return " ".join([*(code(path, 50) for path in paths[:2]), *more])

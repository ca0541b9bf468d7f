"""A run's result card. It keeps the runtime's facts apart from the agent's own text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from discord import ButtonStyle
from discord.utils import format_dt

from bot.card import Card, Control, Upload, button, link_button
from bot.cards import parts
from bot.cards.checks import check_lines
from bot.cards.files import file_lines, may_be_small, small_diff, totals
from bot.cards.parts import amount, dotted, fitted, lines, listed
from bot.cards.shown import Shown
from bot.cards.suspects import suspect_lines, waive_menu
from bot.models import Offer, Result, Run, Usage, Violation
from bot.patches import FileDiff
from bot.strings import Strings
from bot.text.markup import code, excerpt, fence, literal, plain, quote
from bot.text.prose import prose

# About three messages. More than that reads better as a file.
_LONGEST_ANSWER = 5500
# Someone who has waited this long has probably looked away.
_PING_AFTER_SECONDS = 60
_ENGINES = {"codex": "Codex", "claude": "Claude Code"}
_TEXT_TYPES = {".md": "md", ".txt": "", ".log": "", ".csv": "", ".json": "json"}


@dataclass(frozen=True)
class Outputs:
    """A run's artifacts: those that fit in a message, and links to the others by path."""

    files: Sequence[Upload] = ()
    links: Mapping[str, str] = field(default_factory=dict)


def failed_its_checks(result: Result) -> bool:
    return result.outcome == "failed" and result.code in ("evaluation_failed", "checks_failed")


def result_card(
    t: Strings, run: Run, link: str | None, outputs: Outputs, diffs: Sequence[FileDiff] = ()
) -> Card:
    """`diffs` are those of a change that failed its checks."""
    result = run.result
    assert result
    if result.outcome == "superseded":
        only_offers = Result(outcome=result.outcome, offers=result.offers)
        offered = fitted(lambda rows: _facts(t, only_offers, rows), 1200)
        buttons = parts.offer_buttons(t, result.offers, ButtonStyle.primary)
        said = _headline(t, result)
        text = lines(said if result.code else f"-# {said}", offered, _outputs(t, run, outputs))
        return Card(text, buttons, outputs.files)
    files, summary = list(outputs.files), t.said(result.sentence, result.summary)
    is_answer = result.outcome == "succeeded" and not result.commit
    task = parts.delegated(t, run)
    if is_answer:
        if len(summary) > _LONGEST_ANSWER:
            files.insert(0, Upload("answer.md", summary.encode(errors="replace")))
            answer = lines(prose(excerpt(summary, 1500, 40)[0]), t("result.cut"))
        else:
            answer = prose(summary)
        facts = fitted(lambda rows: _facts(t, result, rows), 1200)
        body = lines(task, answer.strip() or t("result.no_words"), facts, _outputs(t, run, outputs))
    else:
        report = fitted(lambda rows: _report(t, result, diffs, rows), 1400)
        back = result.successor and t("result.successor", worker=code(run.worker or "", 40))
        suspects = suspect_lines(t, result.suspects)
        body = lines(
            _headline(t, result),
            _reset(t, result),
            task,
            back,
            report,
            suspects,
            _outputs(t, run, outputs),
        )
    quiet = is_answer and result.usage.seconds < _PING_AFTER_SECONDS
    user = None if quiet or result.outcome == "cancelled" else parts.discord_id(run.requester)
    footer = dotted(
        user and f"<@{user}>",
        code(run.worker) if run.worker and not task else None,
        t("result.unchanged")
        if is_answer and run.kind == "code" and not result.proposals
        else None,
        *_spent(t, result.usage),
    )
    return Card(
        lines(body, footer and f"-# {footer}"),
        _controls(t, run, result, None if is_answer and not result.artifacts else link),
        files,
        ping_users=[user] if user else [],
    )


def _headline(t: Strings, result: Result) -> str:
    """The outcome in the reader's language."""
    cause = f"result.{result.outcome}.{result.code}"
    if not result.commit:
        return t(cause if cause in t else f"result.{result.outcome}")
    commit, branch = code(result.commit[:8]), result.branch and code(result.branch)
    if result.code == "no_pull_request":
        return dotted(t(cause), commit, branch)
    title = "result.pull_request" if result.url else "result.landed"
    return dotted(t(title, commit=commit), branch)


def _reset(t: Strings, result: Result) -> str | None:
    if result.usage_limit and (resets_at := result.usage_limit.resets_at):
        return t("result.resets", time=format_dt(resets_at, "f"), relative=parts.when(resets_at))
    return None


def _report(t: Strings, result: Result, diffs: Sequence[FileDiff], rows: int) -> str:
    commit, changed = result.commit, result.changed_files
    # Such a summary only repeats the violations, or the checks and the review, listed below.
    cause = (result.outcome, result.code)
    repeats = (
        cause in (("failed", "evaluation_failed"), ("failed", "nothing_to_land"))
        or result.successor
        or (cause == ("blocked", None) and result.violations)
    )
    return lines(
        f"**{literal(result.title)}**" if commit and result.title else None,
        None
        if repeats
        else quote(t.said(result.sentence, result.summary), 100 + 70 * rows, 2 + rows),
        _facts(t, result, rows),
        None if commit else check_lines(t, result.checks, rows),
        None if commit else parts.review(t, result, rows),
        _failed_change(t, changed, diffs, rows) if failed_its_checks(result) else None,
    )


def _failed_change(t: Strings, paths: Sequence[str], diffs: Sequence[FileDiff], rows: int) -> str:
    if not diffs:  # The patch is too large to fetch for this, or is no longer kept.
        return listed(t, paths, lambda path: f"📄 {code(path)}", min(rows, 5))
    files = [diff.file for diff in diffs]
    inline = small_diff(diffs) if rows >= 6 and may_be_small(files) else None
    return lines(totals(t, files), file_lines(t, files, rows), inline)


def _facts(t: Strings, result: Result, rows: int) -> str:
    def violation(found: Violation) -> str:
        rule = found.rule or ""
        reason = plain(t.said(found.sentence, found.reason), 160)
        source = dotted(
            rule and t("result.rule", rule=code(rule, 50)),
            found.owner and t("result.owner", owner=code(found.owner, 40)),
        )
        return lines(f"⛔ {code(found.path)} {reason}", source and f"-# {source}")

    def offer(found: Offer) -> str:
        paths = [code(path, 50) for path in found.paths]
        title = t("result.offer", worker=code(found.worker, 40))
        more = t("card.more", count=len(paths) - 2) if len(paths) > 2 else None
        return lines(dotted(title, *paths[:2], more), quote(found.task, 40 + 20 * rows, 2))

    unowned = [path for each in result.proposals if not each.owner for path in each.paths]
    # A suspected secret has lines of its own.
    suspected = {("secret", each.path) for each in result.suspects}
    violations = [each for each in result.violations if (each.rule, each.path) not in suspected]
    return lines(
        listed(t, violations, violation, max(rows, 1)),
        listed(t, result.offers, offer, rows),
        listed(t, unowned, lambda path: t("result.proposal", path=code(path)), rows),
    )


def _outputs(t: Strings, run: Run, outputs: Outputs) -> str:
    links = [t("result.link", path=code(path), url=url) for path, url in outputs.links.items()]
    links.append(Shown.of(run).refusals(t, 5))
    for file in outputs.files:
        if (language := _TEXT_TYPES.get(PurePosixPath(file.name).suffix)) is not None:
            start, _ = excerpt(
                file.data[:4000].decode("utf-8-sig", errors="replace").strip(), 400, 8
            )
            return lines(f"📄 {code(file.name)}", start and fence(start, language), *links)
    return lines(*links)


def _spent(t: Strings, usage: Usage) -> list[str]:
    minutes, seconds = divmod(round(usage.seconds), 60)
    tokens = usage.input_tokens + usage.output_tokens
    spent = []
    if minutes or seconds:
        spent.append(t("result.minutes" if minutes else "result.seconds", m=minutes, s=seconds))
    if tokens:
        spent.append(t("result.tokens", tokens=amount(tokens)))
    if cost := usage.cost_usd:
        spent.append(f"${cost:.2f}")
    return spent


def _ways_on(t: Strings, run: Run, result: Result) -> list[Control]:
    """The first is the one to take. At a usage limit, that is seldom a plain Resume."""
    ways, limit = {}, result.usage_limit
    if limit and limit.resets_at:
        ways["resume_at_reset"] = t("result.resume_at_reset")
    if limit and limit.other_engine:
        ways["resume_on_other"] = t("result.resume_on", engine=_ENGINES[limit.other_engine])
    ways["resume"] = t("result.resume")
    return [
        button(label, f"{action}:{run.id}", ButtonStyle.secondary if at else ButtonStyle.primary)
        for at, (action, label) in enumerate(ways.items())
    ]


def _controls(t: Strings, run: Run, result: Result, link: str | None) -> list[Control]:
    controls = parts.offer_buttons(t, result.offers, ButtonStyle.primary)
    if result.resumable and not result.successor:
        controls += _ways_on(t, run, result)
    if result.overridable:
        controls.append(button(t("result.override"), f"override:{run.id}"))
    if result.reopenable:
        controls.append(button(t("result.reopen"), f"reopen:{run.id}"))
    if failed_its_checks(result):
        controls.append(button(t("files.button"), f"files:{run.id}"))
    links = link_button(t("result.open"), result.url) + link_button(t("card.details"), link)
    return waive_menu(t, result.suspects) + controls + links

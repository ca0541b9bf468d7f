"""A run's result card. It keeps the runtime's facts apart from the agent's own text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from discord import ButtonStyle
from discord.utils import format_dt

from bot.card import Card, Control, Upload, button, link_button
from bot.cards import joint, parts
from bot.cards.checks import check_lines
from bot.cards.files import file_lines, may_be_small, small_diff, totals
from bot.cards.next_steps import action_buttons, kept_line, next_lines, taken_lines
from bot.cards.offers import Remaining, offer_buttons, offer_lines, tells_of_join
from bot.cards.parts import amount, dotted, fitted, lines, listed
from bot.cards.review import review_text
from bot.cards.shown import Shown
from bot.cards.suspects import suspect_lines, waive_menu
from bot.models import Result, Run, SuspectedSecret, Usage, Violation
from bot.patches import FileDiff
from bot.strings import Strings
from bot.text.markup import code, excerpt, fence, literal, plain, quote
from bot.text.prose import prose

# About three messages. More than that reads better as a file.
_LONGEST_ANSWER = 5500
# Someone who has waited this long has probably looked away.
_PING_AFTER_SECONDS = 60
_TEXT_TYPES = {".md": "md", ".txt": "", ".log": "", ".csv": "", ".json": "json"}


@dataclass(frozen=True)
class Outputs:
    """A run's artifacts: those that fit in a message, and links to the others by path."""

    files: Sequence[Upload] = ()
    links: Mapping[str, str] = field(default_factory=dict)


def failed_its_checks(result: Result) -> bool:
    return result.outcome == "failed" and result.code in ("evaluation_failed", "checks_failed")


def result_card(
    t: Strings,
    run: Run,
    link: str | None,
    outputs: Outputs,
    diffs: Sequence[FileDiff] = (),
    remaining: Remaining | None = None,
) -> Card:
    """`diffs` are those of a change that failed its checks."""
    result, left = run.result, remaining or Remaining()
    assert result
    if result.outcome == "superseded":
        offered = fitted(lambda rows: offer_lines(t, left, rows), 1200)
        buttons = offer_buttons(t, left, ButtonStyle.primary)
        said = _headline(t, result)
        brief = plain(t.said(result.sentence)) or said
        why = said if result.code else f"-# {brief}"
        is_told = tells_of_join(result.sentence) and offered
        text = lines(None if is_told else why, offered, _outputs(t, run, outputs))
        return Card(text, buttons, outputs.files)
    files, summary = list(outputs.files), t.said(result.sentence, result.summary)
    is_answer = result.outcome == "succeeded" and not result.commit
    task = parts.delegated(t, run)
    if is_answer and result.reviewed and result.verdict:
        return _review_card(t, run, result, link, outputs, left)
    if is_answer:
        if len(summary) > _LONGEST_ANSWER:
            files.insert(0, Upload("answer.md", summary.encode(errors="replace")))
            answer = lines(prose(excerpt(summary, 1500, 40)[0]), t("result.cut"))
        else:
            answer = prose(summary)
        facts = fitted(lambda rows: _facts(t, result, left, rows), 1200)
        body = lines(task, answer.strip() or t("result.no_words"), facts, _outputs(t, run, outputs))
    else:
        report = fitted(lambda rows: _report(t, result, diffs, left, rows), 1250)
        # Several can be stopped at once, so each says which request it was.
        stopped = result.outcome == "cancelled" and not task and run.prompt
        onward = kept_line(t, run, result), next_lines(t, run, result, left.steps)
        body = lines(
            _headline(t, result),
            _reset(t, result),
            f"-# {plain(parts.request_of(t, run), 80)}" if stopped else task,
            report,
            joint.outcome_line(t, run),
            suspect_lines(t, _unwaived(result, left)),
            _outputs(t, run, outputs),
            *(() if result.outcome == "succeeded" else onward),
        )
    quiet = is_answer and result.usage.seconds < _PING_AFTER_SECONDS
    user = None if quiet or result.outcome == "cancelled" else parts.discord_id(run.requester)
    footer = dotted(
        user and f"<@{user}>",
        code(run.worker) if run.worker and not task and (is_answer or not run.parts) else None,
        t("result.unchanged")
        if is_answer and run.kind == "code" and not result.proposals
        else None,
        t("plan.none") if result.code == "no_plan" else None,
        _machine(run, result),
        *_spent(t, result.usage),
    )
    return Card(
        lines(body, footer and f"-# {footer}"),
        _controls(t, run, result, left, None if is_answer and not result.artifacts else link),
        files,
        ping_users=[user] if user else [],
    )


def _review_card(
    t: Strings, run: Run, result: Result, link: str | None, outputs: Outputs, left: Remaining
) -> Card:
    assert result.reviewed
    user = parts.discord_id(run.requester)
    text = lines(
        review_text(t, result, result.reviewed),
        _outputs(t, run, outputs),
        *taken_lines(t, left.steps),
        f"-# {dotted(user and f'<@{user}>', *_spent(t, result.usage))}",
    )
    pull = link_button(t("result.open"), result.reviewed.url)
    controls = [*_controls(t, run, result, left, link), *pull]
    return Card(text, controls, outputs.files, ping_users=[user] if user else [])


def _headline(t: Strings, result: Result) -> str:
    """The outcome in the reader's language."""
    cause = f"result.{result.outcome}.{result.code}"
    if not result.commit:
        return t(cause if cause in t else f"result.{result.outcome}")
    commit, branch = code(result.commit[:8]), result.branch and code(result.branch)
    if result.code == "no_pull_request":
        return dotted(t(cause), commit, branch)
    if pull := result.pull_request:
        title = "result.pull_request_opened" if pull.opened else "result.pull_request_updated"
        return dotted(t(title, number=pull.number, commit=commit), branch)
    title = "result.pull_request" if result.url else "result.landed"
    return dotted(t(title, commit=commit), branch)


def _reset(t: Strings, result: Result) -> str | None:
    if result.usage_limit and (resets_at := result.usage_limit.resets_at):
        return t("result.resets", time=format_dt(resets_at, "f"), relative=parts.when(resets_at))
    return None


def _report(
    t: Strings, result: Result, diffs: Sequence[FileDiff], left: Remaining, rows: int
) -> str:
    commit, changed = result.commit, result.changed_files
    # Such a summary only repeats the headline, or the lines below it.
    cause = (result.outcome, result.code)
    repeats = (
        cause in (("failed", "evaluation_failed"), ("failed", "nothing_to_land"))
        or result.outcome == "expired"
        or result.code in ("runtime_stopped", "worker_removed")
        or result.successor
        or (result.usage_limit and result.usage_limit.resets_at)
        or (cause == ("blocked", None) and result.violations)
    )
    return lines(
        f"**{literal(result.title)}**" if commit and result.title else None,
        None
        if repeats
        else quote(t.said(result.sentence, result.summary), 100 + 70 * rows, 2 + rows),
        _facts(t, result, left, rows),
        None if commit else check_lines(t, result.checks, rows),
        None if commit else parts.review(t, result, rows),
        _failed_change(t, changed, diffs, rows) if failed_its_checks(result) else None,
    )


def _reason(t: Strings, result: Result, rows: int) -> str | None:
    """The end of a blocked agent's reply, where it answered the guard."""
    said = [line for line in result.reply.splitlines() if line.strip()]
    if result.outcome != "blocked" or not said:
        return None
    limit, last = 120 + 40 * rows, said[-(2 + rows // 2) :]
    while len(last) > 1 and len("\n".join(last)) > limit:
        del last[0]
    text = "\n".join(last) if last == said else "… " + "\n".join(last)
    return lines(f"-# {t('result.reason')}", quote(text, limit + 2, len(last)))


def _unwaived(result: Result, left: Remaining) -> list[SuspectedSecret]:
    return [each for each in result.suspects if each.id in left.steps.suspects]


def _failed_change(t: Strings, paths: Sequence[str], diffs: Sequence[FileDiff], rows: int) -> str:
    if not diffs:  # The patch is too large to fetch for this, or is no longer kept.
        return listed(t, paths, lambda path: f"📄 {code(path)}", min(rows, 5))
    files = [diff.file for diff in diffs]
    inline = small_diff(diffs) if rows >= 6 and may_be_small(files) else None
    return lines(totals(t, files), file_lines(t, files, rows), inline)


def _facts(t: Strings, result: Result, left: Remaining, rows: int) -> str:
    def violation(found: Violation) -> str:
        rule = found.rule or ""
        reason = plain(t.said(found.sentence, found.reason), 160)
        source = dotted(
            rule and t("result.rule", rule=code(rule, 50)),
            found.owner and t("result.owner", owner=code(found.owner, 40)),
        )
        return lines(f"⛔ {code(found.path)} {reason}", source and f"-# {source}")

    unowned = [path for each in result.proposals if not each.owner for path in each.paths]
    # A suspected secret has lines of its own.
    suspected = {("secret", each.path) for each in result.suspects}
    violations = [each for each in result.violations if (each.rule, each.path) not in suspected]
    return lines(
        listed(t, violations, violation, max(rows, 1)),
        _reason(t, result, rows),
        offer_lines(t, left, rows),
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


def _machine(run: Run, result: Result) -> str | None:
    """Named where it may be the cause. `local` is all that there is without a pool."""
    went_wrong = result.outcome in ("failed", "timed_out", "stalled", "crashed")
    if not went_wrong or run.machine in (None, "local") or result.code == "machine_lost":
        return None
    return f"🖥️ {code(run.machine or '', 32)}"


def _spent(t: Strings, usage: Usage) -> list[str]:
    minutes, seconds = divmod(round(usage.seconds), 60)
    tokens = usage.input_tokens + usage.output_tokens
    spent = []
    if minutes or seconds:
        spent.append(t("result.minutes" if minutes else "result.seconds", m=minutes, s=seconds))
    if tokens:
        spent.append(t("result.tokens", tokens=amount(tokens)))
    if cost := usage.cost_usd:
        at_least = "+" if usage.unpriced_tokens or usage.cut_short else ""
        spent.append(f"${cost:.2f}{at_least}")
    return spent


def _controls(
    t: Strings, run: Run, result: Result, left: Remaining, link: str | None
) -> list[Control]:
    controls = action_buttons(t, run, result, left.steps)
    controls += offer_buttons(t, left, ButtonStyle.secondary if controls else ButtonStyle.primary)
    if failed_its_checks(result) or (result.outcome == "blocked" and result.changed_files):
        controls.append(button(t("files.button"), f"files:{run.id}"))
    links = link_button(t("result.open"), result.url) + link_button(t("card.details"), link)
    return waive_menu(t, _unwaived(result, left)) + controls + links

"""The body of a land card: the commit's message, its history, its checks and its files."""

from collections.abc import Sequence

from discord import ButtonStyle

from bot.card import Control, button
from bot.cards import joint, message, parts
from bot.cards.checks import check_lines
from bot.cards.destination import merge_lines, target
from bot.cards.files import file_lines, files_of, small_diff, totals
from bot.cards.history import history_lines
from bot.cards.missing import missing_lines
from bot.cards.offers import Remaining, offer_buttons, offer_lines, tells_of_join
from bot.cards.parts import dotted, lines
from bot.cards.plan import fit_lines
from bot.models import Approval, LandDetails
from bot.patches import FileDiff
from bot.strings import Strings
from bot.text.markup import code, quote


def land_body(
    t: Strings,
    approval: Approval,
    details: LandDetails,
    diffs: Sequence[FileDiff],
    remaining: Remaining,
    rows: int,
) -> str:
    files, below = files_of(details), details.stacked_on
    grouped = joint.grouped_workers(details, rows)
    has_owners = details.rules is not None and bool(details.rules.worker_approvers)
    closed_by_join = tells_of_join(approval.void_reason.sentence if approval.void_reason else None)
    return lines(
        message.message_lines(t, details, rows),
        history_lines(t, details, rows),
        None if grouped else check_lines(t, details.checks, rows) or t("approval.no_checks"),
        parts.review(t, details, rows),
        fit_lines(t, details.plan_fit, rows),
        offer_lines(t, remaining, rows, "approval.left", joins=not closed_by_join)
        if rows
        else None,
        dotted(totals(t, files) if files else None, target(t, details)),
        merge_lines(t, details),
        below and t("approval.stacked", commit=code(below[:8])),
        joint.part_sections(t, approval, details, rows)
        if grouped
        else lines(joint.part_totals(t, details, rows), file_lines(t, files, rows)),
        small_diff(diffs) if rows >= 6 else None,
        message.agent_reply(t, details, rows),
        missing_lines(t, approval, rows, grouped, named=has_owners),
        _forge_lines(t, details, rows) if approval.state == "pending" else None,
    )


def _forge_lines(t: Strings, details: LandDetails, rows: int) -> str | None:
    """The first problem is shown, however little room there is."""
    if not (problems := details.forge_problems[: 1 + rows // 3]):
        return None
    shown = (quote(t.said(each), 160 + 30 * rows) for each in problems)
    return lines(t("land.forge_problems"), *shown)


def land_controls(
    t: Strings, approval: Approval, details: LandDetails, remaining: Remaining
) -> list[Control]:
    """The buttons that only show more stay on a settled card."""
    since = details.since_last
    reading = [
        *(
            [button(t("files.button"), f"files:{approval.run_id}")]
            if approval.run_id and details.files
            else []
        ),
        *([button(t("land.since"), f"since:{approval.id}")] if since and since.files else []),
        button(t("land.full_text"), f"text:{approval.id}"),
    ]
    if approval.state != "pending":
        return reading
    return [
        button(t("approval.approve"), f"approve:{approval.id}", ButtonStyle.success),
        button(t("land.request"), f"changes:{approval.id}", ButtonStyle.primary),
        button(t("land.edit"), f"edit:{approval.id}"),
        button(t("approval.deny"), f"deny:{approval.id}", ButtonStyle.danger),
        *reading,
        *offer_buttons(t, remaining, ButtonStyle.secondary),
    ]

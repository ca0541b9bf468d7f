"""The body of a land card: what changes, where it goes, and what the checks found."""

import re

from bot.cards import parts
from bot.cards.checks import check_lines
from bot.cards.parts import dotted, lines, listed
from bot.models import Change, LandDetails, Offer
from bot.strings import Strings
from bot.text.markup import code, fence, length, quote, visible

# A change this small is shown in the card, since phones do not preview attachments.
_SMALL_LINES, _SMALL_LENGTH = 16, 700


def land_body(t: Strings, details: LandDetails, patch: str, rows: int) -> str:
    files = details.files
    added, removed = sum(file.added for file in files), sum(file.removed for file in files)
    target = t(f"approval.land.{details.land}", branch=code(details.branch, 40))
    below = details.stacked_on

    def offer(found: Offer) -> str:
        left = t("approval.left", worker=code(found.worker, 40))
        return lines(left, quote(found.task, 20 + 10 * rows, 1))

    return lines(
        quote(details.summary, 80 + 25 * rows, 1 + rows // 3),
        check_lines(t, details.checks, rows) or t("approval.no_checks"),
        parts.review(t, details, rows),
        listed(t, details.offers, offer, rows),
        dotted(t("approval.files", count=len(files), added=added, removed=removed), target),
        below and t("approval.stacked", commit=code(below[:8])),
        listed(t, files, lambda file: _file(t, file), rows),
        _small_diff(patch, len(files)) if rows >= 6 else None,
    )


def _file(t: Strings, file: Change) -> str:
    counts = t("approval.binary") if file.binary else f"+{file.added} −{file.removed}"
    status = f"approval.file.{file.status}"
    return f"📄 {code(file.path, 70)} " + dotted(counts, t(status) if status in t else None)


def _small_diff(patch: str, file_count: int) -> str | None:
    """Every changed line or none: a part of a diff would look like the whole."""
    if len(patch) > 20_000:
        return None
    shown = []
    for section in re.split(r"(?m)^diff --git ", patch)[1:]:
        header, _, hunks = section.partition("\n@@")
        name = re.findall(r'(?m)^(?:---|\+\+\+) "?[ab]/(.*?)"?\t?$', header)
        if not name or re.search(r"(?m)^old mode|mode 1[26]0000| 1[26]0000$", header):
            return None
        if file_count > 1:
            shown.append(f"@@ {name[-1]}")
        shown += [row for row in hunks.split("\n")[1:] if row.startswith(("+", "-"))]
    text = visible("\n".join(shown).replace("\t", "    "))
    small = 0 < len(shown) <= _SMALL_LINES and length(text) <= _SMALL_LENGTH
    return fence(text, "diff") if small else None

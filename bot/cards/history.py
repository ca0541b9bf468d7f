"""What happened to a change before its present card: revisions, blocks, denials and waivers."""

from bot.cards.parts import dotted, lines, who
from bot.cards.suspects import waiver_lines
from bot.models import Denial, LandDetails
from bot.strings import Strings
from bot.text.markup import code, fence, quote, visible


def history_lines(t: Strings, details: LandDetails, rows: int) -> str:
    """A dropped path, the newest denial and a waiver are shown, however little room there is."""
    most = 1 + rows // 3
    denials, waivers = details.denials[::-1], details.waivers
    width = 24 + 16 * rows
    return lines(
        _revision(t, details, rows // 3),
        _left_out(t, details, most, width),
        *(_denial(t, each, most, width) for each in denials[:most]),
        t("land.denials_more", count=len(denials) - most) if denials[most:] else None,
        *(waiver_lines(t, each, width) for each in waivers[:most]),
        t("land.waivers_more", count=len(waivers) - most) if waivers[most:] else None,
    )


def full_history(t: Strings, details: LandDetails) -> str:
    waivers = (
        lines(waiver_lines(t, each, 1000), fence(visible(each.excerpt))) for each in details.waivers
    )
    denials = (_denial(t, each, 30, 4000) for each in details.denials[::-1])
    return lines(_left_out(t, details, 50, 4000), *denials, *waivers)


def _revision(t: Strings, details: LandDetails, most: int) -> str | None:
    if details.revision == 1:
        return None
    number, since = t("land.revision", number=details.revision), details.since_last
    if since is None:
        return number
    if since.edited_by:
        return dotted(number, t("land.edited_by", person=who(since.edited_by)))
    files = since.files
    added, removed = sum(file.added for file in files), sum(file.removed for file in files)
    changed = t("land.changed", count=len(files), added=added, removed=removed)
    named = ", ".join(code(file.path, 50) for file in files) if len(files) <= most else None
    return dotted(
        number,
        changed if files else t("land.same_files"),
        named,
        t("land.reworded") if since.reworded else None,
    )


def _left_out(t: Strings, details: LandDetails, most: int, width: int) -> str:
    paths = _paths(t, details.left_out, most, width)
    return paths and t("land.left_out", paths=paths)


def _paths(t: Strings, paths: list[str], most: int, width: int) -> str:
    named = ", ".join(code(path, min(width, 70)) for path in paths[:most])
    return f"{named} {t('card.more', count=len(paths) - most)}" if paths[most:] else named


def _denial(t: Strings, denial: Denial, most: int, width: int) -> str:
    paths = _paths(t, denial.paths, most, width)
    heading = t("land.denial", person=who(denial.by), paths=paths)
    return lines(heading, quote(denial.reason or "", width, most))

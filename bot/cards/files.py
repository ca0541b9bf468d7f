"""A change's files: the list on a card, and the private pages that reach each file's diff."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bot.card import MAX_OPTIONS, Card, Control, menu
from bot.cards.parts import dotted, lines
from bot.models import LandDetails
from bot.patches import ChangedFile, FileDiff, rank
from bot.strings import Strings
from bot.text.markup import code, fence, length, visible

# A change this small is shown in the card, since phones do not preview attachments.
_SMALL_LINES, _SMALL_LENGTH = 16, 700
SMALL_PATCH_BYTES = 20_000
_FILES_A_PAGE = 10
_LONG_LINE = re.compile(r"(.{900})(?=.)")


@dataclass(frozen=True)
class Menus:
    """The custom_ids of the menus that choose a page of the list, and a file."""

    page: str
    file: str


def files_of(details: LandDetails) -> list[ChangedFile]:
    """A rename counts once, although both its ends are in `details.files`."""
    moved = {path for each in details.renames for path in (each.old, each.new)}
    files = [
        ChangedFile(each.path, each.status, each.added, each.removed, each.binary, mode=each.mode)
        for each in details.files
    ]
    by_path = {file.path: file for file in files}
    renamed = (
        replace(
            by_path[each.new],
            status="renamed",
            added=each.added,
            removed=each.removed,
            old_path=each.old,
        )
        for each in details.renames
    )
    others = (file for file in files if file.path not in moved)
    return sorted([*renamed, *others], key=rank)


def totals(t: Strings, files: Sequence[ChangedFile]) -> str:
    added, removed = sum(file.added for file in files), sum(file.removed for file in files)
    return t("files.totals", count=len(files), added=added, removed=removed)


def file_lines(t: Strings, files: Sequence[ChangedFile], rows: int) -> str:
    """The first files. Deletions that are left out are counted on a line of their own."""
    deleted = sum(file.status == "deleted" for file in files)
    others = len(files) - max(rows, deleted)
    return lines(
        t("files.deleted", count=deleted) if deleted > rows else None,
        *(_line(t, file, 70) for file in files[:rows]),
        t("files.deleted_more", count=deleted - rows) if deleted > rows > 0 else None,
        t("files.more", count=others) if others > 0 and rows else None,
    )


def may_be_small(files: Sequence[ChangedFile]) -> bool:
    """Whether the patch is worth fetching for `small_diff`."""
    changed = sum(file.added + file.removed for file in files)
    return 0 < changed <= _SMALL_LINES and not any(file.binary for file in files)


def small_diff(diffs: Sequence[FileDiff]) -> str | None:
    """Every changed line or none: a part of a diff would look like the whole."""
    if sum(len(diff.hunks) for diff in diffs) > SMALL_PATCH_BYTES:
        return None
    shown = []
    for diff in diffs:
        if diff.file.binary or re.search(r"(?m)^old mode| 1[26]0000$", diff.header):
            return None
        rows = bytes(diff.hunks).decode(errors="replace").split("\n")
        changed = [row for row in rows if row.startswith(("+", "-"))]
        if changed and len(diffs) > 1:
            shown.append("@@ " + diff.file.path.replace("\n", "⟨U+000A⟩"))
        shown += changed
    text = _readable("\n".join(shown))
    small = 0 < len(shown) <= _SMALL_LINES and length(text) <= _SMALL_LENGTH
    return fence(text, "diff") if small else None


def page_count(diffs: Sequence[FileDiff]) -> int:
    return -(-len(diffs) // _FILES_A_PAGE)


def files_page(t: Strings, diffs: Sequence[FileDiff], page: int, menus: Menus) -> Card:
    files, pages = [diff.file for diff in diffs], page_count(diffs)
    shown = list(enumerate(files))[page * _FILES_A_PAGE :][:_FILES_A_PAGE]
    options = [
        (f"{at}.0", file.path.rpartition("/")[2], file.path.rpartition("/")[0][-100:])
        for at, file in shown
    ]
    place = t("files.page", number=page + 1, of=pages) if pages > 1 else None
    return Card(
        lines(dotted(totals(t, files), place), *(_line(t, file, 60) for _, file in shown)),
        [menu(t("files.choose"), menus.file, options), *_pager(t, menus.page, "", page, pages)],
    )


def diff_page(
    t: Strings, diff: FileDiff, at: int, parts: Sequence[str], part: int, menus: Menus
) -> Card:
    """One of the `parts` of the file that is number `at` in the list."""
    text = _readable("\n".join([*diff.modes, *parts[part : part + 1]]))
    place = t("files.page", number=part + 1, of=len(parts)) if len(parts) > 1 else None
    return Card(
        lines(
            dotted(_line(t, diff.file, 600), place),
            # A line that is broken across messages must not look like two.
            fence(_LONG_LINE.sub("\\1\n↪", text), "diff") if text else t("files.no_lines"),
        ),
        _pager(t, menus.file, f"{at}.", part, len(parts)),
    )


def _pager(t: Strings, custom_id: str, prefix: str, page: int, pages: int) -> list[Control]:
    """A menu of the first page, the last, and those around this one."""
    if pages < 2:
        return []
    start = max(1, min(page - 3, pages - MAX_OPTIONS + 1))
    near = sorted({0, *range(start, min(start + MAX_OPTIONS - 2, pages)), pages - 1} - {page})
    options = [(f"{prefix}{n}", t("files.page", number=n + 1, of=pages), "") for n in near]
    return [menu(t("files.turn"), custom_id, options)]


def _line(t: Strings, file: ChangedFile, width: int) -> str:
    name = " → ".join(code(path, width) for path in (file.old_path, file.path) if path)
    counts = f"+{file.added} −{file.removed}" if file.added or file.removed else None
    labels = [
        t(key) for key in (f"files.status.{file.status}", f"files.mode.{file.mode}") if key in t
    ]
    facts = dotted(t("files.binary") if file.binary else counts, *labels)
    return f"{'🗑️' if file.status == 'deleted' else '📄'} {name} {facts}".rstrip()


def _readable(text: str) -> str:
    return visible(text.replace("\t", "    "))

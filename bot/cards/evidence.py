"""An investigation's evidence: the card for a message in the draft, a list, and a form."""

from collections.abc import Sequence
from typing import Any

import discord
from discord import ButtonStyle, ui

from bot.card import Card, Control, button, menu, modal, text_field
from bot.cards.parts import dotted, fitted, lines, listed
from bot.models import Drafted, InvestigationsItem, Overview
from bot.strings import Strings
from bot.text.markup import code, plain

Piece = Drafted | InvestigationsItem

CLOSED = ("resolved", "escalated", "abandoned")
_MESSAGE_LINK = "https://discord.com/channels/"


def batch_card(t: Strings, case: Overview, batch: str, fate: str | None) -> Card:
    """Confirms one message's evidence. Once that is sent or discarded, it says only so."""
    pieces = [piece for piece in case.draft if piece.batch == batch]
    if not pieces:
        gone = t("investigation.discarded" if fate == "discarded" else "investigation.sent")
        return Card(f"-# {gone}", edit_only=True)

    def line(piece: Piece) -> str:
        # The message stands just above, so its own link would say nothing.
        return "-# 📥 " + dotted(
            t("investigation.kept", name=name_of(piece)), *_facts(t, case, piece, links=False)
        )

    def body(rows: int) -> str:
        if case.state in CLOSED:
            return lines(listed(t, pieces, line, rows), f"-# {t('investigation.closed_offer')}")
        return lines(
            listed(t, pieces, line, rows),
            "-# " + t("investigation.in_draft", total=len(case.draft)),
        )

    if case.state in CLOSED:
        go_on = button(t("investigation.reopen_with"), f"inv-resume:{case.id}", ButtonStyle.primary)
    else:
        go_on = submit_button(t, case)
    discard = button(t("investigation.discard"), f"inv-discard:{case.id}:{batch}")
    if len(pieces) > 1:
        return Card(fitted(body), [go_on, discard, _edit_menu(t, case, pieces)])
    edit = button(t("investigation.edit"), f"inv-edit:{case.id}:{pieces[0].id}")
    return Card(fitted(body), [go_on, discard, edit])


def evidence_card(t: Strings, case: Overview, page: int = 0) -> Card:
    """Ten pieces a page, the newest first."""
    pieces: list[Piece] = [*reversed(case.draft), *reversed(case.evidence)]
    if not (shown := pieces[10 * page :][:10]):
        return Card(t("investigation.no_evidence"))

    def body(rows: int) -> str:
        def line(piece: Piece) -> str:
            facts = dotted(*_facts(t, case, piece, links=rows > 3, width=10 + 5 * rows))
            mark = "📥" if isinstance(piece, Drafted) else piece.id
            return lines(f"{mark} {name_of(piece)}", facts and f"-# {facts}")

        return lines(*map(line, shown))

    older = button(t("investigation.older"), f"inv-page:{case.id}:{page + 1}")
    more = [older] if len(pieces) > 10 * (page + 1) else []
    return Card(fitted(body), [_edit_menu(t, case, shown), *more])


def evidence_form(t: Strings, case: Overview, piece: Piece) -> ui.Modal:
    options = [
        discord.SelectOption(label=t.said(name), value=kind, default=kind == piece.kind)
        for kind, name in case.kinds.items()
    ]
    kind: ui.Select[Any] = ui.Select(custom_id="kind", options=options)
    fields = [
        ui.Label(text=t("investigation.form.kind"), component=kind),
        text_field(
            t("investigation.form.source"),
            "source",
            hint=t("investigation.form.source.hint"),
            value=piece.source or "",
            required=False,
            limit=300,
            short=True,
        ),
        time_field(t, t("investigation.form.captured"), t("investigation.form.captured.hint")),
    ]
    return modal(piece.name, f"inv-edited:{case.id}:{piece.id}", fields)


def time_field(t: Strings, label: str, if_empty: str) -> ui.Label[Any]:
    hint = f"{t('investigation.form.time')} {if_empty}"
    return text_field(label, "time", hint=hint, required=False, limit=100, short=True)


def name_of(piece: Piece) -> str:
    return code(piece.name, 40)


def submit_button(t: Strings, case: Overview) -> Control:
    return button(t("investigation.submit"), f"inv-submit:{case.id}", ButtonStyle.primary)


def _facts(
    t: Strings, case: Overview, piece: Piece, *, links: bool, width: int = 60
) -> list[str | None]:
    """Its kind, source and capture time. Discord shows the time in each reader's own zone."""
    source = piece.source or ""
    is_link = (
        source.startswith(_MESSAGE_LINK)
        and source.removeprefix(_MESSAGE_LINK).replace("/", "").isdigit()
    )
    return [
        t.said(case.kinds.get(piece.kind or "")),
        (source if links else None) if is_link else plain(source, width),
        f"<t:{int(piece.captured_at.timestamp())}:f>" if piece.captured_at else None,
    ]


def _edit_menu(t: Strings, case: Overview, pieces: Sequence[Piece]) -> Control:
    options = [(each.id, each.name, t.said(case.kinds.get(each.kind or ""))) for each in pieces]
    return menu(t("investigation.edit_which"), f"inv-edit:{case.id}", options)

"""An investigation's evidence: the card for a message in the draft, a list, and a form."""

import re
from collections.abc import Iterator, Sequence
from datetime import timedelta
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
_MESSAGE_LINK = re.compile(r"https://discord\.com/channels(/[0-9]+){3}")
_JUST_NOW = timedelta(minutes=1)


def batch_card(t: Strings, case: Overview, batch: str, fate: str | None) -> Card:
    """Confirms one message's evidence. Once that is sent or discarded, it says only so."""
    pieces = [piece for piece in case.draft if piece.batch == batch]
    if not pieces:
        gone = t("investigation.discarded" if fate == "discarded" else "investigation.sent")
        return Card(f"-# {gone}", edit_only=True)

    def line(piece: Piece) -> str:
        kept = t("investigation.kept", name=name_of(piece))
        return "-# 📥 " + dotted(kept, *_facts(t, case, piece, below_its_message=True))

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
            facts = dotted(*_facts(t, case, piece, width=10 + 9 * rows))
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
    t: Strings, case: Overview, piece: Piece, *, below_its_message: bool = False, width: int = 100
) -> Iterator[str]:
    """Its kind, source and capture time, without what the message just above already shows."""
    yield t.said(case.kinds.get(piece.kind or ""))
    if not _MESSAGE_LINK.fullmatch(source := piece.source or ""):
        yield plain(source, width)
    elif len(source) <= width and not below_its_message:
        yield source
    if (taken := piece.captured_at) and not (below_its_message and piece.at - taken < _JUST_NOW):
        yield f"<t:{int(taken.timestamp())}:f>"


def _edit_menu(t: Strings, case: Overview, pieces: Sequence[Piece]) -> Control:
    options = [(each.id, each.name, t.said(case.kinds.get(each.kind or ""))) for each in pieces]
    return menu(t("investigation.edit_which"), f"inv-edit:{case.id}", options)

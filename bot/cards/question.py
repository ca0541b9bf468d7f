"""A question for the people in a thread: a menu where it has options, else a form."""

from collections.abc import Sequence

from discord import ButtonStyle, ui

from bot.card import Card, Control, button, menu, modal, text_field
from bot.cards.parts import discord_id, fitted, lines, listed, who
from bot.models import Person, Question, RunsItem
from bot.strings import Strings
from bot.text.markup import plain, quote

# A modal holds five fields.
MAX_FIELDS = 5


def question_card(
    t: Strings, question: Question, requester: Person, described: dict[str, str]
) -> Card:
    """`described` maps options to their descriptions in the menu."""
    items, pending = question.items, question.state == "pending"
    answers: Sequence[str | None] = question.answers or [None] * len(items)
    user = discord_id(requester) if pending else None
    by = question.answered_by

    def body(rows: int) -> str:
        def entry(pair: tuple[RunsItem, str | None]) -> str:
            item, answer = pair
            options = " / ".join(item.options) if len(items) > 1 and pending else ""
            return lines(
                quote(item.text, 100 + 120 * rows, 2 + rows) if question.kind == "agent" else None,
                options and f"-# › {plain(options, 30 * rows + 30)}",
                answer and f"↳ {plain(answer, 30 * rows + 30)}",
            )

        return lines(
            t(f"question.{question.kind}"),
            listed(t, list(zip(items, answers, strict=True)), entry, max(rows, 1)),
            f"-# {t('question.or_reply')}" if pending and question.kind == "agent" else None,
            f"-# {t(f'question.closed.{question.kind}')}" if question.state == "closed" else None,
            f"-# {t('question.answered_by', person=who(by))}" if by else None,
            user and f"-# <@{user}>",
        )

    controls = _controls(t, question, described) if pending else []
    return Card(fitted(body), controls, ping_users=[user] if user else [])


def _controls(t: Strings, question: Question, described: dict[str, str]) -> list[Control]:
    items = question.items
    options = items[0].options if len(items) == 1 else []
    # An option can be longer than a menu's value may be, so the value is its position.
    entries = [(str(at), option, described.get(option, "")) for at, option in enumerate(options)]
    controls = [menu(t("question.choose"), f"pick:{question.id}", entries)] if options else []
    if question.kind == "agent" or len(options) > 25:
        label = t("question.other" if options else "question.answer")
        style = ButtonStyle.secondary if options else ButtonStyle.primary
        controls.append(button(label, f"write:{question.id}", style))
    return controls


def answer_form(t: Strings, question: Question) -> ui.Modal:
    fields = [
        text_field(item.text or "–", str(at), hint=" / ".join(item.options))
        for at, item in enumerate(question.items[:MAX_FIELDS])
    ]
    return modal(t("question.answer"), f"answer:{question.id}", fields)

"""The one message that shows a run's progress, and is edited as it goes."""

from bot.card import Card, button, link_button
from bot.cards.parts import delegated, dotted, lines
from bot.models import Run
from bot.strings import Strings
from bot.text.markup import code, fence, one_line


def status_card(t: Strings, run: Run, link: str | None) -> Card:
    task = delegated(run)
    worker = code(run.worker) if run.worker else None
    if run.state == "finished":
        return Card(f"-# {dotted(t('status.finished'), worker)}", edit_only=True)
    progress = run.progress if run.state == "running" else []
    steps = "\n".join(one_line(step, 120) for step in progress[-5:])
    state = dotted(t(f"status.{run.state}"), None if task else worker)
    text = lines(state, task, steps and fence(steps))
    stop = button(t("status.stop"), f"stop:{run.id}")
    return Card(text, [stop, *link_button(t("card.details"), link)])

"""All that is unfinished in a project: what waits for people, the landing queue, and the rest."""

from collections.abc import Iterator
from datetime import UTC, datetime

from sqlalchemy import Connection

from agent_runtime.core.config import Config
from agent_runtime.core.schema import Record
from agent_runtime.features.search import finished_runs, query
from agent_runtime.features.search.reactions import run_text
from agent_runtime.features.search.screening import Mask
from agent_runtime.features.search.tokenizer import Query
from agent_runtime.runs import approvals, listing, questions
from agent_runtime.runs.approval_details import (
    CommandDetails,
    ExternalDetails,
    HostDetails,
    LandDetails,
    PlanDetails,
    ScopeDetails,
)
from agent_runtime.runs.listing import RunFilter
from agent_runtime.runs.questions import Question
from agent_runtime.runs.run import Run
from agent_runtime.web import asking, cards
from agent_runtime.web.asking import Asked
from agent_runtime.web.project_form import Form
from approval_store import Person

_NEVER = datetime.max.replace(tzinfo=UTC)


class Waiting(Record):
    ask: Asked
    run: Run | None
    """None for an external approval, and for a session hand-off, whose page is not linked."""
    requester: Person | None


class Landing(Record):
    run: Run
    title: str
    approvers: tuple[Person, ...]
    card_url: str | None


class UnderWay(Record):
    waiting: tuple[Waiting, ...] = ()
    """The nearest deadline first."""
    waiting_elsewhere: int = 0
    """How many more wait, which the filters or the paging leave out."""
    landing: tuple[Landing, ...] = ()
    at_work: tuple[Run, ...] = ()
    """Running before queued, and each oldest first."""


def of(conn: Connection, mask: Mask, config: Config, project: str, form: Form) -> UnderWay:
    unfinished = {run.id: run for run in listing.unfinished(conn, project)}
    waiting = list(_waiting(conn, config, project, unfinished))
    if form.cursor is not None or form.mistake:
        return UnderWay(waiting_elsewhere=len(waiting))
    wanted, prefix = form.filter, finished_runs.id_prefix(form.q)
    words = Query.parse(form.q) if form.q else None

    def has_words(*texts: str) -> bool:
        return not words or query.snippet(mask, words, "\n".join(texts), 0) is not None

    def is_wanted(run: Run, *shown: str) -> bool:
        is_named = prefix is not None and run.id.startswith(prefix)
        return wanted.admits(run) and (is_named or has_words(run_text(run), *shown))

    def is_shown(each: Waiting) -> bool:
        if each.run:
            return is_wanted(each.run, *_texts(each.ask))
        return _admits_without_run(wanted, each) and has_words(*_texts(each.ask))

    shown = sorted(filter(is_shown, waiting), key=lambda each: each.ask.deadline or _NEVER)
    asking_ids = {each.run.id for each in waiting if each.run}
    others = [run for run in unfinished.values() if run.id not in asking_ids]
    in_queue = sorted((r for r in others if r.queue_place), key=lambda run: run.queue_place or 0)
    landing = [_landing(conn, run) for run in in_queue]
    at_work = [run for run in others if not run.queue_place and is_wanted(run)]
    return UnderWay(
        waiting=tuple(shown),
        waiting_elsewhere=len(waiting) - len(shown),
        landing=tuple(each for each in landing if is_wanted(each.run, each.title)),
        at_work=tuple(sorted(at_work, key=lambda run: run.state == "queued")),
    )


def _waiting(
    conn: Connection, config: Config, project: str, runs: dict[str, Run]
) -> Iterator[Waiting]:
    for approval in approvals.pending_in(conn, project):
        ask = asking.of_approval(conn, config, approval)
        yield Waiting(ask=ask, run=runs.get(approval.run_id or ""), requester=approval.requester)
    for question in questions.pending_in(conn, project):
        ask, run = asking.of_question(conn, config, question), runs.get(question.run_id)
        yield Waiting(ask=ask, run=run, requester=run.requester if run else None)


def _landing(conn: Connection, run: Run) -> Landing:
    card = approvals.get(conn, run.memo.approval) if run.memo.approval else None
    return Landing(
        run=run,
        title=card.details.get("title", "") if card else "",
        approvers=tuple(card.approvers) if card else (),
        card_url=cards.card_url(conn, card) if card else None,
    )


def _admits_without_run(wanted: RunFilter, waiting: Waiting) -> bool:
    state = "awaiting_input" if isinstance(waiting.ask.details, Question) else "awaiting_approval"
    person = waiting.requester.id if waiting.requester else None
    fits = wanted.state in (None, state) and wanted.requester in (None, person)
    return fits and not (wanted.worker or wanted.outcome)


def _texts(ask: Asked) -> tuple[str, ...]:
    """What it is found by, beside its run's own words."""
    match about := ask.details:
        case LandDetails():
            return about.title, about.description, *(each.path for each in about.files)
        case PlanDetails():
            return about.title, *about.steps
        case ScopeDetails(paths=named) | HostDetails(hosts=named):
            return about.reason, *named
        case CommandDetails():
            return (about.command,)
        case ExternalDetails():
            return about.title, about.details
        case Question():
            return tuple(text for item in about.items for text in (item.text, *item.options))

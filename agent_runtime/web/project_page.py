"""A project's page: what waits for people, what is at work, and then the history."""

from dataclasses import replace

from fastapi import APIRouter, Response
from sqlalchemy import Connection

from agent_runtime.core.pages import Page, Window
from agent_runtime.core.schema import Record
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.search import finished_runs
from agent_runtime.features.search.finished_runs import Found
from agent_runtime.features.search.screening import Mask, screened
from agent_runtime.runs import approvals, listing
from agent_runtime.runs.run import UNFINISHED
from agent_runtime.web import under_way
from agent_runtime.web.project_form import OUTCOMES, STATES, Form
from agent_runtime.web.visits import Visit, number, signed
from approval_store import Person

router = APIRouter(include_in_schema=False)

_RUNS_A_PAGE = 30


class Choices(Record):
    """What the form's menus offer."""

    states: tuple[str, ...] = tuple(STATES)
    outcomes: tuple[str, ...] = tuple(OUTCOMES)
    workers: tuple[str, ...]
    people: tuple[Person, ...]


@signed(router, "project")
async def project_page(visit: Visit) -> Response:
    visit.require_project(project := visit.subject)
    runtime, form = visit.runtime, Form.parse(visit.request.query_params)

    def read(conn: Connection, mask: Mask) -> tuple[under_way.UnderWay, Page[Found] | None]:
        """One snapshot, so that a run that finishes meanwhile is listed once."""
        unfinished = under_way.of(conn, mask, runtime.config, project, form)
        return unfinished, _history(conn, mask, project, form)

    now, history = await screened(runtime, read)
    return await visit.show(
        "project",
        project=project,
        form=form,
        # An open page keeps its form as it is, since someone may be filling it in.
        choices=None if visit.seen else await runtime.db.read(_choices, runtime, project),
        now=now,
        history=history and history.items,
        older=history and number(history.next_cursor),
    )


def _history(conn: Connection, mask: Mask, project: str, form: Form) -> Page[Found] | None:
    """None if the form asks for no finished runs."""
    if form.mistake or form.state in UNFINISHED:
        return None
    wanted, window = replace(form.filter, state="finished"), Window(form.cursor, _RUNS_A_PAGE)
    if form.q:
        return finished_runs.search(conn, mask, project, form.q, wanted, window)
    found = listing.listed(conn, window, [project], wanted)
    return Page(items=[Found(run=run) for run in found.items], next_cursor=found.next_cursor)


def _choices(conn: Connection, runtime: Runtime, project: str) -> Choices:
    workers = {*runtime.config.projects[project].workers, *listing.workers(conn, project)}
    asking = (each.requester for each in approvals.pending_in(conn, project))
    people = {each.id: each for each in (*asking, *listing.requesters(conn, project))}
    by_name = sorted(people.values(), key=lambda each: (each.name.casefold(), each.id))
    return Choices(workers=tuple(sorted(workers)), people=tuple(by_name))

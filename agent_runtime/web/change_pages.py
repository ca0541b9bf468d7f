"""A change beyond its run's page: one file, further files, and earlier revisions."""

from dataclasses import dataclass
from urllib.parse import urlencode

from fastapi import APIRouter, Response
from sqlalchemy import Connection

from agent_runtime.changes import store as changes
from agent_runtime.changes.store import Revision
from agent_runtime.core.errors import NotFound
from agent_runtime.core.sentences import say
from agent_runtime.runs.run import Run
from agent_runtime.web import comparisons, downloads
from agent_runtime.web.comparisons import Comparison
from agent_runtime.web.visits import Visit, number, signed

router = APIRouter(include_in_schema=False)


@dataclass(frozen=True)
class Choice:
    """What an address compares. With no revision, it is the run's own diff."""

    revision: int | None = None
    since_last: bool = False

    def query(self, **more: str | int) -> str:
        fields = {"revision": self.revision, "since": int(self.since_last), **more}
        return urlencode({name: value for name, value in fields.items() if value})


async def section(visit: Visit, run: Run) -> dict[str, object]:
    """The values of `changes.html`, on the run's page."""
    comparison = Comparison.of_run(visit.runtime, run)
    diff = await comparisons.page(visit.runtime, comparison) if comparison else comparisons.NOTHING
    history = await visit.runtime.db.read(_history, run)
    return {"diff": diff, "choice": Choice(), "history": history}


@signed(router, "run", "/changes")
async def changes_page(visit: Visit) -> Response:
    run, query = await visit.run(), visit.request.query_params
    history = await visit.runtime.db.read(_history, run)
    choice, revision, comparison = _chosen(visit, run, history)
    file_id, start = query.get("file"), number(query.get("start")) or 0
    return await visit.show(
        "changes_page",
        run=run,
        diff=await comparisons.page(visit.runtime, comparison, file_id, start),
        choice=choice,
        history=history,
        revision=revision,
        findings=(revision or run.result or run.report).findings,
        alone=bool(file_id),
        start=start,
    )


@signed(router, "run", "/changed-file")
async def changed_file(visit: Visit) -> Response:
    run, query = await visit.run(), visit.request.query_params
    _, _, comparison = _chosen(visit, run, await visit.runtime.db.read(_history, run))
    side: comparisons.Side = "before" if query.get("side") == "before" else "after"
    found = await comparisons.content(visit.runtime, comparison, query.get("file", ""), side)
    return downloads.from_memory(*found)


def _history(conn: Connection, run: Run) -> list[Revision]:
    """Up to the run's own last revision: a link must not show what was made after it."""
    change = changes.of_run(conn, run.id)
    revisions = changes.revisions_of(conn, change.id) if change else []
    while revisions and revisions[-1].run_id != run.id:
        revisions.pop()
    return revisions


def _chosen(
    visit: Visit, run: Run, history: list[Revision]
) -> tuple[Choice, Revision | None, Comparison]:
    query = visit.request.query_params
    choice = Choice(number(query.get("revision")), "since" in query)
    revision = next((each for each in history if each.revision == choice.revision), None)
    comparison = None
    if revision:
        comparison = Comparison.of_revision(run.project, revision, since_last=choice.since_last)
    elif choice == Choice():
        comparison = Comparison.of_run(visit.runtime, run)
    if comparison is None:
        raise NotFound(say("refusal.no_card"))
    return choice, revision, comparison

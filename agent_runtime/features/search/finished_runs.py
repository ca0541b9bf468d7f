"""Finds a project's finished runs by their words, their commit or their id."""

import re
from dataclasses import replace

from sqlalchemy import Connection

from agent_runtime.core.pages import Page, Window
from agent_runtime.core.schema import Record
from agent_runtime.core.sentences import Sentence
from agent_runtime.features.search import query, wording
from agent_runtime.features.search.screening import Mask
from agent_runtime.features.search.tokenizer import fold
from agent_runtime.runs import listing
from agent_runtime.runs import store as runs
from agent_runtime.runs.listing import RunFilter
from agent_runtime.runs.run import Run

_ID = re.compile("(?:run_)?([0-9a-f]{6,20})")
_SNIPPET = 180
_ROUNDS = 4
"""A filter can turn most entries down, so a page checks this many times `MOST_CHECKED`."""


class Found(Record):
    run: Run
    snippet: str = ""
    """Where the words are."""
    sentence: Sentence | None = None
    """The `snippet` in each language, if some of it is the runtime's words."""


def id_prefix(typed: str) -> str | None:
    """The start of a run's id, if that is what the search could be."""
    found = _ID.fullmatch(fold(typed).strip())
    return f"run_{found[1]}" if found else None


def search(
    conn: Connection, mask: Mask, project: str, typed: str, wanted: RunFilter, window: Window
) -> Page[Found]:
    """The run that is named leads the first page. The others follow, the last to finish first."""
    wanted, prefix = replace(wanted, state="finished"), id_prefix(typed)
    named = listing.ids_starting(conn, project, prefix, window.limit) if prefix else []

    def chosen(run_ids: list[str]) -> set[str]:
        return listing.among(conn, set(run_ids).difference(named), wanted)

    hits, cursor = list[query.Hit](), window.cursor
    for _ in range(_ROUNDS):
        rest = Window(cursor, window.limit - len(hits))
        more = query.search(conn, mask, [project], typed, rest, _SNIPPET, only_runs=chosen)
        hits += [wording.with_sentence(conn, hit) for hit in more.items]
        if more.next_cursor is None or len(hits) == window.limit:
            break
        cursor = int(more.next_cursor)
    first = runs.with_ids(conn, named if window.cursor is None else [])
    by_id = {run.id: run for run in runs.with_ids(conn, [hit.id for hit in hits])}
    items = [
        *(Found(run=run) for run in first if wanted.admits(run)),
        *(Found(run=by_id[hit.id], snippet=hit.snippet, sentence=hit.sentence) for hit in hits),
    ]
    return Page(items=items, next_cursor=more.next_cursor)

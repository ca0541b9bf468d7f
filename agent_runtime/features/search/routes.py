from typing import Annotated

from fastapi import APIRouter, Query
from sqlalchemy import Connection

from agent_runtime.conversations import store as conversations
from agent_runtime.core.pages import Page
from agent_runtime.features.search import query, wording
from agent_runtime.features.search.query import Hit
from agent_runtime.features.search.screening import Mask, screened
from agent_runtime.features.search.tokenizer import MOST_CHARACTERS
from agent_runtime.http.access import Caller, Paging, Projects, TheRuntime
from agent_runtime.policy import roles

router = APIRouter(tags=["search"])


@router.get("/search")
async def search_memory(
    runtime: TheRuntime,
    caller: Caller,
    projects: Projects,
    window: Paging,
    q: Annotated[
        str, Query(min_length=1, max_length=MOST_CHARACTERS, description="Each word must be there.")
    ],
    project: str | None = None,
) -> Page[Hit]:
    """Past runs, decisions, pins and hand-off summaries of the caller's projects, newest first."""
    if project is not None:
        roles.require_visible(runtime.config, caller, project, "project")

    def worded(conn: Connection, mask: Mask) -> Page[Hit]:
        found = query.search(conn, mask, projects, q, window)
        hits = [_with_place(conn, wording.with_sentence(conn, hit)) for hit in found.items]
        return Page(items=hits, next_cursor=found.next_cursor)

    return await screened(runtime, worded)


def _with_place(conn: Connection, hit: Hit) -> Hit:
    conversation = conversations.find(conn, hit.conversation_id or "")
    return hit.model_copy(update={"place": conversation and conversation.place})

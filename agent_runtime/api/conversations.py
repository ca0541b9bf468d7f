from typing import Annotated

from fastapi import APIRouter, Body, Query, Request, Response
from pydantic import BaseModel
from sqlalchemy import Connection

from agent_runtime.changes import branches
from agent_runtime.changes.branches import Branch
from agent_runtime.conversations import sessions, store
from agent_runtime.conversations.sessions import Session
from agent_runtime.conversations.store import Choice, Conversation, Pin, conversations
from agent_runtime.core.pages import Page, each, page
from agent_runtime.execution.requests import DiscordOrigin, Input, NewChoice
from agent_runtime.http.access import Caller, Paging, Projects, TheRuntime, VisibleConversation
from agent_runtime.http.responses import responds_with
from agent_runtime.runs.run import Run
from agent_runtime.workflows import actions, handoff, warming

router = APIRouter(tags=["conversations"])


class WithBranch(Conversation):
    branch: Branch | None = None
    """The branch that its thread works on, or else the last one that it landed on."""


class ConversationPage(Page[WithBranch]):
    pass


class WithSessions(WithBranch):
    sessions: list[Session]
    """Oldest first."""


class Stop(Input):
    everything: bool = False
    """Also empties the queue."""


class WarmUp(BaseModel):
    state: warming.Warmth
    """`warm`: the engine is running, and its idle time starts again. `warming`: it is being
    started. `skipped`: nothing is done now, which costs a later run only time."""


def with_branches(conn: Connection, listed: list[Conversation]) -> list[WithBranch]:
    shown = branches.shown_for(conn, {branches.thread_of(one) for one in listed})
    return [WithBranch(**dict(one), branch=shown.get(branches.thread_of(one))) for one in listed]


def with_sessions(conn: Connection, conversation_id: str) -> WithSessions:
    (shown,) = with_branches(conn, [store.get(conn, conversation_id)])
    return WithSessions(**dict(shown), sessions=sessions.history(conn, conversation_id))


@router.get("/conversations")
async def list_conversations(
    runtime: TheRuntime,
    projects: Projects,
    window: Paging,
    parent_id: str | None = None,
    worker: str | None = None,
    recent: Annotated[
        bool, Query(description="One page of the last active ones, without children.")
    ] = False,
) -> ConversationPage:
    equal = {"parent_id": parent_id, "worker": worker, "project": projects}

    def listed(conn: Connection) -> ConversationPage:
        if recent:
            found = Page[Conversation](
                items=store.last_active(conn, projects, worker, window.limit)
            )
        else:
            found = page(conn, conversations, window, each(Conversation), **equal)
        items = with_branches(conn, found.items)
        return ConversationPage(items=items, next_cursor=found.next_cursor)

    return await runtime.db.read(listed)


@router.get("/conversations/{conversation_id}")
async def get_conversation(runtime: TheRuntime, conversation: VisibleConversation) -> WithSessions:
    return await runtime.db.read(with_sessions, conversation.id)


@router.patch("/conversations/{conversation_id}")
async def choose_model(
    runtime: TheRuntime, caller: Caller, conversation: VisibleConversation, choice: NewChoice
) -> WithSessions:
    """Sets engine, model or effort from the next run on. `null` returns to the config's."""
    await runtime.db.transact(handoff.choose, runtime, caller, conversation.id, choice)
    return await runtime.db.read(with_sessions, conversation.id)


@router.get("/conversations/{conversation_id}/queue")
async def get_queue(runtime: TheRuntime, conversation: VisibleConversation) -> Page[Run]:
    """Its unfinished runs and its children's, on one page: the started ones, then the queued."""
    return Page(items=await runtime.db.read(actions.queue, conversation.id))


@router.post("/conversations/{conversation_id}/warm-up")
async def warm_up(
    request: Request, runtime: TheRuntime, caller: Caller, conversation: VisibleConversation
) -> WarmUp:
    """Call it when someone starts to type a reply: the engine starts ahead, with no prompt."""
    tools = [tool for feature in request.app.state.features for tool in feature.tools]
    return WarmUp(state=await warming.warm_up(runtime, caller, conversation, tools))


@router.post("/conversations/{conversation_id}/stop")
async def stop_conversation(
    runtime: TheRuntime, caller: Caller, conversation: VisibleConversation, stop: Stop | None = None
) -> Page[Run]:
    """Cancels the started runs of its queue, or else the first queued one, and returns those."""
    everything = stop is not None and stop.everything
    return Page(items=await actions.stop(runtime, caller, conversation.id, everything))


@router.get("/conversations/{conversation_id}/diff", **responds_with("text/x-diff"))
async def get_latest_diff(runtime: TheRuntime, conversation: VisibleConversation) -> Response:
    """The latest change made here or in a child. Empty if there is none."""
    return Response(await actions.latest_patch(runtime, conversation.id), media_type="text/x-diff")


@router.post("/conversations/{conversation_id}/handoff", status_code=201)
async def hand_off(
    runtime: TheRuntime,
    caller: Caller,
    conversation: VisibleConversation,
    choice: NewChoice | None = None,
) -> Run:
    """Has the session write a summary and starts a new one, on the other engine if you name it."""
    return await runtime.db.transact(
        handoff.request, runtime, caller, conversation, choice or Choice()
    )


@router.post("/conversations/{conversation_id}/fork", status_code=201)
async def fork_conversation(
    runtime: TheRuntime,
    caller: Caller,
    conversation: VisibleConversation,
    discord: Annotated[DiscordOrigin | None, Body(embed=True)] = None,
) -> Conversation:
    """A new conversation with the same files and pins, and a recap of what was said."""
    return await runtime.db.transact(actions.fork, runtime, caller, conversation, discord)


@router.post("/conversations/{conversation_id}/pins", status_code=201)
async def add_pin(
    runtime: TheRuntime,
    caller: Caller,
    conversation: VisibleConversation,
    text: Annotated[str, Body(embed=True, min_length=1, max_length=2000)],
) -> Pin:
    """A fact that every later session is given word for word."""
    return await runtime.db.transact(actions.pin, runtime, caller, conversation.id, text)


@router.delete("/conversations/{conversation_id}/pins/{pin_id}", status_code=204)
async def remove_pin(
    runtime: TheRuntime, caller: Caller, conversation: VisibleConversation, pin_id: str
) -> None:
    await runtime.db.transact(actions.unpin, runtime, caller, conversation.id, pin_id)

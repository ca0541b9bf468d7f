"""What a front end for one person shows: their inbox, and a conversation from end to end."""

from fastapi import APIRouter
from pydantic import BaseModel
from sqlalchemy import Connection

from agent_runtime.api.changes import VisibleApproval
from agent_runtime.api.conversations import WithSessions, with_sessions
from agent_runtime.changes import store as changes
from agent_runtime.conversations import store as conversations
from agent_runtime.core.config import Config
from agent_runtime.core.pages import Page
from agent_runtime.core.sentences import Sentence, sentence_of
from agent_runtime.http.access import Caller, Paging, TheRuntime, VisibleConversation
from agent_runtime.policy import roles
from agent_runtime.policy.roles import Actor
from agent_runtime.runs import approvals, questions, visibility, votes
from agent_runtime.runs import store as runs
from agent_runtime.runs.approval_details import details_of
from agent_runtime.runs.listing import RunFilter, listed
from agent_runtime.runs.questions import Question
from agent_runtime.runs.run import Run
from agent_runtime.tokens import store as tokens
from agent_runtime.workflows import card_actions, next_steps
from agent_runtime.workflows.card_actions import CardAction
from agent_runtime.workflows.next_steps import NextSteps
from approval_store import Approval, Person

router = APIRouter()


class Card(Approval):
    """An approval, as it stands for the caller. Its `details` have every field, however old."""

    actions: list[CardAction]
    """What the caller may do with it now."""
    cannot_approve: Sentence | None
    """Why `approve` is not among them, while the card waits."""


class WaitingCard(Card):
    conversation_id: str | None
    """Null if it has no run, or if the caller is outside its project."""


class WaitingQuestion(Question):
    conversation_id: str


class Inbox(BaseModel):
    caller: Person
    cards: list[WaitingCard]
    """Those that the caller's yes would bring nearer, oldest first."""
    questions: list[WaitingQuestion]
    """Those of the caller's own requests, also as the Discord user that their token is tied to."""


class Exchange(BaseModel):
    """A request, and all that came of it."""

    run: Run
    selections: list[str]
    """Where the `selected` parts of its context are from."""
    cards: list[Card]
    questions: list[Question]
    next_steps: NextSteps


class History(Page[Exchange]):
    conversations: list[WithSessions]
    """The thread's own conversation, and then its children."""


@router.get("/inbox", tags=["approvals"])
async def get_inbox(runtime: TheRuntime, caller: Caller) -> Inbox:
    """All that waits for the caller."""
    config = runtime.config
    projects = roles.visible_projects(config, caller)
    as_guest = visibility.guest_projects(config, caller)

    def look(conn: Connection) -> Inbox:
        cards = []
        pending = [a for name in (*projects, *as_guest) for a in approvals.pending_in(conn, name)]
        for each in sorted(pending, key=lambda each: each.created_at):
            if votes.waits_for(conn, config, caller, each):
                run_id = each.run_id if each.project in projects else None
                where = runs.get(conn, run_id).conversation_id if run_id else None
                card = _card(conn, config, caller, each)
                cards.append(WaitingCard(**dict(card), conversation_id=where))
        me = tokens.person_behind(conn, caller.id)
        open_ones = (each for name in projects for each in questions.pending_in(conn, name))
        asked = [(each, runs.get(conn, each.run_id)) for each in open_ones]
        mine = [
            WaitingQuestion(**dict(question), conversation_id=run.conversation_id)
            for question, run in asked
            if tokens.person_behind(conn, run.requester.id) == me
        ]
        return Inbox(caller=caller.person, cards=cards, questions=mine)

    return await runtime.db.read(look)


@router.get("/approvals/{approval_id}/card", tags=["approvals"])
async def get_card(runtime: TheRuntime, caller: Caller, approval: VisibleApproval) -> Card:
    """The approval, with what the caller may do about it."""
    return await runtime.db.read(_card, runtime.config, caller, approval)


@router.get("/conversations/{conversation_id}/history", tags=["conversations"])
async def get_history(
    runtime: TheRuntime, caller: Caller, conversation: VisibleConversation, window: Paging
) -> History:
    """The runs of its whole thread, newest first, each with its cards, questions and ways on."""

    def exchange(conn: Connection, run: Run) -> Exchange:
        quotes = run.memo.context.quotes if run.memo.context else ()
        asked = approvals.of_run(conn, run.id)
        return Exchange(
            run=run,
            selections=[each.about for each in quotes if each.relation == "selected"],
            cards=[_card(conn, runtime.config, caller, each) for each in asked],
            questions=questions.of_run(conn, run.id),
            next_steps=next_steps.of(conn, runtime, run),
        )

    def look(conn: Connection) -> History:
        family = conversations.family(conn, conversation.parent_id or conversation.id)
        found = listed(conn, window, [conversation.project], RunFilter(conversation_ids=family))
        return History(
            items=[exchange(conn, run) for run in found.items],
            next_cursor=found.next_cursor,
            conversations=[with_sessions(conn, each) for each in family],
        )

    return await runtime.db.read(look)


def _card(conn: Connection, config: Config, caller: Actor, approval: Approval) -> Card:
    refusals = card_actions.refusals(conn, config, caller, approval)
    actions = [action for action, why in refusals.items() if why is None]
    details = (
        changes.revision_for(conn, approval) if approval.kind == "land" else details_of(approval)
    )
    shown = dict(votes.with_missing(conn, config, approval))
    shown["details"] = details.model_dump(mode="json")
    return Card(**shown, actions=actions, cannot_approve=sentence_of(refusals.get("approve") or ""))

"""Lets a message in a thread answer the question that is open there, if it is meant for it."""

from sqlalchemy import Connection

from agent_runtime.conversations import store as conversations
from agent_runtime.conversations.store import Conversation
from agent_runtime.deliveries import posted
from agent_runtime.execution.requests import ContextMessage, RunRequest
from agent_runtime.execution.runtime import Runtime
from agent_runtime.policy.roles import Actor
from agent_runtime.runs import lifecycle, questions
from agent_runtime.runs import store as runs
from agent_runtime.runs.run import Run

_FILES_FOLLOW = "(They attached files. End your turn now: you get them with the next message.)"
_LINKS_FOLLOW = "(They linked to messages. End your turn now: you get them with the next one.)"


def answer(
    conn: Connection,
    runtime: Runtime,
    actor: Actor,
    conversation: Conversation,
    request: RunRequest,
    *,
    has_files: bool,
) -> Run | None:
    """Answers all of the thread's one open question. Returns its run, if nothing more is to do.

    Files and linked messages reach an agent only with a request, so such an answer is queued too.
    """
    asked = [
        (run, question)
        for member in conversations.family(conn, conversation.id)
        for run in runs.unfinished(conn, member)
        if run.state == "awaiting_input" and not run.parked
        for question in questions.pending(conn, run.id)
    ]
    if len(asked) != 1 or not (has_files or request.prompt.strip()):
        return None
    ((run, question),) = asked
    card = int(posted.message_id(conn, "question", question.id) or 0)
    if not _is_meant_for(card, request):
        return None
    links = any(each.relation == "linked" for each in _messages(request))
    follows = _FILES_FOLLOW if has_files else _LINKS_FOLLOW if links else ""
    text = f"{request.prompt}\n{follows}".strip() if follows else request.prompt
    answers = [runtime.secrets.mask(text)] * len(question.items)
    questions.answer(conn, question, run, answers, actor.person)
    lifecycle.refresh_state(conn, run)
    return None if follows else run


def _is_meant_for(card: int, request: RunRequest) -> bool:
    """Judged by metadata alone. `card` is the question's message, or 0 until that is known."""
    origin = request.discord
    assert origin
    if origin.names_others or (origin.message_id and int(origin.message_id) < card):
        return False
    return all(
        each.relation in ("earlier", "linked") or _is_reply_to(card, each)
        for each in _messages(request)
    )


def _is_reply_to(card: int, message: ContextMessage) -> bool:
    own = message.author is not None and message.author.kind == "agent"
    return message.relation == "replied_to" and own and card in (0, int(message.id or 0))


def _messages(request: RunRequest) -> tuple[ContextMessage, ...]:
    return request.context.messages if request.context else ()

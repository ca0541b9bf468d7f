"""Turns a request's `context` into what its run keeps, leaving out what the agent has heard."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from agent_runtime.attachments import store as attachments
from agent_runtime.conversations import store as conversations
from agent_runtime.conversations.store import Conversation
from agent_runtime.core.config import Config
from agent_runtime.core.errors import Forbidden
from agent_runtime.core.sentences import say
from agent_runtime.execution.requests import ContextAuthor, ContextMessage, RunRequest
from agent_runtime.execution.routing import title_of
from agent_runtime.execution.runtime import Runtime
from agent_runtime.policy import roles
from agent_runtime.policy.roles import Actor
from agent_runtime.runs import store as runs
from agent_runtime.runs.context import Quote, RunContext, Standing
from agent_runtime.runs.run import Run

MESSAGE_CHARACTERS = 6_000
TOTAL_CHARACTERS = 24_000
MOST_FILES = 10

_RUNS_RECALLED = 10
_CUT = " […cut]"


@dataclass(frozen=True)
class Heard:
    """How much of its Discord thread a conversation's agent knows."""

    until: int = 0
    """The id of the message up to which it has been given the thread. 0 if it has had none."""
    requests: frozenset[int] = frozenset()
    missed_answers: bool = True
    """Whether the bot's messages after `until` may be another agent's, such as a writer's."""

    def covers(self, message: ContextMessage) -> bool:
        if message.relation != "earlier" or not (self.until or self.requests):
            return False
        if message.author and message.author.kind == "agent" and not self.missed_answers:
            return True
        return bool(message.id) and (
            int(message.id or 0) <= self.until or int(message.id or 0) in self.requests
        )


def so_far(conn: Connection, conversation: Conversation) -> Heard:
    """Read from the runs, so that what a run never got to tell its agent is told by the next."""
    told = [
        (run, run.memo.context)
        for run in runs.latest(conn, [conversation.id], _RUNS_RECALLED)
        if run.memo.context and run.memo.context.message_ids and not _ended_untold(run)
    ]
    requests = frozenset(each for _, context in told for each in context.message_ids)
    whole = [(max(each.message_ids), run) for run, each in told if not each.history_unread]
    if not whole:
        return Heard(requests=requests)
    until, last = max(whole, key=lambda each: each[0])
    family = conversations.family(conn, conversation.parent_id or conversation.id)
    others = (runs.last_finished_at(conn, each) for each in family if each != conversation.id)
    return Heard(until, requests, any(at and at > last.created_at for at in others))


def admit(
    conn: Connection,
    runtime: Runtime,
    actor: Actor,
    conversation: Conversation,
    request: RunRequest,
) -> RunContext | None:
    if (sent := request.context) is None:
        return None
    origin = request.discord
    heard = so_far(conn, conversation) if origin else Heard()

    def quote(message: ContextMessage) -> Quote:
        # Masked first, since a secret that is cut in two is no longer found.
        text, author = runtime.secrets.mask(message.text), message.author
        return Quote(
            relation=message.relation,
            about=runtime.secrets.mask(message.about),
            author=title_of(runtime, author.name) if author else None,
            standing=_standing(runtime.config, actor, conversation.project, author),
            at=message.at,
            text=text[:MESSAGE_CHARACTERS] + _CUT * (len(text) > MESSAGE_CHARACTERS),
            files=attachments.owned(conn, message.attachments, actor.id),
            files_left_out=tuple(title_of(runtime, name) for name in message.files_left_out),
        )

    quotes = [quote(message) for message in sent.messages if not heard.covers(message)]
    kept = within_bounds(quotes)
    reaches_back = any(each.id and int(each.id) <= heard.until for each in sent.messages)
    return RunContext(
        title="" if heard.until else title_of(runtime, sent.title),
        quotes=kept,
        shortened=len(kept) < len(quotes) or (sent.has_older and not reaches_back),
        history_unread=sent.history_unread,
        links_left_out=sent.links_left_out,
        message_ids=(int(origin.message_id or origin.thread_id),) if origin else (),
    )


def renew(conn: Connection, runtime: Runtime, actor: Actor, run: Run, request: RunRequest) -> Run:
    """Gives a run that follows another the context of its own words, if they came with one.

    What was said in another thread, such as one where approvers get the card, stays there.
    """
    if origin := request.discord:
        if not actor.id.startswith("discord:"):
            raise Forbidden(say("refusal.not_the_bot"))
        if run.place is None or run.place.thread_id != origin.thread_id:
            return run
    conversation = conversations.get(conn, run.conversation_id)
    if (context := admit(conn, runtime, actor, conversation, request)) is None:
        return run
    return runs.update(conn, run, memo=run.memo.model_copy(update={"context": context}))


def within_bounds(quotes: Sequence[Quote]) -> tuple[Quote, ...]:
    """Keeps what the request points to, then the thread's opening, then its newest messages."""
    pointed = [at for at, quote in enumerate(quotes) if quote.relation != "earlier"]
    earlier = [at for at, quote in enumerate(quotes) if quote.relation == "earlier"]
    kept, room, files = {}, TOTAL_CHARACTERS, MOST_FILES
    for at in (*pointed, *earlier[:1], *reversed(earlier[1:])):
        quote = quotes[at]
        if (room := room - size_of(quote)) < 0:
            break
        over = tuple(file.name for file in quote.files[files:])
        fitted = {"files": quote.files[:files], "files_left_out": quote.files_left_out + over}
        kept[at] = quote.model_copy(update=fitted)
        files -= len(kept[at].files)
    return tuple(kept[at] for at in sorted(kept))


def size_of(quote: Quote) -> int:
    return sum(map(len, (quote.author or "", quote.about, quote.text, *quote.files_left_out)))


def _standing(config: Config, asker: Actor, project: str, author: ContextAuthor | None) -> Standing:
    if author is None:
        return "unverified"
    # Only the bot knows who wrote a message. Another client could call anyone a member.
    if not asker.id.startswith("discord:"):
        return "bot" if author.kind == "bot" else "unverified"
    if author.kind != "person":
        return author.kind
    if author.discord_user is None or author.discord_roles is None:
        return "unverified"
    writer = roles.discord_actor(config, author.discord_user, author.name, author.discord_roles)
    return "member" if project in roles.visible_projects(config, writer) else "non_member"


def _ended_untold(run: Run) -> bool:
    """A superseded run's words are passed on in a note. Advisers have no session to keep any."""
    return bool(run.result and run.result.outcome != "superseded" and not run.memo.context_told)

"""Joins the lines that one person types in quick succession into one request.

The first line starts at once. A second, sent while the first is being answered, waits a moment for
a third. Only one person's lines are joined, so a run still has exactly one requester.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import Connection

from agent_runtime.attachments.store import Attachment
from agent_runtime.core.schema import now
from agent_runtime.core.secrets import Secrets
from agent_runtime.execution import hearing
from agent_runtime.execution.requests import MAX_ATTACHMENTS, MAX_PROMPT, Plan, RunRequest
from agent_runtime.policy.roles import Actor
from agent_runtime.runs import store as runs
from agent_runtime.runs.context import RunContext
from agent_runtime.runs.run import REPLY, Run

SAME_THOUGHT = timedelta(seconds=30)
"""A line that comes later than this after the last one is a request of its own."""
PAUSE = timedelta(seconds=3)

_OF_A_LINE = {"prompt", "attachments", "context", "discord"}


def is_line(request: RunRequest) -> bool:
    """Whether it is a plain message in Discord, which sets nothing that joining could lose."""
    settings = request.model_dump(exclude=_OF_A_LINE, exclude_defaults=True)
    sent = request.context and any(each.relation == "sent" for each in request.context.messages)
    return request.discord is not None and not any(settings.values()) and not sent


def line_before(conn: Connection, actor: Actor, conversation_id: str) -> Run | None:
    """The conversation's last unfinished run, if it is made of lines that this person just sent."""
    if not (unfinished := runs.unfinished(conn, conversation_id)):
        return None
    last = unfinished[-1]
    typed_at = last.memo.context.last_line_at if last.memo.context else None
    recent = typed_at is not None and now() - typed_at <= SAME_THOUGHT
    return last if recent and last.requester.id == actor.id else None


def wait_for_more(before: Run | None, plan: Plan) -> datetime | None:
    """A reply to a card does not wait, since only a run that is ready holds up the landing."""
    mid_thought = before and before.state in ("queued", "running") and not before.parked
    return now() + PAUSE if mid_thought and plan.step != REPLY else None


def stop_waiting(conn: Connection, ahead: Sequence[Run]) -> None:
    """Call before another request is queued, which would overtake a run that waits for lines."""
    for run in ahead:
        if run.not_before and _is_unstarted(run):
            runs.update(conn, run, not_before=None)


def join(
    conn: Connection,
    secrets: Secrets,
    run: Run,
    plan: Plan,
    line: str,
    files: Sequence[Attachment],
    context: RunContext,
) -> Run | None:
    """Adds the line to the run. None if the run has started, or has no room for all of it."""
    if not (_is_unstarted(run) and run.memo.context and run.step == plan.step):
        return None
    prompt = "\n".join(filter(None, (run.raw_prompt, line)))
    attachments, merged = (*run.attachments, *files), _merged(run.memo.context, context)
    fits = hearing.within_bounds(merged.quotes) == merged.quotes
    if not fits or len(prompt) > MAX_PROMPT or len(attachments) > MAX_ATTACHMENTS:
        return None
    shown = secrets.mask(prompt)
    return runs.update(
        conn,
        run,
        prompt=shown,
        unmasked_prompt=None if shown == prompt else prompt,
        attachments=attachments,
        memo=run.memo.model_copy(update={"context": merged}),
        not_before=run.not_before and now() + PAUSE,
    )


def _is_unstarted(run: Run) -> bool:
    memo = run.memo
    waits = run.state == "queued" or (run.parked and run.scope is None)
    taken_up = memo.begun or memo.paused or memo.approval
    return bool(waits and not taken_up and memo.context and memo.context.last_line_at)


def _merged(first: RunContext, then: RunContext) -> RunContext:
    return RunContext(
        title=first.title or then.title,
        quotes=tuple(dict.fromkeys((*first.quotes, *then.quotes))),
        shortened=first.shortened or then.shortened,
        history_unread=then.history_unread,
        links_left_out=first.links_left_out + then.links_left_out,
        message_ids=first.message_ids + then.message_ids,
        last_line_at=then.last_line_at,
    )

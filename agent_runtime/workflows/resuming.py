"""Resumes a run that ended early by sending its request again. Steps use this as `resume`."""

from dataclasses import replace
from typing import Any

from sqlalchemy import Connection

from agent_runtime.callbacks import receipts
from agent_runtime.conversations import store as conversations
from agent_runtime.core.sentences import Sentence
from agent_runtime.execution.admission import enqueue
from agent_runtime.execution.requests import Plan
from agent_runtime.execution.runtime import Runtime
from agent_runtime.policy.roles import Actor
from agent_runtime.policy.scopes import scope_for
from agent_runtime.runs import parts
from agent_runtime.runs import store as runs
from agent_runtime.runs.run import CARD_STEPS, REPLY, RESTORE, Memo, Options, Run, WantedPaths


class KeptOptions(Options, extra="allow"):
    """An earlier run's options, of whatever kind, passed on unchanged."""


def ask_again(conn: Connection, runtime: Runtime, actor: Actor, run: Run) -> Run:
    """Queues the same request, at the step that has its kind's name, or as a reply to a card."""
    assert run.result
    plan = Plan(run.kind, run.kind, run.scope, KeptOptions.of(run))
    if run.kind == "code":
        project = runtime.config.projects[run.project]
        scope = scope_for(project, run.worker)
        step = step_after_asking(run.step, run.memo)
        if run.step == REPLY and runs.card_before(conn, run, CARD_STEPS):
            step = REPLY  # Any other step would void the card, with its votes.
        plan = replace(plan, step=step, scope=scope, memo=_carried_memo(run))
        plan.memo.update = "asked" if run.memo.update else None
        plan.memo.parts = parts.renewed(project, run.memo.parts, granted=False)
        plan.memo.addressed = _still_due(run)
    plan.memo.earlier_try = run.result.summary or run.result.outcome
    return follow(conn, runtime, actor, run, plan, run.request, attachments=run.attachments)


def _still_due(run: Run) -> tuple[str, ...]:
    """In a joint change: the worker at which the run stopped, and those that were to follow."""
    if not run.memo.arranged:
        return run.memo.addressed
    return tuple(dict.fromkeys((run.worker or "", *(turn.worker for turn in run.memo.due))))


def step_after_asking(step: str, memo: Memo) -> str:
    """A code run's step once it has its paths. It restores only until its edits are back."""
    return RESTORE if step == RESTORE and memo.proposal else "code"


def follow(
    conn: Connection,
    runtime: Runtime,
    actor: Actor,
    ended: Run,
    plan: Plan,
    prompt: Sentence | str,
    **fields: Any,
) -> Run:
    """Queues a run that takes another's place, with its parent, context and callback."""
    conversation = conversations.get(conn, ended.conversation_id)
    if context := ended.memo.context:
        plan.memo.context = context.model_copy(update={"last_line_at": None})
    fields.setdefault("parent_id", ended.parent_id)
    plan.memo.named = ended.memo.named
    if prompt == ended.request and ended.written_by != actor.name:
        plan.memo.written_by = ended.written_by
    if ended.kind == "code":
        plan.memo.planning = ended.memo.planning
        plan.memo.follow_up = ended.memo.begun or ended.memo.follow_up
    if ended.memo.parts and not plan.memo.parts:
        plan.memo.parts = parts.renewed(runtime.config.projects[ended.project], ended.memo.parts)
        plan.memo.due = ended.memo.due if plan.memo.begun else ()
    successor = enqueue(conn, runtime, actor, conversation, plan, prompt, **fields)
    receipts.copy_to_successor(conn, ended.id, successor.id)
    return successor


def _carried_memo(run: Run) -> Memo:
    """Keeps an unapplied proposal, and asks again for extra paths: approval is for one run only."""
    assert run.scope
    paths = (*run.scope.granted, *(run.memo.wanted.paths if run.memo.wanted else ()))
    wanted = WantedPaths(paths=paths, reason=run.prompt) if paths else None
    asked = (*run.memo.authors, run.requester, *run.memo.steered_by)
    return Memo(proposal=run.memo.proposal, wanted=wanted, title=run.memo.title, authors=asked)

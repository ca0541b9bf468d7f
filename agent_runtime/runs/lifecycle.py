"""A run's transitions: pausing, waiting for people, continuing and finishing."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection

import approval_store
from agent_runtime.core.config import Config
from agent_runtime.core.errors import Conflict
from agent_runtime.core.schema import now
from agent_runtime.core.sentences import Sentence, joined, say
from agent_runtime.core.signals import notify
from agent_runtime.policy.roles import Actor
from agent_runtime.runs import approvals, questions, requirements, store, votes
from agent_runtime.runs.approval_details import Details
from agent_runtime.runs.results import Outcome, Result, summarized
from agent_runtime.runs.run import CARD_STEPS, LAND, Run
from approval_store import Approval, Decision, State, VoidReason

_RESUMABLE = ("failed", "timed_out", "stalled", "crashed", "cancelled", "expired")


def finish(
    conn: Connection,
    run: Run,
    outcome: Outcome,
    summary: Sentence | str | None = None,
    code: str | None = None,
    step_can_resume: bool = False,
) -> Run:
    """Stores the run's result; nothing else does. If it already has one, nothing changes."""
    if run.state == "finished":
        return run
    stop_asking(conn, run, approvals.void_reason(code or outcome, summary or ""))
    if run.memo.planning and run.memo.outline:  # What a plan offered to others goes with it.
        report = run.report.model_copy(update={"offers": (), "proposals": ()})
        run = store.update(conn, run, report=report)
    result = Result(
        **dict(run.report) | ({} if summary is None else summarized(summary)),
        reply="" if summary is None or outcome == "succeeded" else run.report.agents_words,
        outcome=outcome,
        code=code,
        resumable=outcome in _RESUMABLE and step_can_resume and code != "nothing_to_land",
        overridable=code == "evaluation_failed",
        reopenable=(outcome, code) == ("denied", "land"),
    )
    ended = {"held": False, "queue_place": None, "not_before": None, "finished_at": now()}
    return store.update(conn, run, state="finished", result=result, **ended)


def pause(conn: Connection, run: Run, *, in_turn: bool) -> None:
    """Lets go of a run in the middle of its step. It is queued again, once no question is open."""
    approvals.void(conn, run, approvals.void_reason("paused", say("void.paused")))
    memo = run.memo.model_copy()
    memo.paused = "in_turn" if in_turn else memo.paused or "between_turns"
    state = "awaiting_input" if questions.pending(conn, run.id) else "queued"
    store.update(conn, run, state=state, held=False, memo=memo)
    notify(conn, store.topic(run.id))


def stop_asking(conn: Connection, run: Run, why: VoidReason | None = None) -> None:
    """Voids the run's pending approvals, and closes its questions."""
    if run.state != "running":
        approvals.void(conn, run, why)
        for question in questions.pending(conn, run.id):
            questions.close(conn, question, run)


def abandon_asking(conn: Connection, run: Run) -> None:
    """Closes what an ended turn was still asking, and lets its run continue."""
    stop_asking(conn, run)
    refresh_state(conn, run)


def await_approval(
    conn: Connection,
    config: Config,
    run: Run,
    details: Details,
    binding: str | None = None,
    **changes: Any,
) -> Approval:
    run = store.update(conn, run, state="awaiting_approval", **changes)
    return approvals.request(
        conn,
        config,
        details,
        project=run.project,
        requester=run.requester,
        run=run,
        binding=binding,
    )


def supersede(conn: Connection, run: Run) -> None:
    if (run.step, run.state) == (LAND, "queued"):
        finish(conn, run, "superseded", say("ending.superseded.after_approval"), "after_approval")
    elif run.memo.planning:
        finish(conn, run, "superseded", say("plan.superseded"))
    else:
        finish(conn, run, "superseded", say("ending.superseded"))


def supersede_card(conn: Connection, newer: Run) -> None:
    """Ends the run whose change waits on a card, since `newer` has changed that change."""
    if waiting := store.card_before(conn, newer, CARD_STEPS):
        supersede(conn, waiting)


def refresh_state(conn: Connection, run: Run) -> None:
    """Lets a run go on with its step, unless an approval or a question is still pending."""
    if (run.held or run.memo.paused) and not approvals.pending(conn, run.id):
        going_on = "running" if run.held else "queued"
        waiting = questions.pending(conn, run.id)
        store.update(conn, run, state="awaiting_input" if waiting else going_on)


def decide(
    conn: Connection,
    config: Config,
    actor: Actor,
    approval_id: str,
    decision: Decision,
    reason: str | None,
) -> Approval:
    approval = approvals.get(conn, approval_id, locking=True)
    requirements.require_decider(config, actor, approval)
    if decision == "approve" and approval.state == "pending":
        approval = votes.admit(conn, config, actor, approval)
    return count_vote(conn, actor, approval, decision, reason)


def count_vote(
    conn: Connection, actor: Actor, approval: Approval, decision: Decision, reason: str | None
) -> Approval:
    """For an actor who may vote, and an approval that was read with `locking`."""
    try:
        approval = approval_store.vote(
            conn, approval, actor.person, decision, reason, now(), missing=approval.missing
        )
    except approval_store.Settled as error:
        raise settled(approval, error.state) from None
    if run := _announce(conn, approval):
        _follow_decision(conn, run, approval)
    return approval


def settled(approval: Approval, state: State) -> Conflict:
    said = say(f"refusal.approval_settled.{state}")
    if why := approval.void_reason:
        said = joined(said, why.sentence or why.text)
    return Conflict(said, code="settled", state=state)


def expire_approvals(conn: Connection, can_resume: Callable[[Run], bool]) -> None:
    for approval in approval_store.expire_due(conn, now()):
        if run := _announce(conn, approval):
            summary = say("plan.expired") if approval.kind == "plan" else say("ending.expired")
            finish(conn, run, "expired", summary, approval.kind, can_resume(run))


def _announce(conn: Connection, approval: Approval) -> Run | None:
    """Announces the approval's new state. Returns the parked run that it decides, if any."""
    run = store.get(conn, approval.run_id) if approval.run_id else None
    approvals.announce(conn, approval, run)
    if run is None or approval.state == "pending":
        return None
    refresh_state(conn, run)
    return run if run.parked and approval.kind not in ("command", "host") else None


def _follow_decision(conn: Connection, run: Run, approval: Approval) -> None:
    if approval.state == "approved":
        memo = run.memo.model_copy()
        memo.approval = approval.id
        store.update(conn, run, state="queued", memo=memo)
    elif denial := approval.denial:
        name, reason = denial.voter.name, denial.reason
        if approval.kind == "plan":
            summary = joined(say("plan.discarded", name=name), reason, by="\n")
        elif reason:
            summary = say("ending.denied.because", name=name, reason=reason)
        else:
            summary = say("ending.denied", name=name)
        finish(conn, run, "denied", summary, approval.kind)

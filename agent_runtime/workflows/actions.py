"""Actions on a run or a conversation: cancel, steer, resume, answer, accept, fork and pin."""

from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import Connection

from agent_runtime.callbacks import receipts
from agent_runtime.callbacks.receipts import Receipt
from agent_runtime.conversations import notes, parts, sessions
from agent_runtime.conversations import store as conversations
from agent_runtime.conversations.store import Conversation, Pin, PinsChanged
from agent_runtime.core import events
from agent_runtime.core.errors import Conflict, Forbidden, Invalid, NotFound
from agent_runtime.core.schema import new_id
from agent_runtime.core.sentences import say
from agent_runtime.execution import briefing, routing
from agent_runtime.execution.admission import enqueue
from agent_runtime.execution.endings import Finish
from agent_runtime.execution.requests import DiscordOrigin, Plan
from agent_runtime.execution.runtime import Runtime
from agent_runtime.policy import roles
from agent_runtime.policy.roles import Actor
from agent_runtime.policy.scopes import scope_for
from agent_runtime.runs import follow_ups, lifecycle, questions
from agent_runtime.runs import store as runs
from agent_runtime.runs.questions import Question
from agent_runtime.runs.run import LAND, Run
from agent_runtime.workflows import offered
from agent_runtime.workflows.joint.requests import with_tasks
from agent_runtime.workflows.landing import authors
from agent_runtime.workflows.options import is_lead

_STOP_SECONDS = 20
_MOST_PINS = 50


async def cancel(runtime: Runtime, actor: Actor, run: Run) -> Run:
    """Any member or approver may cancel a run. Returns once the run's processes are gone."""
    roles.require_runner_or_approver(runtime.config, actor, run.project)

    def stopped(current: Run) -> Finish:
        if current.step == LAND and current.state != "awaiting_approval":
            return Finish("cancelled", say("ending.withdrawn", name=actor.name), "withdrawn")
        return Finish("cancelled", say("ending.stopped", name=actor.name))

    def stop_unless_held(conn: Connection) -> Run:
        current = runs.get(conn, run.id)
        if not current.held:
            return runtime.end_run(conn, current, stopped(current))
        rules = runtime.rules_for(current)
        if rules.cancel_refusal and not (rules.withdraw and rules.withdraw(conn, current)):
            raise rules.cancel_refusal()
        return current

    def released(conn: Connection) -> bool | None:
        return None if runs.get(conn, run.id).held else True

    run = await runtime.db.transact(stop_unless_held)
    if job := runtime.jobs.get(run.id):
        job.abort(stopped(run))
    if run.held and await runtime.db.until(runs.topic(run.id), released, _STOP_SECONDS):
        # The run may have parked at its land approval just before the abort arrived.
        return await runtime.db.transact(stop_unless_held)
    return run


def queue(conn: Connection, conversation_id: str) -> list[Run]:
    return runs.unfinished_by_state(conn, conversations.family(conn, conversation_id))


async def stop(runtime: Runtime, actor: Actor, conversation_id: str, everything: bool) -> list[Run]:
    """Cancels the runs that have started, or else the next in the queue, or `everything`."""
    waiting = await runtime.db.read(queue, conversation_id)
    started = [run for run in waiting if run.state != "queued"]
    # Cancel from the back of the queue, so that no run starts in between.
    stopping = waiting[::-1] if everything else started or waiting[:1]
    return [await cancel(runtime, actor, run) for run in stopping]


async def latest_patch(runtime: Runtime, conversation_id: str) -> bytes:
    """The patch of the newest code run that changed something, and whose files are still kept."""
    family = await runtime.db.read(conversations.family, conversation_id)
    for run in await runtime.db.read(runs.latest, family, 50, kind="code"):
        with suppress(NotFound):
            if patch := await runtime.patch(run):
                return patch
    return b""


async def steer(runtime: Runtime, actor: Actor, run: Run, text: str) -> None:
    roles.require_runner(runtime.config, actor, run.project)
    if not text.strip():
        raise Invalid(say("invalid.field", field="text", remedy=say("invalid.empty")))
    job = runtime.jobs.get(run.id)
    if not (job and await job.steer(actor.person, text)):
        raise Conflict(say("refusal.not_running"), code="not_running")


def resume(conn: Connection, runtime: Runtime, actor: Actor, run: Run) -> Run:
    """Queues a run that continues from this one's files. A second call returns the same run."""
    roles.require_runner(runtime.config, actor, run.project)
    again = runtime.rules_for(run).resume
    without_worker = run.kind == "code" and run.worker is None
    if not (again and run.result and run.result.resumable) or without_worker:
        raise Conflict(say("refusal.not_resumable"), code="not_resumable")
    return follow_ups.once(conn, run, "resume", lambda: again(conn, runtime, actor, run))


def answer(
    conn: Connection, runtime: Runtime, actor: Actor, question_id: str, answers: Sequence[str]
) -> Question:
    question = questions.get(conn, question_id)
    project = roles.require_runner(runtime.config, actor, question.project)
    run = runs.get(conn, question.run_id)
    question = questions.answer(conn, question, run, runtime.masked(answers), actor.person)
    if question.kind == "agent":
        lifecycle.refresh_state(conn, run)
    else:
        scope = scope_for(project, answers[0])
        conversation = conversations.get(conn, run.conversation_id)
        if not (conversation.parts and conversation.worker):
            conversations.update(conn, conversation.id, worker=scope.worker)
        runs.update(conn, run, state="queued", worker=scope.worker, scope=scope)
    return question


def accept(conn: Connection, runtime: Runtime, actor: Actor, offer_id: str) -> Run:
    """Starts the offered task as the actor's own request. A second call returns the same run."""
    offer, source, project = offered.to_take(conn, runtime.config, actor, offer_id)

    def start() -> Run:
        task, memo = offered.work(conn, project, source, offer)
        known = conversations.get(conn, source.conversation_id)
        conversation = routing.child_of(conn, actor, known, "code", offer.worker)
        plan = Plan("code", "code", scope_for(project, offer.worker), memo=memo)
        if tasks := {each.worker: each.task for each in offered.as_shown(source, offer).parts}:
            plan = with_tasks(conn, project, conversation, plan, tasks)
        elif conversation.parts:
            memo.addressed = (offer.worker,)
        run = enqueue(conn, runtime, actor, conversation, plan, task, parent_id=source.id)
        if is_lead(source):
            receipts.expect(
                conn, Receipt(run_id=run.id, conversation_id=known.id, resume_required=True)
            )
        return run

    return follow_ups.once(conn, source, "accept", start, offer.id)


def fork(
    conn: Connection, runtime: Runtime, actor: Actor, source: Conversation, to: DiscordOrigin | None
) -> Conversation:
    """A new conversation with the same files and pins, and a recap of what was said."""
    roles.require_runner(runtime.config, actor, source.project)
    if to and not actor.id.startswith("discord:"):
        raise Forbidden(say("refusal.not_the_bot"))
    if to and routing.project_of_channel(runtime.config, to.channel_id) != source.project:
        raise Invalid(say("refusal.fork_leaves_project"))
    if to and (made := conversations.in_thread(conn, to.thread_id)):
        return made
    if source.mode not in ("lead", "chat", "code"):
        raise Conflict(say("refusal.cannot_fork", mode=source.mode), code="cannot_fork")
    last = runs.latest(conn, [source.id], 1, kind="code") if source.parts else ()
    if owed := [part.worker for run in last for part in run.memo.parts if part.owed]:
        raise Conflict(say("joint.cannot_fork", workers=owed), code="cannot_fork")
    copied = ("project", "mode", "worker", "parts", "title", "choice", "pins", "files")
    place = to and routing.place_of(runtime, to, source.title)
    made = conversations.create(
        conn, actor.person, place=place, **{name: getattr(source, name) for name in copied}
    )
    for each in conversations.with_parts(conn, source.id):
        if session := sessions.live(conn, each):
            old = conversations.get(conn, each)
            new = parts.conversation_of(conn, made, old.worker) if old.worker else made
            recap = briefing.recap(conn, runtime.config, runtime.storage, old)
            sessions.start(conn, new, session.engine, briefing=recap)
    authors.hand_on(conn, source, made)
    conversations.announce(conn, made, "forked")
    return made


def pin(conn: Connection, runtime: Runtime, actor: Actor, conversation_id: str, text: str) -> Pin:
    conversation = conversations.get(conn, conversation_id)
    roles.require_runner(runtime.config, actor, conversation.project)
    if len(conversation.pins) >= _MOST_PINS:
        raise Conflict(say("refusal.too_many_pins", most=_MOST_PINS), code="too_many_pins")
    made = Pin(id=new_id("pin"), text=runtime.secrets.mask(text), by=actor.person)
    conversations.update(conn, conversation.id, pins=(*conversation.pins, made))
    _announce_pin_change(
        conn, conversation, f"{actor.name} pinned a fact, which always holds: {made.text}"
    )
    return made


def unpin(
    conn: Connection, runtime: Runtime, actor: Actor, conversation_id: str, pin_id: str
) -> None:
    conversation = conversations.get(conn, conversation_id)
    roles.require_runner(runtime.config, actor, conversation.project)
    if (gone := next((each for each in conversation.pins if each.id == pin_id), None)) is None:
        raise NotFound(say("refusal.unknown_pin"))
    kept = [each for each in conversation.pins if each is not gone]
    conversations.update(conn, conversation.id, pins=kept)
    _announce_pin_change(conn, conversation, f"{actor.name} removed this pinned fact: {gone.text}")


def _announce_pin_change(conn: Connection, conversation: Conversation, text: str) -> None:
    for member in conversations.family(conn, conversation.id):
        notes.leave(conn, member, text)
    events.append(conn, PinsChanged(conversations.get(conn, conversation.id)))

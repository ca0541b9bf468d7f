"""Session hand-off: between turns, a nearly full session writes a summary for a new one.

A hand-off is a run of its own, so it queues, times out and recovers from a crash as any run does.
"""

from dataclasses import replace

from sqlalchemy import Connection

from agent_runtime.conversations import sessions
from agent_runtime.conversations import store as conversations
from agent_runtime.conversations.sessions import Session
from agent_runtime.conversations.store import Choice, Conversation
from agent_runtime.core.errors import ConfigError, Conflict, Invalid
from agent_runtime.core.sentences import say
from agent_runtime.engines.launch import check_login
from agent_runtime.engines.protocol import ContextOverflow, EngineError, LimitReached
from agent_runtime.execution import briefing, placing
from agent_runtime.execution.admission import enqueue, submit
from agent_runtime.execution.agents import Agent
from agent_runtime.execution.briefing import DECISIONS
from agent_runtime.execution.endings import Ending, Finish
from agent_runtime.execution.feature import Feature, Step
from agent_runtime.execution.job import Job
from agent_runtime.execution.requests import Plan, RunKind, RunRequest
from agent_runtime.execution.runtime import Runtime
from agent_runtime.machines.protocol import AgentSpec, Sight
from agent_runtime.policy import roles
from agent_runtime.policy.roles import Actor
from agent_runtime.policy.scopes import Scope
from agent_runtime.runs import store as runs
from agent_runtime.runs.events import RunAwaitsApproval, RunFinished
from agent_runtime.runs.run import Memo, Options, Part, Run
from agent_runtime.workflows.chat import configured_agent

_SUMMARY_PROMPT = f"""\
Write a hand-off summary for the session that will continue this conversation without your memory.
First say where things stand now: the goal, what is done, what is open, and the next step.
Then write the line "{DECISIONS}", and list what was decided and why, newest first.
Your scope and the pinned facts are passed on separately. Use no tools."""
_LONGEST = 24_000


class HandoffOptions(Options, Choice):
    """The engine, model and effort that the new session is to use, if they change."""


async def hand_off(job: Job) -> Ending:
    conversation = await job.db.read(conversations.get, job.run.agent_conversation_id)
    old = await job.db.transact(_set_status, conversation.id, "handing_off")
    assert old
    job.memo.untrusted = bool(old.untrusted)
    options = HandoffOptions.of(job.run)
    engine = options.engine or old.engine
    try:
        summary = job.runtime.secrets.mask(await _summarize(job, conversation, old))[:_LONGEST]
    except (ContextOverflow, LimitReached) as error:
        if isinstance(error, LimitReached) and engine == old.engine:
            raise  # Its successor could do no more, and the session can sum up later.
        summary = ""
        job.update_report(usage_limit=None)
    now, _, decisions = summary.partition(DECISIONS)

    def take_over(conn: Connection) -> None:
        current = conversations.get(conn, conversation.id)
        if summary:
            text = briefing.compose(conn, job.config, current, now, decisions)
        else:
            text = briefing.recap(conn, job.config, job.runtime.storage, current)
        sessions.start(
            conn, current, engine, briefing=text, predecessor="handed_off", untrusted=old.untrusted
        )
        if changes := options.stored():
            kept = current.choice if engine == old.engine else Choice()
            chosen = kept.model_copy(update=changes)
            conversations.update(conn, conversation.id, choice=chosen)
        percent = round(old.usage_ratio * 100)
        notice = "handed_off" if summary else "handed_off_with_recap"
        conversations.announce(conn, current, notice, engine=engine, percent=percent)

    return Finish("succeeded", summary, also=take_over)


def request(
    conn: Connection, runtime: Runtime, actor: Actor, conversation: Conversation, choice: Choice
) -> Run:
    """Queues a hand-off that a person asked for. `choice` may name the other engine."""
    roles.require_runner(runtime.config, actor, conversation.project)
    session = sessions.live(conn, conversation.id)
    if session is None or session.thread is None or _under_way(conn, conversation):
        raise Conflict(say("refusal.nothing_to_hand_off"), code="nothing_to_hand_off")
    require_login(runtime, choice)
    plan = Plan("handoff", "handoff", None, HandoffOptions(**dict(choice)), Memo(asked=True))
    return _enqueue(conn, runtime, actor, conversation, plan)


def _enqueue(
    conn: Connection, runtime: Runtime, actor: Actor, conversation: Conversation, plan: Plan
) -> Run:
    """A part's hand-off queues with the runs of its joint change, which use that session."""
    if conversation.part_of and (worker := conversation.worker):
        scope = Scope(worker=worker)
        plan.memo.parts = (Part(worker=worker, conversation_id=conversation.id, scope=scope),)
        plan, conversation = (
            replace(plan, scope=scope),
            conversations.get(conn, conversation.part_of),
        )
    return enqueue(conn, runtime, actor, conversation, plan, "", by_runtime=True)


def choose(
    conn: Connection, runtime: Runtime, actor: Actor, conversation_id: str, asked: Choice
) -> None:
    """Changes the fields that `asked` sets. Changing the engine requires a hand-off."""
    conversation = conversations.get(conn, conversation_id)
    project = roles.require_runner(runtime.config, actor, conversation.project)
    require_login(runtime, asked)
    changes = asked.model_dump(exclude_unset=True)
    if changes.get("engine", conversation.choice.engine) != conversation.choice.engine:
        changes = {"model": None, "effort": None, **changes}
    choice = conversation.choice.model_copy(update=changes)
    engine = choice.over(configured_agent(runtime.config, project, conversation.worker)).engine
    session = sessions.live(conn, conversation_id)
    if session and session.thread and session.engine != engine:
        request(conn, runtime, actor, conversation, choice.model_copy(update={"engine": engine}))
    else:
        conversations.update(conn, conversation_id, choice=choice)


def submit_with_choice(
    conn: Connection,
    runtime: Runtime,
    actor: Actor,
    asked: RunRequest,
    schedule_id: str | None = None,
) -> Run:
    """The choice is in time for the run, because a hand-off to another engine goes first."""
    run = submit(conn, runtime, actor, asked, schedule_id=schedule_id)
    if asked.choice:
        choose(conn, runtime, actor, run.conversation_id, Choice(**dict(asked.choice)))
    return run


def require_login(runtime: Runtime, choice: Choice) -> None:
    try:
        if choice.engine:
            check_login(runtime.config, choice.engine)
    except ConfigError as error:
        raise Invalid(say("invalid.field", field="engine", remedy=error.message)) from None


async def _summarize(job: Job, conversation: Conversation, session: Session) -> str:
    """Empty if a recap must do."""
    configured = configured_agent(job.config, job.project, conversation.worker)
    choice = Choice(engine=session.engine, model=session.model).over(configured)
    # An engine finds a thread by its cwd. The summary needs no files, so the folder is empty.
    sight = Sight(cwd=session.cwd)
    spec = AgentSpec(choice.model_copy(update={"mcp": ()}), sight, session=conversation.id)
    async with placing.on_own_machine(job, conversation.worker) as lease:
        opened = await lease.start_agent(spec, session.thread)
        if opened.started.thread != session.thread:
            if job.config.machines:  # The session has stayed behind on another machine.
                return ""
            raise EngineError(say("engine_error.summary_not_resumed"))
        summary = await Agent(job, opened, can_act=False).turn(_SUMMARY_PROMPT)
    if not summary.strip():
        raise EngineError(say("engine_error.empty_summary"))
    return summary


def _set_status(conn: Connection, conversation_id: str, status: sessions.Status) -> Session | None:
    if session := sessions.live(conn, conversation_id):
        sessions.update(conn, session.id, status=status)
    return session


def _under_way(conn: Connection, conversation: Conversation) -> bool:
    ahead = runs.unfinished(conn, conversation.part_of or conversation.id)
    return any(r.kind == "handoff" and r.agent_conversation_id == conversation.id for r in ahead)


def hand_off_full_session(
    conn: Connection, runtime: Runtime, event: RunAwaitsApproval | RunFinished
) -> None:
    run = event.run
    if run.held:  # Not between turns: it waits for an approval in the middle of one.
        return
    if run.kind == "handoff":
        # However it ended, even in a crash, the live session is usable again.
        _set_status(conn, run.agent_conversation_id, "active")
        if run.result and run.result.outcome != "succeeded" and run.memo.asked:
            conversation = conversations.get(conn, run.conversation_id)
            conversations.announce(conn, conversation, "handoff_failed", cause=run.result.words)
        return
    for each in dict.fromkeys((run.conversation_id, *(p.conversation_id for p in run.memo.parts))):
        session = sessions.live(conn, each)
        if session and session.usage_ratio >= runtime.config.limits.handoff_ratio:
            conversation = conversations.get(conn, each)
            if not _under_way(conn, conversation):
                _enqueue(conn, runtime, run.actor, conversation, Plan("handoff", "handoff"))


FEATURE = Feature(
    kinds=[RunKind("handoff", requestable=False)],
    steps=[Step("handoff", hand_off)],
    reactions=[hand_off_full_session],
)

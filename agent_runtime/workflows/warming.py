"""A warm-up: opens a conversation's checkout and resumes its session before a reply is sent.

It prepares what a plain reply would need, and leaves the engine in the pool. It sends no prompt,
runs no `setup`, and merges no edits: whatever people must be told about is left to the run.
"""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import structlog
from sqlalchemy import Connection

from agent_runtime.conversations import sessions
from agent_runtime.conversations import store as conversations
from agent_runtime.conversations.store import Conversation
from agent_runtime.core.config.machines import LOCAL
from agent_runtime.core.errors import Unavailable
from agent_runtime.core.schema import new_id, now
from agent_runtime.execution.job import Job, Tool
from agent_runtime.execution.launches import session_spec
from agent_runtime.execution.run_checkout import checkout_ahead
from agent_runtime.execution.runtime import Runtime
from agent_runtime.machines.lease import Lease
from agent_runtime.policy import roles
from agent_runtime.policy.roles import Actor
from agent_runtime.policy.scopes import scope_for
from agent_runtime.runs import store as runs
from agent_runtime.runs.run import Run
from agent_runtime.workflows import instructions
from agent_runtime.workflows.chat import configured_agent

log = structlog.get_logger()

Warmth = Literal["warm", "warming", "skipped"]


async def warm_up(
    runtime: Runtime, actor: Actor, conversation: Conversation, tools: Sequence[Tool]
) -> Warmth:
    """Returns at once. It raises for someone whose reply would be refused."""

    def is_free(conn: Connection) -> bool:
        roles.require_runner(runtime.config, actor, conversation.project)
        for guard in runtime.guards:
            guard(conn, runtime.config, actor, conversation.project)
        return not _has_run_due(conn, conversation.id)

    if not await runtime.db.read(is_free) or runtime.stopping:
        return "skipped"
    if await runtime.machines.renew(conversation.id):
        return "warm"
    if not runtime.machines.is_ready(_home(runtime, conversation)):
        return "skipped"
    if not (runtime.config.limits.idle_engine_seconds and _can_be_prepared(conversation)):
        return "skipped"
    work = partial(_fetch_and_prepare, runtime, actor, conversation, tools)
    started = runtime.warm_ups.start(conversation.id, actor.id, work)
    return "warming" if started else "skipped"


def _can_be_prepared(conversation: Conversation) -> bool:
    """In other kinds of work, the request itself decides what the engine sees."""
    coding = conversation.mode == "code" and conversation.worker is not None
    return not conversation.part_of and (coding or conversation.mode in ("lead", "chat"))


def _home(runtime: Runtime, conversation: Conversation) -> str | None:
    """In a pool, only a run finds a machine for a conversation that has none."""
    return conversation.machine or (None if runtime.config.machines else LOCAL)


def _has_run_due(conn: Connection, conversation_id: str) -> bool:
    return any(
        run.held or (run.state == "queued" and not run.not_before)
        for run in runs.unfinished(conn, conversation_id)
    )


async def _fetch_and_prepare(
    runtime: Runtime, actor: Actor, known: Conversation, tools: Sequence[Tool]
) -> None:
    # Before the hold, so that a run never waits behind it for a remote that hangs.
    head = await _unsaved_job(runtime, actor, known, tools).repository.head()
    has_job = any(job.conversation.id == known.id for job in runtime.jobs.values())
    if has_job or runtime.stopping or await runtime.machines.renew(known.id):
        return
    with runtime.warm_ups.holding(known.id):
        try:
            conversation = await runtime.db.read(conversations.get, known.id)
            if _can_be_prepared(conversation):
                async with runtime.machines.visit(_home(runtime, conversation)) as lease:
                    await _prepare(_unsaved_job(runtime, actor, conversation, tools), lease, head)
        finally:
            # If no engine was kept, the checkout can be released again.
            runtime.host.engines.on_stop()


async def _prepare(job: Job, lease: Lease, head: str) -> None:
    conversation = job.conversation
    coding = conversation.mode == "code"
    choice = conversation.choice.over(
        configured_agent(job.config, job.project, conversation.worker)
    )
    session = await job.db.read(sessions.live, conversation.id)
    thread = session.thread if session and session.engine == choice.engine else None

    await job.runtime.machines.evict(conversation.id)  # The last engine may still be stopping.
    workdir = await checkout_ahead(job, lease, scope_for(job.project, conversation.worker), head)
    text = await (instructions.worker if coding else instructions.reader)(workdir)
    opened = await lease.start_agent(session_spec(job, workdir, choice, text), thread)
    if thread not in (None, opened.started.thread):
        raise Unavailable("Its session cannot be resumed. The next run starts a new one.")
    await opened.stop(keep_warm=True)
    log.info("warmed up", conversation_id=conversation.id)


def _unsaved_job(
    runtime: Runtime, actor: Actor, conversation: Conversation, tools: Sequence[Tool]
) -> Job:
    """Stands for the expected reply, so that the engine is started exactly as that would do it."""
    kind = "code" if conversation.mode == "code" else "chat"
    run = Run(
        id=new_id("run"),
        conversation_id=conversation.id,
        project=conversation.project,
        kind=kind,
        step=kind,
        worker=conversation.worker,
        prompt="",
        requester=actor.person,
        roles=actor.roles,
        created_at=now(),
    )
    return Job(runtime, run, conversation, tools)

"""A conversation's own agent: the one whose session goes on from run to run."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import cache
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Connection

from agent_runtime.attachments import intake
from agent_runtime.callbacks import receipts
from agent_runtime.conversations import notes, sessions
from agent_runtime.conversations import store as conversations
from agent_runtime.conversations.notes import Note
from agent_runtime.conversations.sessions import Session
from agent_runtime.core.config import AgentChoice
from agent_runtime.core.view import Mount, View
from agent_runtime.engines.protocol import Launch, Prompt, ToolSpec
from agent_runtime.environments.placement import Placement
from agent_runtime.environments.setup import Watcher
from agent_runtime.environments.views import worker_view
from agent_runtime.execution.agents import Agent
from agent_runtime.execution.briefing import recap
from agent_runtime.execution.job import Job, Tool
from agent_runtime.execution.pool import OpenEngine
from agent_runtime.execution.spares import SpareKey
from agent_runtime.execution.turn_handler import JobTurnHandler
from agent_runtime.policy.scopes import scope_for
from agent_runtime.runs import lifecycle


class SessionAgent(Agent):
    def __init__(
        self,
        job: Job,
        opened: OpenEngine,
        tools: Sequence[Tool],
        session: Session,
        unread: list[Note],
    ) -> None:
        super().__init__(job, opened)
        self._tools, self._session, self._unread = tools, session, unread
        self._arrival: asyncio.Task[Session] | None = None

    async def take_request(self) -> str:
        """A turn on the run's own words and attachments."""
        job, storage = self._job, self._job.runtime.storage
        if not job.run.attachments:
            return await self.turn(job.run.words)
        inbox = storage.folder(job.conversation.id, "inbox")
        shown_as = job.runtime.sandbox.visible(self._opened.launch.view, intake.INBOX)
        attached, images = await asyncio.to_thread(
            intake.hand_over, storage, job.run.attachments, inbox, shown_as
        )
        return await self.turn(f"{job.run.words}\n\n{attached}", images)

    async def _take(self, prompt: Prompt) -> str:
        job = self._job
        briefing = self._session.briefing if self._session.thread is None else None
        parts = [briefing, *(note.text for note in self._unread), prompt.text]
        prompt = replace(prompt, text="\n\n---\n\n".join(filter(None, parts)))
        job.engine = self._opened.engine
        handler = JobTurnHandler(
            job, job.engine, self._tools, attended=True, on_accepted=self._accepted
        )
        try:
            said = await self._play(prompt, handler)
            if handler.left_asking:
                await job.transact(lifecycle.abandon_asking)
            return said
        finally:
            job.engine = None
            if arrival := self._arrival:
                self._arrival = None
                self._session = await asyncio.shield(arrival)
                if (spent := handler.context) and spent.context_tokens and spent.context_window:
                    ratio = spent.context_tokens / spent.context_window
                    job.session_fill = self._session.id, ratio, spent.context_window

    def _accepted(self, thread: str) -> None:
        if self._arrival is None:
            # A quick turn can be over before this is saved, so it takes the notes with it.
            read, self._unread = self._unread, []
            arriving = self._job.transact(lambda conn, _: self._arrive(conn, thread, read))
            self._arrival = asyncio.create_task(arriving)

    def _arrive(self, conn: Connection, thread: str, read: Sequence[Note]) -> Session:
        """The engine has the prompt: only now are its notes read, and their receipts signed."""
        conversation, session = self._job.conversation, self._session
        if session.thread not in (None, thread):
            session = _start_over(conn, self._job, self._opened.launch.choice)
            notes.leave(conn, conversation.id, session.briefing or "")
        seat: dict[str, Any] = {"thread": thread, "cwd": self._opened.launch.view.cwd}
        seat["model"] = self._opened.engine.model
        sessions.update(conn, session.id, **seat)
        notes.mark_read(conn, read)
        for note in read:
            if note.receipt_for:
                receipts.sign(conn, note.receipt_for, conversation)
        return session.model_copy(update=seat)


@asynccontextmanager
async def session_agent(
    job: Job, configured: AgentChoice, view: View, instructions: str
) -> AsyncIterator[SessionAgent]:
    """Resumes the conversation's session, or says so if it cannot and briefs a fresh one."""
    runtime, conversation = job.runtime, job.conversation
    choice = conversation.choice.over(configured)
    tools = job.tools
    specs = tuple(ToolSpec(t.name, t.description, _schema_of(t.arguments)) for t in tools)

    def launch_for(conversation_id: str, seen: View) -> Launch:
        inbox = Mount(runtime.storage.folder(conversation_id, "inbox"), intake.INBOX)
        home = runtime.storage.folder(conversation_id, choice.engine)
        return Launch(
            choice, home, replace(seen, mounts=(*seen.mounts, inbox)), instructions, specs
        )

    def look(conn: Connection) -> tuple[Session | None, list[Note]]:
        return sessions.live(conn, conversation.id), notes.unread(conn, conversation.id)

    session, unread = await job.db.read(look)
    first_run = session is None
    if session is None:
        session = await job.db.transact(sessions.start, conversation, choice.engine)
    elif session.engine != choice.engine:
        session = await job.db.transact(_switch_engine, job, choice, session)

    opened = await runtime.engines.take(
        conversation.id, launch_for(conversation.id, view), session.thread
    )
    try:
        if session.thread not in (None, opened.thread):
            session = await job.db.transact(_start_over, job, choice)
        yield SessionAgent(job, opened, tools, session, unread)
    except BaseException:
        await opened.engine.close()
        raise
    runtime.engines.keep(conversation.id, opened)
    if first_run and conversation.parent_id is None and job.config.limits.spare_engine:
        _ready_the_next(job, launch_for)


@cache
def _schema_of(arguments: type[BaseModel]) -> dict[str, Any]:
    return arguments.model_json_schema()


def _ready_the_next(job: Job, launch_for: Callable[[str, View], Launch]) -> None:
    """Has a spare made that is like this conversation as it started."""
    runtime, like = job.runtime, job.conversation

    async def build(spare_id: str) -> None:
        await runtime.engines.evict(spare_id)
        scope, head = scope_for(job.project, like.worker), await job.repository.head()
        checkout = await runtime.checkouts.open(job.repository, spare_id, head, None, scope)
        worker = job.project.workers.get(like.worker or "")
        tree = await job.repository.tree_of(head)
        async with AsyncExitStack() as stack:
            if worker and like.mode == "code":
                what = (checkout, worker, tree, Watcher())
                await stack.enter_async_context(runtime.environments.install(*what))
            checkout.assume_tree(tree)
            view = worker_view(worker, scope.cwd, Placement(checkout).mounts(like.mode == "code"))
            opened = await runtime.engines.start(launch_for(spare_id, view))
        runtime.engines.keep(spare_id, replace(opened, unused=True))

    if like.mode in ("lead", "chat", "code"):
        runtime.spares.refill(SpareKey(like.project, like.mode, like.worker), build)


def _start_over(conn: Connection, job: Job, choice: AgentChoice) -> Session:
    conversations.announce(conn, job.conversation, "fresh_session")
    briefing = recap(conn, job.config, job.conversation)
    return sessions.start(conn, job.conversation, choice.engine, briefing=briefing)


def _switch_engine(conn: Connection, job: Job, choice: AgentChoice, session: Session) -> Session:
    if session.thread is not None:
        return _start_over(conn, job, choice)
    # It has not begun, so nothing is lost.
    sessions.update(conn, session.id, engine=choice.engine)
    return session.model_copy(update={"engine": choice.engine})

"""The session agent: a conversation's own agent, whose session continues from run to run."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from sqlalchemy import Connection

from agent_runtime.attachments import intake
from agent_runtime.callbacks import receipts
from agent_runtime.conversations import notes, sessions
from agent_runtime.conversations import store as conversations
from agent_runtime.conversations.notes import Note
from agent_runtime.conversations.sessions import Session
from agent_runtime.conversations.store import Conversation, Files
from agent_runtime.core.config import AgentChoice, EngineName
from agent_runtime.core.config.machines import LOCAL
from agent_runtime.core.errors import ConfigError
from agent_runtime.engines.launch import check_login
from agent_runtime.engines.protocol import ContextOverflow
from agent_runtime.execution import request_text
from agent_runtime.execution.agents import Agent
from agent_runtime.execution.briefing import recap, run_in_progress
from agent_runtime.execution.job import Job
from agent_runtime.execution.launches import session_spec
from agent_runtime.execution.placing import MOVED
from agent_runtime.execution.run_checkout import RunCheckout
from agent_runtime.execution.turn_handler import JobTurnHandler
from agent_runtime.machines.lease import OpenAgent
from agent_runtime.machines.protocol import AgentSpec, Message
from agent_runtime.machines.spares import SpareKey
from agent_runtime.policy.scopes import scope_for
from agent_runtime.runs import lifecycle

_OTHER_ENGINE: dict[EngineName, EngineName] = {"codex": "claude", "claude": "codex"}
_FILES = 30
_OVERFLOWED = (
    "The last session ran out of context during the request below. The files are as it left "
    "them, so look at what is done first. Read large files and outputs in small parts."
)


class SessionAgent(Agent):
    def __init__(
        self,
        job: Job,
        conversation: Conversation,
        workdir: RunCheckout,
        opened: OpenAgent,
        session: Session,
        unread: list[Note],
    ) -> None:
        super().__init__(job, opened)
        self._conversation, self._session, self._unread = conversation, session, unread
        self._shown_inbox = workdir.opened.folders["inbox"]
        self._read: list[Note] = []
        """The notes that the session has been given in this run."""
        self._saving: asyncio.Task[Session] | None = None

    @property
    def opened(self) -> OpenAgent:
        """An overflow replaces it."""
        return self._opened

    async def take_request(self, preface: str = "") -> str:
        """Runs a turn on the run's prompt, context and files, and returns the reply."""
        job, storage = self._job, self._job.runtime.storage
        request = "\n\n---\n\n".join(filter(None, (preface, request_text.for_agent(job.run))))
        if not (files := job.run.all_files):
            return await self.turn(request)
        inbox = storage.folder(self._conversation.id, "inbox")
        attached, images = await asyncio.to_thread(
            intake.copy_to_inbox, storage, files, inbox, self._shown_inbox, job.run.prompt
        )
        return await self.turn(f"{request}\n\n{attached}", images)

    async def _send(self, prompt: Message) -> str:
        """A session that overflows is replaced, and its successor gets one try at the prompt."""
        had_history = self._session.thread is not None
        try:
            return await self._send_once(prompt)
        except ContextOverflow:
            # Otherwise the prompt alone is too large, and would only overflow again.
            worth_a_try = had_history or self._job.report.usage.output_tokens > 0
            await self._drop_session(announce=worth_a_try)
            if not worth_a_try:
                raise
        self._opened = await self._opened.restarted()
        try:
            return await self._send_once(prompt, _OVERFLOWED)
        except ContextOverflow:
            await self._drop_session(announce=False)
            raise

    async def _drop_session(self, *, announce: bool) -> None:
        """Starts the session's successor, to which the notes of this run are new again."""
        job, own, read, self._read = self._job, self._conversation, self._read, []
        notice = "context_overflow" if announce else None

        def replace_it(conn: Connection, _: object) -> tuple[Session, list[Note]]:
            for note in read:
                notes.leave(conn, own.id, note.text)
            session = _replace_session(conn, job, own, self._opened.spec.choice, notice)
            return session, notes.unread(conn, own.id)

        self._session, self._unread = await job.transact(replace_it)

    def _other_engine(self) -> EngineName | None:
        other = _OTHER_ENGINE[self._opened.spec.choice.engine]
        with suppress(ConfigError):
            check_login(self._job.config, other)
            return other
        return None

    async def _attached_earlier(self, told: str) -> str:
        inbox = self._job.runtime.storage.folder(self._conversation.id, "inbox")
        names = await asyncio.to_thread(intake.in_inbox, inbox)
        untold = [name for name in names if name not in told][-_FILES:]
        return "\n".join(f"Attached earlier: {self._shown_inbox}/{name}" for name in untold)

    async def _send_once(self, prompt: Message, warning: str | None = None) -> str:
        job = self._job
        briefing = self._session.briefing if self._session.thread is None else None
        news = [note.text for note in self._unread]
        missed = await run_in_progress(job, "\n".join((*news, prompt.text))) if briefing else None
        attached = await self._attached_earlier(prompt.text) if briefing else None
        parts = [briefing, attached, *news, warning, missed, prompt.text]
        prompt = replace(prompt, text="\n\n---\n\n".join(filter(None, parts)))
        await self._opened.lease.hold()
        job.engine, unsaved = self._opened, job.unsaved_turn
        job.unsaved_turn = job.would_resend = True
        job.memo.unsent_edits = (
            self._opened.spec.sight.writable and self._opened.lease.name != LOCAL
        )
        handler = JobTurnHandler(
            job,
            self._opened.started.model,
            job.offered_tools,
            attended=True,
            on_accepted=self._accepted,
        )
        try:
            reply = await self._run_turn(prompt, handler)
            job.unsaved_turn = unsaved or self._opened.spec.sight.writable
            if handler.ended_while_asking:
                await job.transact(lifecycle.abandon_asking)
            return reply
        finally:
            job.engine = None
            if saving := self._saving:
                self._saving = None
                self._session = await asyncio.shield(saving)
                if (spent := handler.context) and spent.context_tokens and spent.context_window:
                    ratio = spent.context_tokens / spent.context_window
                    job.context_usage = self._session.id, ratio, spent.context_window

    def _accepted(self, thread: str) -> None:
        self._job.memo.context_told = self._job.memo.context is not None
        if self._saving is None:
            # Cleared now, not after the save, so that a quick next turn does not resend them.
            read, self._unread = self._unread, []
            self._read += read
            save = self._job.transact(lambda conn, _: self._save_accepted(conn, thread, read))
            self._saving = asyncio.create_task(save)

    def _save_accepted(self, conn: Connection, thread: str, read: Sequence[Note]) -> Session:
        """Once the engine has the prompt: saves its thread, marks notes read, signs receipts."""
        conversation, session = self._conversation, self._session
        if session.thread not in (None, thread):
            choice = self._opened.spec.choice
            session = _replace_session(conn, self._job, conversation, choice, _unresumed(read))
            notes.leave(conn, conversation.id, session.briefing or "")
        changes: dict[str, Any] = {"thread": thread, "cwd": self._opened.started.cwd}
        changes["model"] = self._opened.started.model
        sessions.update(conn, session.id, **changes)
        notes.mark_read(conn, read)
        for note in read:
            if note.receipt_for:
                receipts.sign(conn, note.receipt_for, conversation)
        return session.model_copy(update=changes)


@asynccontextmanager
async def session_agent(
    job: Job,
    workdir: RunCheckout,
    configured: AgentChoice,
    instructions: str,
    *,
    staging: bool = False,
) -> AsyncIterator[SessionAgent]:
    """Resumes the conversation's session. If that fails, tells people and briefs a new one."""
    conversation = job.conversation
    choice = conversation.choice.over(configured)
    if (own := job.run.agent_conversation_id) != conversation.id:
        conversation = await job.db.read(conversations.get, own)
        choice = conversation.choice.over(choice)
    spec_for = partial(session_spec, job, choice=choice, instructions=instructions, staging=staging)

    def load(conn: Connection) -> tuple[Session | None, list[Note]]:
        return sessions.live(conn, conversation.id), notes.unread(conn, conversation.id)

    session, unread = await job.db.read(load)
    first_run = session is None
    if session is None:
        session = await job.db.transact(sessions.start, conversation, choice.engine)
    elif session.untrusted and not job.untrusted:
        session = await job.db.transact(_replace_session, job, conversation, choice, "left_fork")
    elif session.engine != choice.engine:
        session = await job.db.transact(_switch_engine, job, conversation, choice, session)
    if job.untrusted:
        await job.db.transact(sessions.update, session.id, untrusted=True)

    opened = await workdir.lease.start_agent(spec_for(workdir), session.thread)
    try:
        if session.thread not in (None, opened.started.thread):
            notice = _unresumed(unread)
            session = await job.db.transact(_replace_session, job, conversation, choice, notice)
        agent = SessionAgent(job, conversation, workdir, opened, session, unread)
        try:
            yield agent
        finally:
            opened = agent.opened
    except BaseException:
        await opened.stop()
        raise
    await opened.stop(keep_warm=True)
    is_typical = conversation.parent_id is None and not job.untrusted
    # In a pool, nobody knows yet which machine the next conversation will get.
    if first_run and is_typical and job.config.limits.spare_engine and not job.config.machines:
        _prepare_spare(job, spec_for)


def _prepare_spare(job: Job, spec_for: Callable[[RunCheckout], AgentSpec]) -> None:
    """Prepares a spare with this conversation's mode and worker, in the background."""
    runtime, current = job.runtime, job.conversation

    async def build(spare_id: str) -> None:
        await runtime.host.engines.evict(spare_id)
        scope, head = scope_for(job.project, current.worker), await job.repository.head()
        files = Files(base=head, tree=await job.repository.tree_of(head))
        async with runtime.machines.visit(LOCAL) as lease:
            workdir = RunCheckout(job, lease, spare_id, scope, files, current.mode == "code")
            await workdir.show()
            await workdir.install_ahead(build=True)
            await (await lease.start_agent(spec_for(workdir))).stop(keep_warm=True)

    if current.mode in ("lead", "chat", "code"):
        runtime.host.spares.refill(SpareKey(current.project, current.mode, current.worker), build)


def _unresumed(news: Sequence[Note]) -> str | None:
    """The notice for a session that its engine does not have. That of a move has said so."""
    return None if any(note.text == MOVED for note in news) else "fresh_session"


def _replace_session(
    conn: Connection,
    job: Job,
    conversation: Conversation,
    choice: AgentChoice,
    notice: str | None,
) -> Session:
    if notice:
        conversations.announce(conn, job.conversation, notice, engine=choice.engine)
    briefing = recap(conn, job.config, job.runtime.storage, conversation)
    return sessions.start(
        conn, conversation, choice.engine, briefing=briefing, untrusted=job.untrusted
    )


def _switch_engine(
    conn: Connection, job: Job, conversation: Conversation, choice: AgentChoice, session: Session
) -> Session:
    if session.thread is not None:
        return _replace_session(conn, job, conversation, choice, "engine_switched")
    # The session has had no turn, so nothing is lost.
    sessions.update(conn, session.id, engine=choice.engine)
    return session.model_copy(update={"engine": choice.engine})

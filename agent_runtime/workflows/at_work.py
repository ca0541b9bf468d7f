"""The worker whose turn it is in a code run, with its checkout and its agent open."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from agent_runtime.conversations.store import Files
from agent_runtime.core.sentences import say, together
from agent_runtime.execution.job import Job
from agent_runtime.execution.run_checkout import RunCheckout, run_checkout
from agent_runtime.execution.session_agent import SessionAgent, session_agent
from agent_runtime.execution.starting import Start
from agent_runtime.runs.run import Turn
from agent_runtime.workflows import instructions
from agent_runtime.workflows.joint import prompts, turns
from agent_runtime.workflows.joint.requests import require_no_plan
from agent_runtime.workflows.landing import describing, updating


class AtWork:
    workdir: RunCheckout
    agent: SessionAgent

    def __init__(self, job: Job, start: Start, opened: AsyncExitStack) -> None:
        self.job, self._start, self._opened = job, start, opened

    @property
    def has_edited(self) -> bool:
        """An edit to another part's file counts, although it has been undone."""
        return self.job.memo.edited or bool(self.workdir.undone)

    async def open(self, files: Files | None = None) -> None:
        job, enter = self.job, self._opened.enter_async_context
        if part := job.part:
            place, count = job.memo.parts.index(part) + 1, len(job.memo.parts)
            line = say("joint.at_work", worker=part.worker, place=place, count=count)
            job.show(line)
            job.log("notice", text=line)
        worker, proposal = job.worker, job.memo.proposal
        self.workdir = await enter(
            run_checkout(
                job, job.scope, writable=True, proposal=proposal, start=self._start, files=files
            )
        )
        text = await instructions.worker(self.workdir)
        self.agent = await enter(session_agent(job, self.workdir, worker, text))

    async def take_turn(self, prompt: str | None = None) -> None:
        """Sends the prompt, or else what the memo says is unanswered. Then ends the turn."""
        job, memo = self.job, self.job.memo
        memo.prompt, described = prompt or memo.prompt, memo.message
        await self._send()
        await self.end_turn()
        if (part := job.part) and part.owed and not memo.wanted:
            job.update_part(owed=False)
            if part.paths and memo.message is described:
                describing.set_aside(memo, part.worker)

    async def end_turn(self) -> None:
        """Takes a snapshot. If the agent has called `update_branch`, merges, and has it go on."""
        job = self.job
        await self.workdir.snapshot()
        if job.memo.update == "asked":
            await self._close()
            job.conversation = job.conversation.model_copy(update={"files": self.workdir.files})
            self._start = await updating.start(job)
            await self.open()
            if not job.memo.wanted:
                await self._send()
                await self.workdir.snapshot()

    async def begin(self, turn: Turn) -> None:
        """Makes this the turn that `take_turn` takes."""
        if changes_hands := turn.worker != self.job.run.worker:
            await self._close()
        turns.begin(self.job, turn)
        if changes_hands:
            await self.open(self.workdir.files)

    async def hand_to(self, worker: str) -> None:
        if worker != self.job.run.worker:
            await self._close()
            turns.hand_to(self.job, worker)
            await self.open(self.workdir.files)

    async def _close(self) -> None:
        await self._opened.aclose()
        await self.job.save()

    async def _send(self) -> None:
        memo = self.job.memo
        if not memo.begun:
            await self._take_request()
        elif memo.prompt:
            self._record(await self.agent.turn(memo.prompt))

    async def _take_request(self) -> None:
        job, part = self.job, self.job.part
        if not (part and part.owed) and await updating.needs_no_turn(job, self._start):
            job.memo.due = ()
            self._record("")
            return
        if part and not part.paths:
            require_no_plan(job.project, part.worker)
        so_far = await prompts.before_request(job)
        self._record(await self.agent.take_request(so_far))

    def _record(self, reply: str) -> None:
        job, reply = self.job, reply.strip()
        job.memo.note_proposal_applied()
        job.memo.begun, job.memo.prompt, job.would_resend = True, None, False
        if job.memo.parts and reply:
            reply = "" if reply.rstrip(".") == prompts.PASS else f"{job.run.worker}: {reply}"
        job.update_report(summary=together([job.report.words, reply], "\n\n"))


@asynccontextmanager
async def at_work(job: Job, start: Start) -> AsyncIterator[AtWork]:
    async with AsyncExitStack() as opened:
        work = AtWork(job, start, opened)
        await work.open()
        yield work

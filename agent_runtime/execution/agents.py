"""The interface through which workflows give prompts to an agent."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from agent_runtime.core.config import AgentChoice, EngineName
from agent_runtime.core.errors import SimdeongError, explain
from agent_runtime.core.faults import describe
from agent_runtime.core.markdown import unfenced
from agent_runtime.core.sentences import Sentence, say
from agent_runtime.engines.protocol import EngineCrashed, LimitReached
from agent_runtime.execution import untrusted
from agent_runtime.execution.job import Job
from agent_runtime.execution.schemas import strict_schema
from agent_runtime.execution.turn_handler import JobTurnHandler
from agent_runtime.machines.lease import Lease, OpenAgent
from agent_runtime.machines.protocol import AgentSpec, MachineLost, Message, Sight
from agent_runtime.runs.results import UsageLimit

M = TypeVar("M", bound=BaseModel)


class Unusable(SimdeongError):
    """The model's answer broke its schema or its rules, and did so again after a repair turn."""

    code = "unusable_output"


class Agent:
    def __init__(self, job: Job, opened: OpenAgent, *, can_act: bool = True) -> None:
        self._job, self._opened, self._can_act = job, opened, can_act

    async def turn(self, text: str, images: Sequence[str] = ()) -> str:
        """`images` are the hashes of blobs."""
        return self._job.with_root_paths(await self._send(Message(text, tuple(images))))

    async def answer(
        self,
        text: str,
        model: type[M],
        images: Sequence[str] = (),
        check: Callable[[M], Sequence[str]] = lambda _: (),
    ) -> M:
        """Returns a reply parsed as `model`, after one retry at most. `check` lists more errors."""
        schema = strict_schema(model)
        prompt = Message(text, tuple(images), schema)
        shown: Sentence | str
        for _ in range(2):
            reply = await self._send(prompt)
            try:
                parsed = model.model_validate_json(unfenced(reply))
            except ValidationError as error:
                faults, shown = explain(error.errors()), describe(error.errors())
            else:
                if not (faults := "; ".join(check(parsed))):
                    return parsed
                shown = faults
            repair = f"That answer cannot be used: {faults}\nGive the whole answer again, as JSON."
            prompt = Message(repair, output_schema=schema)
        raise Unusable(say("engine_error.unusable_answer", faults=shown))

    async def _send(self, prompt: Message) -> str:
        handler = JobTurnHandler(
            self._job, self._opened.started.model, (), attended=False, can_act=self._can_act
        )
        return await self._run_turn(prompt, handler)

    async def _run_turn(self, prompt: Message, handler: JobTurnHandler) -> str:
        engine = self._opened.spec.choice.engine
        self._job.log("prompt", text=prompt.text, engine=engine)
        try:
            with handler.stall.running():
                return await self._opened.turn(prompt, handler)
        except LimitReached as error:
            other = self._other_engine()
            limit = UsageLimit(engine=engine, resets_at=error.resets_at, other_engine=other)
            self._job.update_report(usage_limit=limit)
            raise
        except (asyncio.CancelledError, EngineCrashed, MachineLost):
            self._job.note_cut_short()
            raise

    def _other_engine(self) -> EngineName | None:
        """The engine on which people could resume this agent's work."""
        return None


@asynccontextmanager
async def fresh_agent(
    job: Job,
    lease: Lease,
    choice: AgentChoice,
    sight: Sight,
    instructions: str,
    *,
    can_act: bool = True,
) -> AsyncIterator[Agent]:
    """An agent with a throwaway session. It cannot ask people, nor use tools unless `can_act`."""
    spec = AgentSpec(choice, sight, instructions, text_only=not can_act)
    opened = await lease.start_agent(untrusted.confined(spec) if job.untrusted else spec)
    try:
        yield Agent(job, opened, can_act=can_act)
    finally:
        await opened.stop()

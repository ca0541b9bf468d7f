"""The runtime's side of a turn: the gate, tools, questions and the transcript."""

import asyncio
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from pydantic import ValidationError
from sqlalchemy import Connection

from agent_runtime.core.errors import SimdeongError, explain
from agent_runtime.core.schema import now
from agent_runtime.core.sentences import Sentence, joined, say, together
from agent_runtime.engines.protocol import (
    Accepted,
    Activity,
    EngineEvent,
    Permission,
    Question,
    Spent,
    ToolResult,
)
from agent_runtime.execution.countdown import Countdown
from agent_runtime.execution.endings import Finish
from agent_runtime.execution.job import Job, Tool
from agent_runtime.machines.protocol import MachineLost
from agent_runtime.policy import gate
from agent_runtime.policy.actions import Action, Command, Edit
from agent_runtime.runs import approvals, claiming, lifecycle, questions
from agent_runtime.runs import store as runs
from agent_runtime.runs.approval_details import CommandDetails, Details
from agent_runtime.runs.questions import NO_ANSWER
from agent_runtime.runs.run import Run

_PROGRESS_PREFIXES = {
    "command": "$ ",
    "edit": "✎ ",
    "tool": "⚙ ",
    "message": "",
    "reasoning": "",
    "wait": "⏳ ",
    "notice": "⚠ ",
}

current_turn: ContextVar["JobTurnHandler"] = ContextVar("calling")
"""The turn that made the current tool call, for tools that have to ask people."""


class JobTurnHandler:
    def __init__(
        self,
        job: Job,
        model: str | None,
        tools: Sequence[Tool],
        *,
        attended: bool,
        can_act: bool = True,
        on_accepted: Callable[[str], None] | None = None,
    ) -> None:
        """Only an `attended` agent may ask people anything. Without `can_act` it gets no tools."""
        self._job, self._attended, self._can_act = job, attended, can_act
        self._tools = {tool.name: tool for tool in tools}
        self._model, self._on_accepted = model, on_accepted
        self.ended_while_asking = False
        """Whether the turn ended while its question or approval was still pending."""
        self.context: Spent | None = None
        seconds = job.config.limits.stall_seconds
        stalled = Finish("stalled", say("ending.stalled", seconds=seconds))
        self.stall = Countdown(seconds, lambda: job.abort(stalled))

    @property
    def granted_hosts(self) -> Sequence[str]:
        return (self._job.part or self._job.memo).hosts if self._attended else ()

    def observe(self, event: EngineEvent) -> None:
        self.stall.restart()
        match event:
            case Accepted(thread) if self._on_accepted:
                self._on_accepted(thread)
            case Spent():
                self._job.spend(event, self._model)
                self.context = event if event.context_tokens is not None else self.context
            case Activity(kind, text, exit_code) if kind != "delta":
                if kind in ("command", "edit", "tool"):
                    self._job.begin_acting()
                code = {} if exit_code is None else {"exit_code": exit_code}
                self._job.log(kind, text=text, sentence=event.sentence, **code)
                if kind in _PROGRESS_PREFIXES and (self._attended or kind != "message"):
                    self._job.show(together([_PROGRESS_PREFIXES[kind], event.sentence or text], ""))

    async def permit(self, action: Action) -> Permission:
        if not self._can_act:
            return Permission(False, "This turn is for words alone. Answer from what you have.")
        self._job.begin_acting()
        ruling = await asyncio.to_thread(gate.judge, action, self._job.project.gate, now())
        if ruling.decision == "allow":
            return Permission(True)
        cwd = action.cwd if isinstance(action, Command) else ""
        details = CommandDetails(
            command=_describe(action),
            cwd=cwd,
            rule=ruling.rule,
            reason=ruling.reason,
            sentence=ruling.sentence,
        )
        if ruling.decision == "ask" and self._attended:
            permission = await self.ask_approval(details, say("gate.needs.rule", rule=ruling.rule))
        else:
            denied = say("gate.denied", rule=ruling.rule)
            permission = Permission(
                False, f"{denied} {ruling.reason}", joined(denied, ruling.sentence)
            )
        entry = dict(details) | {"sentence": permission.sentence}
        self._job.log("gate", **entry, granted=permission.granted, text=permission.reason)
        return permission

    async def call_tool(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        if not self._can_act or (tool := self._tools.get(name)) is None:
            return ToolResult(f"There is no tool {name} in this turn.", ok=False)
        current_turn.set(self)
        with self.stall.paused():  # The engine is silent because it waits for us.
            result = await self._result_of(tool, arguments)
            if lease := self._job.lease:  # A tool that runs checks gives the slot up.
                with suppress(MachineLost):  # If only Temporal is out of reach, the turn can end.
                    await lease.hold()
        return result

    async def _result_of(self, tool: Tool, arguments: Mapping[str, Any]) -> ToolResult:
        """A machine that a tool loses is another than the turn's, so the agent can try again."""
        try:
            checked = tool.arguments.model_validate(arguments)
            return ToolResult(self._job.runtime.masked(await tool.call(self._job, checked)))
        except ValidationError as error:
            return ToolResult(explain(error.errors()), ok=False)
        except (SimdeongError, MachineLost) as error:
            return ToolResult(str(error), ok=False)

    async def ask(self, asked: Sequence[Question]) -> Sequence[str]:
        job = self._job
        if not (self._attended and asked):
            return [NO_ANSWER] * len(asked)
        items = [questions.Item(text=each.text, options=tuple(each.options)) for each in asked]
        items = job.with_root_paths(items)

        def post_question(conn: Connection, run: Run) -> questions.Question:
            if run.state == "running":
                run = runs.update(conn, run, state="awaiting_input")
            return questions.ask(conn, run, "agent", job.runtime.masked(items))

        def settled(conn: Connection) -> questions.Question | None:
            current = questions.get(conn, question.id)
            return None if current.state == "pending" else current

        limits = job.config.limits
        with self._waiting_for_people():
            question = await job.transact(post_question)
            # An engine that only waits is idle. Once it is stopped, the run is only rows.
            with Countdown(limits.idle_engine_seconds, job.pause).running():
                closed = await job.db.until(questions.topic(question.id), settled)
            assert closed
            if closed.answered_by:
                job.memo.steered_by += (closed.answered_by,)
            in_use = await job.db.read(claiming.slots_in_use, job.runtime.slotless_steps)
            if in_use > job.runtime.machines.capacity:
                job.pause()  # Another run has taken its slot, so it queues for the next.
                await asyncio.Future()  # Until the turn is cancelled.
        answers = closed.answers or [NO_ANSWER] * len(asked)
        job.log("question", questions=[item.text for item in items], answers=answers)
        return closed.for_agent()

    @contextmanager
    def _waiting_for_people(self) -> Iterator[None]:
        with self._job.clock.paused(), self.stall.paused():
            self._job.open_waits += 1
            try:
                yield
            except asyncio.CancelledError:
                self.ended_while_asking = True
                raise
            finally:
                self._job.open_waits -= 1

    async def ask_approval(self, details: Details, needed: Sentence) -> Permission:
        """Blocks the turn until people decide. The reason for a refusal starts with `needed`."""
        job = self._job
        await job.runtime.secrets.learn(
            "\n".join(map(str, details.model_dump(mode="json").values()))
        )
        shown = job.runtime.masked(details)
        with self._waiting_for_people():
            asked = await job.transact(
                lambda conn, run: lifecycle.await_approval(conn, job.config, run, shown)
            )
            topic = approvals.topic(asked.id)
            approval = await job.db.until(topic, lambda conn: approvals.settled(conn, asked.id))
        assert approval
        if approval.state == "approved":
            return Permission(True)
        if denial := approval.denial:
            why = denial.reason and say("gate.refused.reason", reason=denial.reason)
            refusal = joined(say("gate.refused.by", needed=needed, name=denial.voter.name), why)
        else:
            refusal = say("gate.refused.unanswered", needed=needed)
        return Permission(False, refusal.en, refusal)


def _describe(action: Action) -> str:
    if isinstance(action, Command):
        return action.text
    if isinstance(action, Edit):
        return "edit " + " ".join(action.paths)
    return f"{action.server}.{action.tool} {json.dumps(action.arguments, ensure_ascii=False)}"

"""Approval cycles a second, beside LangGraph's interrupt and resume. Both sync every commit."""

import asyncio
import contextlib
import os
import tempfile
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from agent_runtime.changes import store as changes
from agent_runtime.conversations import store as conversations
from agent_runtime.core import logs
from agent_runtime.core.config import Config
from agent_runtime.core.redaction import Redactor
from agent_runtime.core.secrets import Secrets
from agent_runtime.execution.admission import enqueue
from agent_runtime.execution.endings import AwaitApproval
from agent_runtime.execution.feature import Feature, Step
from agent_runtime.execution.job import Job
from agent_runtime.execution.requests import Plan
from agent_runtime.execution.runtime import Runtime
from agent_runtime.execution.service import running
from agent_runtime.features.catalog import FEATURES
from agent_runtime.policy.roles import Actor
from agent_runtime.runs import approvals, lifecycle, requirements
from agent_runtime.runs.approval_details import ExternalDetails, LandDetails
from agent_runtime.runs.events import ApprovalRequested
from agent_runtime.runs.run import Options
from agent_runtime.workspace.trees import Change
from benchmarks.rows import Row, Samples

CYCLES, ROUNDS = 192, 9
LEAD = Actor(id="token:lead", name="lead", roles=("lead",))
CARD = LandDetails(
    title="Raise the fee",
    description="It no longer covers the cost.",
    summary="Raise the fee.",
    authors=(LEAD.person,),
    files=(Change(path="wallet-api/app.py", status="modified"),),
    worker="wallet-api",
    land="branch",
    branch="main",
    base="0" * 40,
)
DETAILS = {"summary": "Raise the fee.", "files": [{"path": "wallet-api/app.py"}]}
EXTERNAL = ExternalDetails(title="Raise the fee")

Cycle = Callable[[int], Awaitable[None]]


class State(TypedDict):
    decision: str


def langgraph_cycle(saver: SqliteSaver | AsyncSqliteSaver) -> Cycle:
    builder = StateGraph(State).add_node("ask", lambda _: {"decision": interrupt(DETAILS)})
    graph = builder.add_edge(START, "ask").compile(saver)

    async def invoke(*arguments: Any) -> Any:
        if isinstance(saver, SqliteSaver):
            return graph.invoke(*arguments, durability="sync")
        return await graph.ainvoke(*arguments, durability="sync")

    async def cycle(_: int) -> None:
        thread = {"configurable": {"thread_id": uuid.uuid4().hex}}
        await invoke({"decision": ""}, thread)
        assert (await invoke(Command(resume="approve"), thread))["decision"] == "approve"

    return cycle


class Lane(Options):
    number: int


class Ours:
    """Runs whose one step asks for approval again, under the real dispatcher and all features.

    A cycle is the vote, the run's return from the queue, and its next request, with their events,
    audit entries, revision and search entry.
    """

    def __init__(self, folder: Path, lanes: int) -> None:
        self._asked = [asyncio.Queue[str]() for _ in range(lanes)]
        self._pending: list[str] = []
        self._cards: dict[str, LandDetails] = {}
        self._loop = asyncio.get_running_loop()
        settings = {
            "data_dir": folder,
            "limits": {"concurrent_runs": lanes},
            "roles": {"lead": {"can": ["run", "approve"]}},
            "projects": {"p": {"repo": "unused"}},
        }
        asking = Feature(steps=[Step("ask", self._ask)], reactions=[self._notice])
        self.features = (*FEATURES, asking)
        self.runtime = Runtime(Config.model_validate(settings), self.features)

    async def begin(self) -> None:
        for lane in range(len(self._asked)):
            seat = {"project": "p", "mode": "code", "title": ""}
            home = await self.runtime.db.transact(conversations.create, LEAD.person, **seat)
            change = await self.runtime.db.transact(changes.ensure, home)
            rules = requirements.rules_now(self.runtime.config, "p")
            own = {"change_id": change.id, "rules": rules}
            self._cards[home.id] = CARD.model_copy(update=own)
            plan = Plan("code", "ask", options=Lane(number=lane))
            await self.runtime.db.transact(enqueue, self.runtime, LEAD, home, plan, "")
            self._pending.append(await self._asked[lane].get())

    async def cycle(self, lane: int) -> None:
        approval_id, config = self._pending[lane], self.runtime.config
        await self.runtime.db.transact(lifecycle.decide, config, LEAD, approval_id, "approve", None)
        self._pending[lane] = await self._asked[lane].get()

    async def external_cycle(self, _: int) -> None:
        """An approval with no run, as another bot asks for one and reads the answer."""
        db, config = self.runtime.db, self.runtime.config
        about: dict[str, Any] = {"project": "p", "requester": LEAD.person}
        asked = await db.transact(approvals.request, config, EXTERNAL, **about)
        await db.transact(lifecycle.decide, config, LEAD, asked.id, "approve", None)
        await db.until(approvals.topic(asked.id), lambda conn: approvals.settled(conn, asked.id))

    async def _ask(self, job: Job) -> AwaitApproval:
        card = self._cards[job.conversation.id]
        store = partial(changes.add_revision, details=card, repo="unused")
        return AwaitApproval(card, then="ask", binding="1" * 40, also=store)

    def _notice(self, _: object, __: Runtime, event: ApprovalRequested) -> None:
        if event.run:
            asked = self._asked[Lane.of(event.run).number]
            self._loop.call_soon_threadsafe(asked.put_nowait, event.approval.id)


async def rate(cycle: Cycle, lanes: int) -> float:
    async def lane(number: int) -> None:
        for _ in range(CYCLES // lanes):
            await cycle(number)

    start = time.perf_counter()
    await asyncio.gather(*map(lane, range(lanes)))
    return CYCLES / (time.perf_counter() - start)


async def compare(lanes: int) -> list[Row]:
    """Of LangGraph's two SQLite checkpointers, the faster one counts."""
    rates = Samples()
    async with contextlib.AsyncExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        ours = Ours(Path(folder, "data"), lanes)
        await stack.enter_async_context(running(ours.runtime, ours.features))
        await ours.begin()
        plain = stack.enter_context(SqliteSaver.from_conn_string(f"{folder}/plain"))
        awaited = await stack.enter_async_context(AsyncSqliteSaver.from_conn_string(f"{folder}/a"))
        plain.conn.execute("PRAGMA synchronous=FULL")
        await awaited.conn.execute("PRAGMA synchronous=FULL")
        cycles = {
            "ours": ours.cycle,
            "external": ours.external_cycle,
            "sync": langgraph_cycle(plain),
            "async": langgraph_cycle(awaited),
        }
        for _ in range(ROUNDS):
            for name, cycle in cycles.items():
                rates[name].append(await rate(cycle, lanes))
    baseline = max(rates.median("sync"), rates.median("async"))

    def row(work: str, name: str, target: float | None) -> Row:
        ratio = rates.median(name) / baseline
        measured = f"{ratio:.2f}× ({rates.median(name):.0f} / {baseline:.0f})"
        work = f"{work} a second, {lanes} at once / LangGraph"
        return (
            Row(work, measured, f"≥ {target}×", ratio >= target) if target else Row(work, measured)
        )

    return [row("Approval cycles", "ours", 1), row("Cycles with no run", "external", None)]


def measure() -> Iterator[Row]:
    terminal = os.dup(2)
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 2)
        logs.configure(Redactor(Secrets()))
        try:
            rows = [row for lanes in (1, 32) for row in asyncio.run(compare(lanes))]
        finally:
            os.dup2(terminal, 2)
    yield from rows

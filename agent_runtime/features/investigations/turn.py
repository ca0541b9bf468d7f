"""One turn of the agent, as a run. Its answer counts only if no evidence arrived meanwhile."""

import asyncio
from collections.abc import Sequence
from functools import partial

from pydantic import ValidationError
from sqlalchemy import Connection

from agent_runtime.core.errors import explain
from agent_runtime.core.schema import now
from agent_runtime.core.view import WORKSPACE, Mount, View
from agent_runtime.execution.agents import fresh_agent, scratch
from agent_runtime.execution.endings import Ending, Finish
from agent_runtime.execution.job import Job
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.investigations import actions, prompts, rules, store
from agent_runtime.features.investigations.answers import Finding, Hypotheses
from agent_runtime.features.investigations.case import THINKING, Case
from agent_runtime.features.investigations.documents import (
    MAX_NOTE,
    Action,
    Author,
    Document,
    EvidenceBundle,
    FollowUpRequest,
    Hypothesis,
    Verdict,
)
from agent_runtime.runs.events import RunFinished
from agent_runtime.runs.run import Run
from agent_runtime.workflows.chat import configured_agent

_AGENT = Author(id="agent", name="agent")
_RUNTIME = Author(id="runtime", name="runtime")
_SUPERSEDED = Finish("superseded", "The investigation moved on during this turn.")


async def take_turn(job: Job) -> Ending:
    own_id = actions.TurnOptions.of(job.run).investigation_id
    seen = await job.db.read(store.load, own_id)
    if seen.state not in THINKING:
        return _SUPERSEDED
    documents = await _ask(job, seen)
    if (case := await job.transact(partial(_record, job.runtime, seen, documents))) is None:
        return _SUPERSEDED
    if case.state == "resolved":
        storage = job.runtime.storage
        job.update_report(
            artifacts=await asyncio.to_thread(actions.deliver_report, storage, own_id, case)
        )
    if isinstance(documents[0], Verdict):
        return Finish("succeeded", documents[0].summary)
    stated = (f"- {each.statement}" for each in documents if isinstance(each, Hypothesis))
    return Finish("succeeded", "\n".join(stated))


async def _ask(job: Job, case: Case) -> list[Document]:
    runtime = job.runtime
    text = await asyncio.to_thread(prompts.prompt, runtime.storage, runtime.secrets, case)
    images = [runtime.storage.blob(item.sha256) for item in prompts.screenshots(case)]
    choice = job.conversation.choice.over(configured_agent(job.config, job.project, None))
    without_mcp = choice.model_copy(update={"mcp": ()})
    async with (
        scratch(job) as empty,
        fresh_agent(
            job, without_mcp, View((Mount(empty, WORKSPACE),)), prompts.INSTRUCTIONS, can_act=False
        ) as agent,
    ):
        check = partial(_faults, job, case)
        answer: Hypotheses | Finding
        if case.state == "hypothesizing":
            answer = await agent.answer(text, Hypotheses, images, check)
        else:
            answer = await agent.answer(text, Finding, images, check)
    return _documents(job, case, answer)


def _documents(job: Job, case: Case, answer: Hypotheses | Finding) -> list[Document]:
    return answer.model_validate(job.runtime.masked(answer.model_dump())).documents(case)


def _faults(job: Job, case: Case, answer: Hypotheses | Finding) -> list[str]:
    try:
        documents = _documents(job, case, answer)
    except ValidationError as error:
        return [explain(error.errors())]
    faults = list(rules.faults(case, _action(case), documents))
    if isinstance(request := documents[-1], FollowUpRequest):
        faults += rules.unsafe_checks(request, job.project.gate)
    return faults


def _action(case: Case) -> Action:
    return "hypothesized" if case.state == "hypothesizing" else "verified"


def _record(
    runtime: Runtime, seen: Case, documents: Sequence[Document], conn: Connection, run: Run
) -> Case | None:
    """Saves the answer. Returns None if people closed the case or added evidence meanwhile."""
    investigation = store.get(conn, conversation_id=run.conversation_id)
    case = store.load(conn, investigation.id)
    if investigation.run_id != run.id or case.state != seen.state:
        return None
    current = case.every(EvidenceBundle) == seen.every(EvidenceBundle)
    if current:
        case = case.then(_action(case), _AGENT, now(), documents)
        store.append(conn, investigation, case)
    if case.state in THINKING:
        actions.start_turn(conn, runtime, run.actor, investigation, by_runtime=True)
    return case if current else None


def record_failed_turn(conn: Connection, runtime: Runtime, event: RunFinished) -> None:
    """Records a turn that ended without a usable answer, so that people can retry it."""
    run = event.run
    if run.kind != "investigate":
        return
    investigation = store.get(conn, conversation_id=run.conversation_id)
    if investigation.run_id == run.id and investigation.state in THINKING:
        cause = event.result.summary[:MAX_NOTE] or event.result.outcome
        case = store.load(conn, investigation.id).then("turn_failed", _RUNTIME, now(), note=cause)
        store.append(conn, investigation, case)

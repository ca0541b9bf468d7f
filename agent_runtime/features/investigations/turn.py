"""One turn of the agent, as a run. Its answer counts only if no evidence arrived meanwhile."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

from pydantic import ValidationError
from sqlalchemy import Connection

from agent_runtime.core.errors import explain
from agent_runtime.core.schema import now
from agent_runtime.core.sentences import say
from agent_runtime.execution import placing
from agent_runtime.execution.agents import Agent, fresh_agent
from agent_runtime.execution.endings import Ending, Finish
from agent_runtime.execution.job import Job
from agent_runtime.execution.run_checkout import run_checkout
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.investigations import prompts, rules, store, turn_runs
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
    Particulars,
    Translation,
    Verdict,
)
from agent_runtime.features.investigations.turn_runs import TurnOptions, reads_source
from agent_runtime.machines.protocol import Sight
from agent_runtime.policy.scopes import scope_for
from agent_runtime.runs.events import RunFinished
from agent_runtime.runs.run import Run
from agent_runtime.workflows.chat import configured_agent

_AGENT = Author(id="agent", name="agent")
_RUNTIME = Author(id="runtime", name="runtime")


async def take_turn(job: Job) -> Ending:
    own_id = TurnOptions.of(job.run).investigation_id
    seen = await job.db.read(store.load, own_id)
    if seen.state not in THINKING:
        return _superseded()
    async with _investigator(job) as (agent, commit):
        documents = await _ask(job, agent, seen)
    if (case := await job.transact(partial(_record, job.runtime, seen, documents, commit))) is None:
        return _superseded()
    if case.state == "resolved":
        deliver = partial(turn_runs.deliver_report, job.runtime, own_id, case)
        job.update_report(artifacts=await asyncio.to_thread(deliver, job.conversation))
    if isinstance(documents[0], Verdict):
        return Finish("succeeded", documents[0].summary)
    stated = (f"- {each.statement}" for each in documents if isinstance(each, Hypothesis))
    return Finish("succeeded", "\n".join(stated))


def _superseded() -> Finish:
    return Finish("superseded", say("investigation.ending.superseded"))


@asynccontextmanager
async def _investigator(job: Job) -> AsyncIterator[tuple[Agent, str | None]]:
    """The agent, and the commit that it can read. It gets no worker's hosts, services or mounts."""
    choice = job.conversation.choice.over(configured_agent(job.config, job.project, None))
    choice = choice.model_copy(update={"mcp": ()})
    if reads_source(job.config, job.run.project):
        async with run_checkout(job, scope_for(job.project, None), writable=False) as workdir:
            sight, text = Sight(workdir.key), prompts.instructions(job.project.branch)
            async with fresh_agent(job, workdir.lease, choice, sight, text) as agent:
                yield agent, workdir.files.base
    else:
        async with placing.on_own_machine(job) as lease:
            text = prompts.instructions(None)
            async with fresh_agent(job, lease, choice, Sight(), text, can_act=False) as agent:
                yield agent, None


async def _ask(job: Job, agent: Agent, case: Case) -> list[Document]:
    storage, secrets = job.runtime.storage, job.runtime.secrets
    text = await asyncio.to_thread(prompts.prompt, storage, secrets, case, job.project.workers)
    images = [item.sha256 for item in prompts.screenshots(case)]
    check = partial(_faults, job, case)
    answer: Hypotheses | Finding
    if case.state == "hypothesizing":
        answer = await agent.answer(text, Hypotheses, images, check)
    else:
        answer = await agent.answer(text, Finding, images, check)
    if job.has_acted:  # Unlike evidence, the source was not masked before the agent read it.
        await secrets.learn("\n".join(_texts(answer.model_dump())))
    return _documents(job, case, answer)


def _texts(data: object) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | tuple):
        for part in data.values() if isinstance(data, dict) else data:
            yield from _texts(part)


def _documents(job: Job, case: Case, answer: Hypotheses | Finding) -> list[Document]:
    shown = job.runtime.masked(
        (job.with_root_paths(answer) if job.has_acted else answer).model_dump()
    )
    return answer.model_validate(shown).documents(case)


def _faults(job: Job, case: Case, answer: Hypotheses | Finding) -> list[str]:
    try:
        documents = _documents(job, case, answer)
    except ValidationError as error:
        return [explain(error.errors())]
    faults = list(rules.faults(case, _action(case), documents))
    if isinstance(request := documents[-1], FollowUpRequest):
        faults += rules.unsafe_checks(request, job.project.gate)
    fix = documents[0].code_fix if isinstance(documents[0], Verdict) else None
    if fix and fix.worker not in job.project.workers:
        faults.append(say("investigation.rule.worker", worker=repr(fix.worker)))
    return list(map(str, faults))


def _action(case: Case) -> Action:
    return "hypothesized" if case.state == "hypothesizing" else "verified"


def _record(
    runtime: Runtime,
    seen: Case,
    documents: Sequence[Document],
    commit: str | None,
    conn: Connection,
    run: Run,
) -> Case | None:
    """Saves the answer. Returns None if people closed the case or added evidence meanwhile."""
    investigation = store.get(conn, conversation_id=run.conversation_id)
    case = store.load(conn, investigation.id)
    if investigation.run_id != run.id or case.state != seen.state:
        return None
    current = case.every(EvidenceBundle) == seen.every(EvidenceBundle)
    if current:
        case = case.then(
            _action(case), _AGENT, now(), documents, particulars=Particulars(commit=commit)
        )
        store.append(conn, investigation, case)
    if case.state in THINKING:
        turn_runs.start_turn(conn, runtime, run.actor, investigation, by_runtime=True)
    return case if current else None


def record_failed_turn(conn: Connection, runtime: Runtime, event: RunFinished) -> None:
    """Records a turn that ended without a usable answer, so that people can retry it."""
    run = event.run
    if run.kind != "investigate":
        return
    investigation = store.get(conn, conversation_id=run.conversation_id)
    if investigation.run_id == run.id and investigation.state in THINKING:
        cause = event.result.summary[:MAX_NOTE] or event.result.outcome
        said = event.result.sentence
        both = said and Translation(code=said.code, en=cause, ko=said.ko[:MAX_NOTE])
        case = store.load(conn, investigation.id).then(
            "turn_failed", _RUNTIME, now(), note=cause, particulars=Particulars(sentence=both)
        )
        store.append(conn, investigation, case)

"""A write run: the agent fills an empty folder, and only what the request declared is delivered."""

import asyncio
import unicodedata
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

import write_agents
from agent_runtime.artifacts import published, reasons, staging
from agent_runtime.conversations import notes
from agent_runtime.conversations.store import Choice, Conversation
from agent_runtime.core.config import AgentChoice, Config
from agent_runtime.core.config.writers import Writer
from agent_runtime.core.errors import Invalid
from agent_runtime.core.sentences import say
from agent_runtime.execution.endings import Ending, Finish
from agent_runtime.execution.feature import Feature, Step
from agent_runtime.execution.job import Job
from agent_runtime.execution.requests import Plan, RunKind, RunRequest
from agent_runtime.execution.run_checkout import run_checkout
from agent_runtime.execution.session_agent import session_agent
from agent_runtime.policy.scopes import scope_for
from agent_runtime.runs import store as runs
from agent_runtime.runs.run import Memo, Options
from agent_runtime.workflows.chat import configured_agent
from agent_runtime.workflows.resuming import ask_again
from write_agents import Collection, Declaration, DeclarationError

_RUNS_RECALLED = 100


class WriteOptions(Options):
    """The `options` of a `write` run."""

    topic: str
    paths: tuple[str, ...]
    preset: str | None


async def write(job: Job) -> Ending:
    options = WriteOptions.of(job.run)
    declared = Declaration(options.topic, options.paths)
    preset = _preset(job.config, options.preset)
    max_bytes = job.config.artifacts.max_bytes
    job.runtime.secrets.warm()
    folder = job.runtime.storage.folder(job.conversation.id, "staging")
    revising = await _stage_files(job, declared, folder)

    async with run_checkout(job, scope_for(job.project, None), writable=False) as workdir:
        text = write_agents.instructions(
            declared,
            max_bytes=max_bytes,
            project=workdir.opened.root,
            preset=preset.instructions,
            revising=revising,
        )
        choice = _agent_for(job, preset)
        async with session_agent(job, workdir, choice, text, staging=True) as agent:
            reply = await agent.take_request()
            made = await asyncio.to_thread(write_agents.collect, declared, folder, max_bytes)
            if made.problems:
                reply += "\n\n" + await agent.turn(write_agents.repair_prompt(made.problems))
                made = await asyncio.to_thread(write_agents.collect, declared, folder, max_bytes)

    ending = await _deliver(job, declared, made, reply.strip())
    if ending.outcome != "failed":  # A failed run can be resumed from its drafts.
        await asyncio.to_thread(staging.reset, folder)
    return ending


def plan(conn: Connection, config: Config, conversation: Conversation, request: RunRequest) -> Plan:
    """Topic and paths each come from the request, else its preset, else the previous write run."""
    earlier = runs.latest(conn, [conversation.id], 1, kind="write")
    last = WriteOptions.of(earlier[0]) if earlier else None
    # Naming the same preset again must not undo what was declared since.
    preset = _preset(config, request.preset)
    fresh = Writer() if last and request.preset == last.preset else preset
    topic = _first(request.topic, fresh.topic, last and last.topic)
    if topic is None:
        raise Invalid(say("artifact.topic_required"), code="topic_required")
    if last and unicodedata.normalize("NFC", topic) != last.topic:
        last = None
    paths = _first(request.paths, fresh.paths, last and last.paths, preset.paths)
    try:
        declared = write_agents.declare(topic, paths, config.artifacts.extensions)
    except DeclarationError as error:
        raise reasons.invalid(error) from None
    name = request.preset or (last.preset if last else None)
    options = WriteOptions(topic=declared.topic, paths=declared.paths, preset=name)
    return Plan("write", "write", None, options, Memo(new_request=True))


async def _stage_files(job: Job, declared: Declaration, folder: Path) -> bool:
    """Puts the last delivered version of each declared file in the folder. True if there is one.

    A resumed run also keeps the usable drafts of the try before it. A paused one keeps all.
    """
    here = [job.conversation.id]
    earlier = await job.db.read(
        lambda conn: runs.latest(conn, here, _RUNS_RECALLED, kind="write", state="finished")
    )
    newest = {
        file.path: file
        for run in reversed(earlier)
        if WriteOptions.of(run).topic == declared.topic
        for file in run.report.artifacts
        if file.path in declared.paths
    }
    files = await asyncio.to_thread(published.fetch, job.runtime.storage, newest.values())
    if job.memo.staged:
        return bool(files)
    if not job.memo.new_request and earlier and earlier[0].options == job.run.options:
        max_bytes = job.config.artifacts.max_bytes
        drafts = await asyncio.to_thread(write_agents.collect, declared, folder, max_bytes)
        files = list({file.path: file for file in (*files, *drafts.files)}.values())
    await asyncio.to_thread(staging.reset, folder, files)
    job.memo.staged = True
    return bool(files)


async def _deliver(job: Job, declared: Declaration, made: Collection, reply: str) -> Finish:
    leaks = await asyncio.to_thread(published.leaks, job.runtime.secrets, made.files)
    dropped = [reasons.violation(found) for found in (*made.problems, *made.violations)]
    # Only after the scan can a secret that the agent repeats in its answer be masked.
    job.update_report(summary=reply, violations=(*leaks, *dropped))
    if leaks:
        why = say("artifact.blocked", names=[leak.path for leak in leaks])
        note = job.runtime.masked(f"{why} Your edits of that turn are gone from the folder.")
        await job.db.transact(notes.leave, job.conversation.id, note)
        return Finish("blocked", why, "secret")
    if made.problems:
        why = say("artifact.unusable", faults=reasons.of_findings(made.problems))
        return Finish("failed", why, "unusable_artifact")
    storage = job.runtime.storage
    job.update_report(
        artifacts=await asyncio.to_thread(published.deliver, storage, declared.topic, made.files)
    )
    return Finish("succeeded")


def _preset(config: Config, name: str | None) -> Writer:
    if name is None:
        return Writer()
    if name not in config.writers:
        names = list(config.writers)
        why = say(
            "artifact.unknown_preset" if names else "artifact.no_presets",
            name=repr(name),
            names=names,
        )
        raise Invalid(why, code="unknown_preset")
    return config.writers[name]


def _agent_for(job: Job, preset: Writer) -> AgentChoice:
    chosen = Choice.model_construct(engine=preset.engine, model=preset.model, effort=preset.effort)
    return chosen.over(configured_agent(job.config, job.project, None))


def _first(*values: Any) -> Any:
    """The first value that is not None. An empty one is returned, so that it can be refused."""
    return next((value for value in values if value is not None), None)


FEATURE = Feature(
    kinds=[RunKind("write", plan, own_fields=["topic", "paths", "preset"])],
    steps=[Step("write", write, resume=ask_again)],
)

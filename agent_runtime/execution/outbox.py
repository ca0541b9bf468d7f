"""The outbox: the one folder from which an agent's files are attached to its answer.

It is emptied whenever a step is over, however that ended, so no run finds another's files there.
"""

import asyncio
from pathlib import Path

import structlog

from agent_runtime.artifacts import shown, staging
from agent_runtime.conversations import notes
from agent_runtime.conversations import store as conversations
from agent_runtime.execution.job import Job
from agent_runtime.execution.runtime import Runtime
from agent_runtime.runs import store as runs
from agent_runtime.runs.run import Run

log = structlog.get_logger()

_INSTRUCTIONS = """\
To show people a chart, a screenshot or a log, save it in {folder}, which you can always write. \
What is there when you are done is attached to your answer, and the folder is emptied. Nothing \
else is attached, whatever path you mention. It takes up to {count} regular files of {size:,} \
bytes each, with these extensions: {extensions}. People see PNG, JPEG, GIF and WebP inline, and \
must download the rest. Text is UTF-8. A file with a secret is refused. Keep secrets out of images \
too. Attach only what helps, and still answer in words."""
_REFUSED = "People did not get these files from your outbox:\n{listed}"
_REFUSALS_TOLD = 10


def instructions(runtime: Runtime, folder: str) -> str:
    rules = runtime.config.artifacts
    return _INSTRUCTIONS.format(
        folder=folder,
        count=rules.shown_files,
        size=rules.max_bytes,
        extensions=", ".join(rules.shown_extensions),
    )


async def collect(job: Job) -> None:
    """Moves the outbox's files into the job's report. No fault here may cost a run its result."""
    try:
        for own in [each.conversation_id for each in job.memo.parts] or [job.conversation.id]:
            if job.has_acted and not _is_empty(folder := _folder(job.runtime, own)):
                try:
                    await _take(job, own, folder)
                finally:
                    await asyncio.to_thread(staging.reset, folder)
    except Exception:
        log.exception("outbox not collected")
        job.update_report(refused_files=(*job.report.refused_files, shown.lost()))


async def collect_after_crash(runtime: Runtime, run: Run) -> None:
    """Collects for a run whose step was interrupted by a crash of the runtime."""
    conversation = await runtime.db.read(conversations.get, run.conversation_id)
    job = Job(runtime, await runtime.db.read(runs.get, run.id), conversation)
    before, job.has_acted = job.report, True
    await collect(job)
    if job.report != before:
        await job.save()


async def _take(job: Job, conversation_id: str, folder: Path) -> None:
    runtime, rules = job.runtime, job.config.artifacts
    batch = await asyncio.to_thread(shown.take, runtime.storage, runtime.secrets, rules, folder)
    whole = shown.added(job.report, batch, rules.shown_files)
    news = [each for each in whole.refused if each not in job.report.refused_files]
    job.update_report(shown_files=whole.files, refused_files=whole.refused)
    if listed := "\n".join(f"- {each.name}: {each.reason}" for each in news[:_REFUSALS_TOLD]):
        note = runtime.masked(_REFUSED.format(listed=listed))
        job.defer(lambda conn: notes.leave(conn, conversation_id, note))


def _folder(runtime: Runtime, conversation_id: str) -> Path:
    return runtime.storage.folder(conversation_id, "outbox")


def _is_empty(folder: Path) -> bool:
    try:
        return not any(folder.iterdir())
    except PermissionError:  # The agent took the folder's permissions away.
        return False

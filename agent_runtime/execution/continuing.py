"""Tells the agent of a run that takes up earlier work what has happened, as its step starts."""

from agent_runtime.conversations import notes
from agent_runtime.core.sentences import say
from agent_runtime.execution.briefing import said_by_people
from agent_runtime.execution.job import Job
from agent_runtime.execution.placing import EDITS_LOST
from agent_runtime.runs import questions

_CUT_SHORT = (
    "Simdeong paused your last turn before it was over. This is the same task, not a new one. "
    "Files are as you left them, so some may be half written. Commands that were running were "
    "stopped, and one that waited for approval was not run. Look at what is done, and go on from "
    "there."
)
_SENT_AGAIN = (
    "The next request is not new. An earlier try at it ended early: {cause}\n"
    "Go on from the files as they are. Anything that people have said since then still holds."
)


async def take_up(job: Job) -> None:
    """A paused step starts from its top. Its memo says what is done, and a cut turn is resent."""
    memo, told = job.memo, []
    if memo.earlier_try:
        told.append(_SENT_AGAIN.format(cause=memo.earlier_try))
    if memo.paused:
        job.log("notice", text=say("transcript.goes_on"))
        asked = await job.db.read(questions.of_run, job.run.id)
        answered_by = (q.answered_by for q in asked if q.answered_by and q.kind == "agent")
        memo.steered_by = tuple(dict.fromkeys((*memo.steered_by, *answered_by)))
    if memo.paused == "in_turn":
        # All of it, since an engine that is stopped may not have saved what it was given last.
        told += _CUT_SHORT, await said_by_people(job)
    if memo.unsent_edits:
        told.append(EDITS_LOST)
    memo.paused, memo.earlier_try, memo.unsent_edits = None, None, False
    if note := "\n\n".join(told).strip():
        await job.transact(lambda conn, run: notes.leave(conn, run.agent_conversation_id, note))

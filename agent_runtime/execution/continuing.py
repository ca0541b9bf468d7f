"""Takes up a run that was paused in the middle of a step, and tells its agent what happened."""

from collections.abc import Iterator, Sequence

from agent_runtime.conversations import notes
from agent_runtime.execution.job import Job
from agent_runtime.runs import questions
from agent_runtime.runs.questions import Question

NO_ANSWER = "Nobody answered. Go on with your best judgement, and say what you assumed."
_CUT_SHORT = (
    "Simdeong paused your last turn before it was over. This is the same task, not a new one. "
    "Files are as you left them, so some may be half written. Commands that were running were "
    "stopped, and one that waited for approval was not run. Look at what is done, and go on from "
    "there."
)


async def take_up(job: Job) -> None:
    """The step starts from its top. What it has done is in the memo, and a cut turn is resent."""
    job.log("notice", text="The run was paused, and goes on.")
    # Every answer, since an engine that is stopped may not have saved the last that it was given.
    asked = [q for q in await job.db.read(questions.of_run, job.run.id) if q.kind == "agent"]
    answered_by = (question.answered_by for question in asked if question.answered_by)
    job.memo.steered_by = tuple(dict.fromkeys((*job.memo.steered_by, *answered_by)))
    paused, job.memo.paused = job.memo.paused, None
    if paused == "in_turn":
        note = "\n\n".join((_CUT_SHORT, *_exchanges(asked)))
        await job.transact(lambda conn, run: notes.leave(conn, run.conversation_id, note))


def _exchanges(asked: Sequence[Question]) -> Iterator[str]:
    for question in asked:
        for at, item in enumerate(question.items):
            by, answers = question.answered_by, question.answers
            answer = f"{by.name} answered: {answers[at]}" if by and answers else NO_ANSWER
            yield f"You asked: {item.text}\n{answer}"

from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from agent_runtime.core.pages import Page, each, page
from agent_runtime.execution.requests import Input
from agent_runtime.http.access import Caller, Paging, Projects, TheRuntime
from agent_runtime.policy import roles
from agent_runtime.runs import questions as store
from agent_runtime.runs.questions import Question, State, questions
from agent_runtime.workflows import actions

router = APIRouter(tags=["questions"])


class Answers(Input):
    answers: list[Annotated[str, Field(max_length=4000)]] = Field(min_length=1, max_length=25)


@router.get("/questions")
async def list_questions(
    runtime: TheRuntime,
    projects: Projects,
    window: Paging,
    run_id: str | None = None,
    state: State | None = None,
) -> Page[Question]:
    equal = {"run_id": run_id, "state": state, "project": projects}
    return await runtime.db.read(page, questions, window, each(Question), **equal)


@router.get("/questions/{question_id}")
async def get_question(runtime: TheRuntime, caller: Caller, question_id: str) -> Question:
    question = await runtime.db.read(store.get, question_id)
    roles.require_visible(runtime.config, caller, question.project, "question")
    return question


@router.post("/questions/{question_id}/answer")
async def answer_question(
    runtime: TheRuntime, caller: Caller, question_id: str, given: Answers
) -> Question:
    """One answer for each of the question's items."""
    return await runtime.db.transact(actions.answer, runtime, caller, question_id, given.answers)

"""What an agent, or the runtime, asks the people in a conversation."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import Column, Connection, Index, select

from agent_runtime.core import events
from agent_runtime.core.errors import Conflict, Invalid, NotFound
from agent_runtime.core.events import DomainEvent, LogEntry
from agent_runtime.core.schema import Id, Instant, Json, Record, Serial, Word, new_id, now, table
from agent_runtime.core.sentences import say
from agent_runtime.core.signals import notify
from agent_runtime.runs.run import DEADLINES, Run
from approval_store import Person

Kind = Literal["worker", "agent"]
State = Literal["pending", "answered", "closed"]

NO_ANSWER = "Nobody answered. Go on with your best judgement, and say what you assumed."

questions = table(
    "questions",
    Column("seq", Serial, primary_key=True),
    Column("id", Id, nullable=False, unique=True),
    Column("run_id", Id, nullable=False),
    Column("project", Word, nullable=False),
    Column("kind", Word, nullable=False),
    Column("state", Word, nullable=False),
    Column("items", Json, nullable=False),
    Column("answers", Json),
    Column("answered_by", Json),
    Column("created_at", Instant, nullable=False),
    Index("questions_by_run", "run_id", "project"),
    Index("questions_by_state", "state", "project"),
    Index("questions_by_project", "project"),
)


class Item(Record):
    text: str
    options: tuple[str, ...] = ()


class Question(Record):
    id: str
    run_id: str
    project: str
    kind: Kind
    state: State = "pending"
    items: tuple[Item, ...]
    answers: tuple[str, ...] | None = None
    answered_by: Person | None = None
    created_at: datetime

    def for_agent(self) -> list[str]:
        """What the agent is told about each item."""
        if not (self.answered_by and self.answers):
            return [NO_ANSWER] * len(self.items)
        return [f"{self.answered_by.name} answered: {each}" for each in self.answers]


@dataclass
class QuestionEvent(DomainEvent):
    question: Question
    run: Run

    def entry(self) -> LogEntry:
        data = {"question_id": self.question.id, "state": self.question.state}
        return LogEntry(self.run.project, self.run.conversation_id, self.run.id, data)


class QuestionAsked(QuestionEvent):
    type = "question.asked"


class QuestionAnswered(QuestionEvent):
    type = "question.answered"


class QuestionClosed(QuestionEvent):
    type = "question.closed"


def topic(question_id: str) -> str:
    return f"question:{question_id}"


def ask(conn: Connection, run: Run, kind: Kind, items: Sequence[Item]) -> Question:
    question = Question(
        id=new_id("qst"),
        run_id=run.id,
        project=run.project,
        kind=kind,
        items=tuple(items),
        created_at=now(),
    )
    conn.execute(questions.insert(), dict(question))
    notify(conn, DEADLINES)
    _announce(conn, QuestionAsked(question, run))
    return question


def get(conn: Connection, question_id: str) -> Question:
    if (row := conn.execute(select(questions).filter_by(id=question_id)).first()) is None:
        raise NotFound(say("refusal.no_such.question"))
    return Question.model_validate(row)


def of_run(conn: Connection, run_id: str) -> list[Question]:
    return _find(conn, run_id=run_id)


def pending(conn: Connection, run_id: str) -> list[Question]:
    return [question for question in of_run(conn, run_id) if question.state == "pending"]


def pending_in(conn: Connection, project: str) -> list[Question]:
    return _find(conn, state="pending", project=project)


def of_agents(conn: Connection) -> list[Question]:
    """The questions whose answers agents are waiting for."""
    return _find(conn, state="pending", kind="agent")


def _find(conn: Connection, **equal: str) -> list[Question]:
    rows = conn.execute(select(questions).filter_by(**equal).order_by(questions.c.seq))
    return [Question.model_validate(row) for row in rows]


def answer(
    conn: Connection, question: Question, run: Run, answers: Sequence[str], by: Person
) -> Question:
    if question.state != "pending":
        raise Conflict(say(f"refusal.question_settled.{question.state}"), code="settled")
    if len(answers) != len(question.items):
        raise Invalid(say("refusal.answers_missing", count=len(question.items)))
    return _settle(conn, question, run, state="answered", answers=tuple(answers), answered_by=by)


def close(conn: Connection, question: Question, run: Run) -> Question:
    return _settle(conn, question, run, state="closed")


def _settle(conn: Connection, question: Question, run: Run, **changes: object) -> Question:
    conn.execute(questions.update().filter_by(id=question.id, state="pending"), changes)
    question = question.model_copy(update=changes)
    event = QuestionAnswered if question.state == "answered" else QuestionClosed
    _announce(conn, event(question, run))
    return question


def _announce(conn: Connection, event: QuestionEvent) -> None:
    notify(conn, topic(event.question.id))
    events.append(conn, event)

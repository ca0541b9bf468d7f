"""What a waiting run asks of people, who may answer, and until when."""

from datetime import datetime, timedelta

from sqlalchemy import Connection

from agent_runtime.core.config import Config
from agent_runtime.core.schema import Record
from agent_runtime.policy import roles
from agent_runtime.runs import approvals, questions, requirements, votes
from agent_runtime.runs.approval_details import Details, details_of
from agent_runtime.runs.questions import Question
from agent_runtime.runs.run import Run
from agent_runtime.web import cards
from approval_store import Approval, Missing, Person, Vote


class Deciders(Record):
    roles: tuple[str, ...]
    count: int = 1
    worker: str | None = None
    """Set if they decide for this worker's paths."""


class Asked(Record):
    id: str
    kind: str
    """That of the approval, or of the question."""
    details: Details | Question
    deciders: tuple[Deciders, ...]
    barred: tuple[Person, ...] = ()
    """They asked for it, and the project allows no self-approval."""
    votes: tuple[Vote, ...] = ()
    void_votes: tuple[Vote, ...] = ()
    """Those of people who have lost the right since."""
    missing: tuple[Missing, ...] = ()
    deadline: datetime | None
    card_url: str | None
    posted: bool


def of_run(conn: Connection, config: Config, run: Run) -> list[Asked]:
    """An agent can ask several things at once."""
    if run.state == "finished":
        return []
    return [
        *(of_approval(conn, config, each) for each in approvals.pending(conn, run.id)),
        *(of_question(conn, config, each) for each in questions.pending(conn, run.id)),
    ]


def of_approval(conn: Connection, config: Config, approval: Approval) -> Asked:
    by_vote = approval.kind != "plan"
    deciders = tuple(
        Deciders(roles=need.sufficient_roles or need.roles, count=need.count, worker=need.worker)
        for need in requirements.of(config, approval)
    )
    counted = votes.counted(conn, config, approval)
    return Asked(
        id=approval.id,
        kind=approval.kind,
        details=details_of(approval),
        deciders=deciders if by_vote else _any_member(config, approval.project),
        barred=votes.barred(config, approval) if by_vote else (),
        votes=counted,
        void_votes=tuple(vote for vote in approval.votes if vote not in counted),
        missing=votes.with_missing(conn, config, approval).missing,
        deadline=approval.expires_at,
        card_url=cards.card_url(conn, approval),
        posted=cards.is_posted(conn, approval),
    )


def of_question(conn: Connection, config: Config, question: Question) -> Asked:
    patience = timedelta(seconds=config.limits.question_seconds)
    return Asked(
        id=question.id,
        kind=question.kind,
        details=question,
        deciders=_any_member(config, question.project),
        deadline=question.created_at + patience if question.kind == "agent" else None,
        card_url=cards.card_url(conn, question),
        posted=cards.is_posted(conn, question),
    )


def _any_member(config: Config, project: str) -> tuple[Deciders]:
    able = roles.roles_that_can(config, "run", config.projects[project].members)
    return (Deciders(roles=tuple(able)),)

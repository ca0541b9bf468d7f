"""Whose votes count: those of people who could approve when it was asked, and still can."""

from collections.abc import Collection

from sqlalchemy import Column, Connection, select

import approval_store
from agent_runtime.core.config import Config
from agent_runtime.core.errors import Conflict, Forbidden
from agent_runtime.core.schema import Id, Json, Key, now, table
from agent_runtime.core.sentences import say
from agent_runtime.policy import roles
from agent_runtime.policy.roles import Actor
from agent_runtime.runs import approvals
from agent_runtime.runs.approval_details import LandDetails, Rules, details_of
from agent_runtime.tokens import store as tokens
from approval_store import Approval, Person, Vote

# The runtime cannot ask Discord, so a voter's roles there count as they were at the click.
voter_roles = table(
    "voter_roles",
    Column("approval_id", Id, primary_key=True),
    Column("voter_id", Key, primary_key=True),
    Column("discord_roles", Json, nullable=False),
)


def admit(conn: Connection, config: Config, actor: Actor, approval: Approval) -> Approval:
    """Raises unless the actor may say yes. Returns the approval, recounted under today's rules."""
    _require_eligible(conn, config, actor, approval)
    standing = counted(conn, config, approval)
    dropped = [vote for vote in approval.votes if vote not in standing]
    approval = approval_store.tighten(conn, approval, quorum(config, approval), dropped, now())
    if _is_among(conn, actor, approval.approvers):
        raise Conflict(say("refusal.already_voted"), code="already_voted")
    if actor.id.startswith("discord:"):
        key = {"approval_id": approval.id, "voter_id": actor.id}
        conn.execute(voter_roles.delete().filter_by(**key))
        conn.execute(voter_roles.insert(), {**key, "discord_roles": actor.discord_roles})
    return approval


def quorum(config: Config, approval: Approval) -> int:
    return max(approval.quorum, config.projects[approval.project].quorum)


def counted(conn: Connection, config: Config, approval: Approval) -> list[Vote]:
    """The votes that still stand, one for each person."""
    standing: list[Vote] = []
    for vote in approval.votes:
        try:
            _require_eligible(conn, config, _as_of_now(conn, config, approval, vote), approval)
        except Forbidden:
            continue
        if not _is_among(conn, vote.voter, [each.voter for each in standing]):
            standing.append(vote)
    return standing


def require_second_person(conn: Connection, actor: Actor, authors: Collection[Person]) -> None:
    if _is_among(conn, actor, authors):
        raise Forbidden(say("refusal.self_approval"), code="self_approval")


def rules_now(config: Config, project: str) -> Rules:
    found = config.projects[project]
    approvers = tuple(roles.approver_roles(config, found))
    return Rules(approver_roles=approvers, self_approval=found.self_approval)


def _require_eligible(conn: Connection, config: Config, actor: Actor, approval: Approval) -> None:
    roles.require_approver(config, actor, approval.project)
    details = details_of(approval)
    then = details.rules if isinstance(details, LandDetails) else None
    if then and set(actor.roles).isdisjoint(then.approver_roles):
        raise Forbidden(say("refusal.not_an_approver_then"), code="not_an_approver")
    if not config.projects[approval.project].self_approval or (then and not then.self_approval):
        require_second_person(conn, actor, approvals.authors(approval))


def _as_of_now(conn: Connection, config: Config, approval: Approval, vote: Vote) -> Actor:
    voter = vote.voter
    if voter.id.startswith("token:"):
        return tokens.holder(conn, voter) or Actor(**dict(voter))
    key = {"approval_id": approval.id, "voter_id": voter.id}
    held = conn.scalar(select(voter_roles.c.discord_roles).filter_by(**key))
    if held is None:  # It was cast before voters' roles were stored, by an approver of that time.
        return Actor(**dict(voter), roles=tuple(config.roles))
    return roles.discord_actor(config, voter.id.removeprefix("discord:"), voter.name, held)


def _is_among(conn: Connection, person: Person, people: Collection[Person]) -> bool:
    others = {tokens.person_behind(conn, each.id) for each in people}
    return bool(others) and tokens.person_behind(conn, person.id) in others

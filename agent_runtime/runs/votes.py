"""Whose votes count: those of people who could approve when it was asked, and still can."""

from collections.abc import Collection, Sequence

from sqlalchemy import Column, Connection, select

import approval_store
from agent_runtime.core.config import Config
from agent_runtime.core.errors import Conflict, Forbidden
from agent_runtime.core.schema import Id, Json, Key, now, table
from agent_runtime.core.sentences import say
from agent_runtime.policy import roles
from agent_runtime.policy.roles import Actor
from agent_runtime.runs import approvals, requirements
from agent_runtime.runs.requirements import Requirement
from agent_runtime.tokens import store as tokens
from approval_store import Approval, Missing, Person, Vote

# The runtime cannot ask Discord, so a voter's roles there count as they were at the click.
voter_roles = table(
    "voter_roles",
    Column("approval_id", Id, primary_key=True),
    Column("voter_id", Key, primary_key=True),
    Column("discord_roles", Json, nullable=False),
)


def admit(conn: Connection, config: Config, actor: Actor, approval: Approval) -> Approval:
    """Raises unless the actor may say yes.

    Returns the approval, recounted under today's rules, with what is `missing` after that yes.
    """
    needs = requirements.of(config, approval)
    others = require_useful(conn, config, actor, approval)
    kept = {voter.id for voter in others}
    dropped = [vote for vote in approval.votes if vote.voter.id not in kept]
    quorum = requirements.quorum(config, approval)
    approval = approval_store.tighten(conn, approval, quorum, dropped, now())
    if actor.id.startswith("discord:"):
        key = {"approval_id": approval.id, "voter_id": actor.id}
        conn.execute(voter_roles.delete().filter_by(**key))
        conn.execute(voter_roles.insert(), {**key, "discord_roles": actor.discord_roles})
    left = _missing(conn, config, approval, needs, [*others, actor])
    return approval.model_copy(update={"missing": left})


def require_useful(
    conn: Connection, config: Config, actor: Actor, approval: Approval
) -> list[Actor]:
    """Raises unless the actor's yes would be taken. Returns the others whose votes stand."""
    needs = requirements.of(config, approval)
    _require_eligible(conn, config, actor, approval, needs)
    standing = _standing(conn, config, approval, needs)
    others = [voter for voter in standing if not _is_among(conn, voter, [actor])]
    before, after = _shortfall(needs, standing), _shortfall(needs, [*others, actor])
    # A second yes takes the place of the first if it counts for more, as with a new role.
    helps = after != before and all(new <= old for new, old in zip(after, before, strict=True))
    if len(others) < len(standing) and any(after) and not helps:
        raise Conflict(say("refusal.already_voted"), code="already_voted")
    return others


def missing(conn: Connection, config: Config, approval: Approval) -> tuple[Missing, ...]:
    """What the votes that still stand leave open. The project's quorum comes first."""
    needs = requirements.of(config, approval)
    return _missing(conn, config, approval, needs, _standing(conn, config, approval, needs))


def counted(conn: Connection, config: Config, approval: Approval) -> tuple[Vote, ...]:
    """The votes that still stand."""
    standing = {
        each.id for each in _standing(conn, config, approval, requirements.of(config, approval))
    }
    return tuple(vote for vote in approval.votes if vote.voter.id in standing)


def with_missing(conn: Connection, config: Config, approval: Approval) -> Approval:
    """The approval as people are shown it. Any member starts a plan, so that misses nobody."""
    if approval.state != "pending" or approval.kind == "plan":
        return approval
    return approval.model_copy(update={"missing": missing(conn, config, approval)})


def waits_for(conn: Connection, config: Config, actor: Actor, approval: Approval) -> bool:
    """Whether the actor's yes would bring the approval nearer."""
    if approval.state != "pending" or approval.project not in config.projects:
        return False
    if approval.kind == "plan":
        return _is_among(conn, actor, [approval.requester])
    if _is_among(conn, actor, excused(config, approval)):
        return False
    needs = requirements.of(config, approval)
    short = _shortfall(needs, _standing(conn, config, approval, needs))
    return any(need.counts(actor) for need, count in zip(needs, short, strict=True) if count)


def excused(config: Config, approval: Approval) -> list[Person]:
    """The people who are not waited for: those who have approved, or may not."""
    return [*approval.approvers, *barred(config, approval)]


def require_second_person(conn: Connection, actor: Actor, authors: Collection[Person]) -> None:
    if _is_among(conn, actor, authors):
        raise Forbidden(say("refusal.self_approval"), code="self_approval")


def _require_eligible(
    conn: Connection, config: Config, actor: Actor, approval: Approval, needs: Sequence[Requirement]
) -> None:
    if not any(need.counts(actor) for need in needs):
        requirements.require_decider(config, actor, approval)
        raise Forbidden(say("refusal.not_an_approver_then"), code="not_an_approver")
    require_second_person(conn, actor, barred(config, approval))


def barred(config: Config, approval: Approval) -> tuple[Person, ...]:
    allowed = requirements.allows_self_approval(config, approval)
    return () if allowed else approvals.authors(approval)


def _standing(
    conn: Connection, config: Config, approval: Approval, needs: Sequence[Requirement]
) -> list[Actor]:
    """Those whose votes still count, each person once."""
    standing: list[Actor] = []
    for vote in approval.votes if needs else ():
        voter = _as_of_now(conn, config, approval, vote)
        counts = any(need.counts(voter) for need in needs)
        if counts and not _is_among(conn, voter, [*standing, *barred(config, approval)]):
            standing.append(voter)
    return standing


def _shortfall(needs: Sequence[Requirement], voters: Sequence[Actor]) -> list[int]:
    return [max(need.count - sum(map(need.counts, voters)), 0) for need in needs]


def _missing(
    conn: Connection,
    config: Config,
    approval: Approval,
    needs: Sequence[Requirement],
    voters: Sequence[Actor],
) -> tuple[Missing, ...]:
    return tuple(
        Missing(
            worker=need.worker,
            roles=need.sufficient_roles or need.roles,
            count=count,
            possible=_has_enough_people(conn, config, need, barred(config, approval)),
        )
        for need, count in zip(needs, _shortfall(needs, voters), strict=True)
        if count
    )


def _has_enough_people(
    conn: Connection, config: Config, need: Requirement, authors: Collection[Person]
) -> bool:
    """The runtime does not know a Discord role's members, and supposes that there are enough."""
    if any(config.roles[name].discord_roles for name in need.sufficient_roles):
        return True
    users = {user for name in need.roles for user in config.roles[name].discord_users}
    known = [*tokens.holders(conn), *(roles.discord_actor(config, u, u, ()) for u in users)]
    able = {tokens.person_behind(conn, each.id) for each in known if need.counts(each)}
    return len(able - {tokens.person_behind(conn, each.id) for each in authors}) >= need.count


def _as_of_now(conn: Connection, config: Config, approval: Approval, vote: Vote) -> Actor:
    voter = vote.voter
    if voter.id.startswith("token:"):
        return tokens.holder(conn, voter) or Actor(**dict(voter))
    key = {"approval_id": approval.id, "voter_id": voter.id}
    held = conn.scalar(select(voter_roles.c.discord_roles).filter_by(**key))
    if held is None:
        # It was cast before voters' roles were stored, for the project and not for a worker.
        workers = config.projects[approval.project].workers.values()
        theirs = {role for worker in workers for role in worker.approvers}
        return Actor(**dict(voter), roles=tuple(config.roles.keys() - theirs))
    return roles.discord_actor(config, voter.id.removeprefix("discord:"), voter.name, held)


def _is_among(conn: Connection, person: Person, people: Collection[Person]) -> bool:
    others = {tokens.person_behind(conn, each.id) for each in people}
    return bool(others) and tokens.person_behind(conn, person.id) in others

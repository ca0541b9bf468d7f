"""What a person may do with a card. It asks the same rules as the actions themselves."""

from typing import Literal, get_args

from sqlalchemy import Connection

from agent_runtime.core.config import Config
from agent_runtime.core.errors import SimdeongError
from agent_runtime.core.sentences import Sentence
from agent_runtime.policy.roles import Actor
from agent_runtime.runs import lifecycle, requirements, votes
from agent_runtime.workflows.landing import decisions
from agent_runtime.workflows.planning import starting
from approval_store import Approval

CardAction = Literal["approve", "deny", "request-changes"]


def require(
    conn: Connection, config: Config, actor: Actor, approval: Approval, action: CardAction
) -> None:
    if approval.kind == "plan":
        starting.require_open_to(config, actor, approval, discarding=action == "deny")
    elif action == "request-changes":
        decisions.card_to_send_back(conn, config, actor, approval.id)
    else:
        requirements.require_decider(config, actor, approval)
        if approval.state != "pending":
            raise lifecycle.settled(approval, approval.state)
        if action == "approve":
            votes.require_useful(conn, config, actor, approval)


def refusals(
    conn: Connection, config: Config, actor: Actor, approval: Approval
) -> dict[CardAction, Sentence | str | None]:
    """For each action on a card that waits: why the actor may not take it, or None if they may."""
    found: dict[CardAction, Sentence | str | None] = {}
    for action in get_args(CardAction) if approval.state == "pending" else ():
        try:
            require(conn, config, actor, approval, action)
            found[action] = None
        except SimdeongError as error:
            found[action] = error.message
    return found

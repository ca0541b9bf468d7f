"""What a person may do with a card. It asks the same rules as the actions themselves."""

from contextlib import suppress
from typing import Literal, get_args

from sqlalchemy import Connection

from agent_runtime.core.config import Config
from agent_runtime.core.errors import SimdeongError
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


def open_to(conn: Connection, config: Config, actor: Actor, approval: Approval) -> list[CardAction]:
    actions = []
    for action in get_args(CardAction) if approval.state == "pending" else ():
        with suppress(SimdeongError):
            require(conn, config, actor, approval, action)
            actions.append(action)
    return actions

"""Shows an approval's reminder in Discord, to the people who could still decide it."""

from sqlalchemy import Connection

from agent_runtime.core.config import Config
from agent_runtime.deliveries import posted
from agent_runtime.deliveries.discord import project_channel, redraw, show
from agent_runtime.deliveries.payloads import ReminderPayload
from agent_runtime.execution.feature import Feature
from agent_runtime.execution.runtime import Runtime
from agent_runtime.policy.roles import approver_roles
from agent_runtime.runs import approvals
from agent_runtime.runs.approval_details import LandDetails, details_of
from agent_runtime.runs.events import (
    ApprovalDenied,
    ApprovalExpired,
    ApprovalExpiring,
    ApprovalGranted,
    ApprovalVoided,
)
from approval_store import Approval

Settled = ApprovalGranted | ApprovalDenied | ApprovalExpired | ApprovalVoided


def post_reminder(conn: Connection, runtime: Runtime, event: ApprovalExpiring) -> None:
    approval, run = event.approval, event.run
    card_id = posted.message_id(conn, "approval", approval.id)
    # A card that has not been posted yet will ping by itself.
    if card_id is None or approval.project not in runtime.config.projects:
        return
    roles, users = _deciders(runtime.config, approval)
    payload = ReminderPayload(
        approval_id=approval.id, run_id=approval.run_id, card_id=card_id, roles=roles, users=users
    )
    place = (run and run.place) or project_channel(runtime.config, approval.project)
    show(conn, place, approval.project, "reminder", approval.id, payload)


def close_reminder(conn: Connection, runtime: Runtime, event: Settled) -> None:
    redraw(conn, "reminder", event.approval.id)


def _deciders(config: Config, approval: Approval) -> tuple[list[str], list[str]]:
    """The Discord roles and users whose approval would count, and has not been given."""
    if approval.kind == "plan":  # Any member can start it, but it waits for whoever asked.
        source, _, user = approval.requester.id.partition(":")
        return [], [user] if source == "discord" else []
    project, details = config.projects[approval.project], details_of(approval)
    then = details.rules if isinstance(details, LandDetails) else None
    eligible = [
        config.roles[name]
        for name in approver_roles(config, project)
        if then is None or name in then.approver_roles
    ]
    excused = list(approval.approvers)
    if not project.self_approval or (then and not then.self_approval):
        excused += approvals.authors(approval)
    users = {user for role in eligible for user in role.discord_users}
    users = {user for user in users if all(each.id != f"discord:{user}" for each in excused)}
    return sorted({each for role in eligible for each in role.discord_roles}), sorted(users)


FEATURE = Feature(reactions=[post_reminder, close_reminder])

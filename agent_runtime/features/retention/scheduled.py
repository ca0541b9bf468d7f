"""What schedules that may still fire will need, however long they wait."""

from sqlalchemy import Connection

from agent_runtime.conversations import store as conversations
from agent_runtime.execution.requests import RunRequest
from agent_runtime.features.schedules import store as schedules


def attachment_ids(conn: Connection) -> set[str]:
    return {each for request in _requests(conn) for each in request.attachments}


def conversation_ids(conn: Connection) -> set[str]:
    """Those that they run in or report to, with the children in which workers do the work."""
    named = set()
    for request in _requests(conn):
        named.add(request.conversation_id)
        named.add(request.callback.conversation_id if request.callback else None)
    return {each for key in filter(None, named) for each in conversations.family(conn, key)}


def _requests(conn: Connection) -> list[RunRequest]:
    return [RunRequest.model_validate(request) for request in schedules.open_requests(conn)]

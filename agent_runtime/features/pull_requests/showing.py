"""What a pull request's threads are told."""

from sqlalchemy import Connection

from agent_runtime.conversations import notes
from agent_runtime.conversations import store as conversations
from agent_runtime.core import events
from agent_runtime.deliveries import discord
from agent_runtime.deliveries import store as deliveries
from agent_runtime.deliveries.payloads import PullOfferPayload, PullRequestPayload
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.pull_requests import threads
from agent_runtime.features.pull_requests.events import (
    FeedbackOffered,
    PullClosed,
    PullConflicting,
    PullEvent,
    PullMerged,
    PullReopened,
)
from agent_runtime.features.pull_requests.store import FollowedPull, PullOffer

StateChanged = PullMerged | PullClosed | PullReopened

_FAILED = "CI failed on pull request #{number}, at {commit}. pull_request_comments gives its logs."


def post_pull_request(conn: Connection, runtime: Runtime, event: PullEvent) -> None:
    pull = event.pull
    if event.offer:
        show_offer(conn, pull, event.offer)
        return
    payload = PullRequestPayload(
        event=event.type.partition(".")[2],
        pull_request=pull.model_dump(mode="json"),
        feedback=[each.model_dump(mode="json") for each in event.feedback],
        cause=event.cause,
    )
    told = {pull.conversation_id}
    if isinstance(event, StateChanged):
        told |= {each.conversation_id for each in threads.branches_of(conn, pull)}
    for thread in told:
        place, subject = conversations.get(conn, thread).place, f"{event.logged.id}:{thread}"
        discord.show(conn, place, pull.project, "pull_request", subject, payload)


def end_conflict(conn: Connection, pull: FollowedPull) -> None:
    """Draws the notice of its conflict again, without the button."""
    thread = conversations.get(conn, pull.conversation_id)
    for event in events.of_conversation(conn, thread.id, PullConflicting.type):
        subject = f"{event.id}:{thread.id}"
        shown = deliveries.payload_of(conn, discord.DISCORD, f"pull_request:{subject}")
        if shown and event.data["pull_request_id"] == pull.id:
            payload = shown | {"pull_request": pull.model_dump(mode="json")}
            discord.show(conn, thread.place, pull.project, "pull_request", subject, payload)


def show_offer(conn: Connection, pull: FollowedPull, offer: PullOffer) -> None:
    payload = PullOfferPayload(
        pull_request=pull.model_dump(mode="json"), offer=offer.model_dump(mode="json")
    )
    place = conversations.get(conn, pull.conversation_id).place
    discord.show(conn, place, pull.project, "pull_offer", offer.id, payload)


def tell_agents_of_failure(conn: Connection, runtime: Runtime, event: FeedbackOffered) -> None:
    """People may answer the offer with a hint, and that turn comes without the logs."""
    if event.offer and (failure := event.offer.failure):
        note = _FAILED.format(number=event.pull.number, commit=failure.commit[:8])
        for each in conversations.family(conn, event.pull.conversation_id):
            notes.leave(conn, each, note)


def tell_agents_of_pull_request(conn: Connection, runtime: Runtime, event: StateChanged) -> None:
    became = "open again" if isinstance(event, PullReopened) else event.pull.state
    for each in conversations.family(conn, event.pull.conversation_id):
        notes.leave(conn, each, f"Pull request #{event.pull.number} is {became}.")

"""Records what a poll saw. It commits with its events, so that each acts once."""

import asyncio
from collections.abc import Sequence
from typing import Any
from weakref import WeakValueDictionary

from sqlalchemy import Connection

from agent_runtime.changes import branches
from agent_runtime.core import events
from agent_runtime.core.config import Config
from agent_runtime.core.schema import new_id, now
from agent_runtime.core.sentences import say
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.pull_requests import offers, people, reading, showing, store, threads
from agent_runtime.features.pull_requests.events import (
    CiFailing,
    PullClosed,
    PullConflicting,
    PullMerged,
    PullReopened,
)
from agent_runtime.features.pull_requests.reading import Seen
from agent_runtime.features.pull_requests.store import (
    CiFailure,
    CiState,
    Feedback,
    FollowedPull,
)
from agent_runtime.forges.protocol import CiJob, PullRequest

_ON_BECOMING = {"merged": PullMerged, "closed": PullClosed, "open": PullReopened}
_LOCKS: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


async def refresh(runtime: Runtime, pull: FollowedPull) -> tuple[FollowedPull, Seen]:
    """One caller at a time, so that an older view is never recorded over a newer one."""
    async with _LOCKS.setdefault(pull.id, asyncio.Lock()):
        seen = await reading.look(runtime, pull)
        return await runtime.db.transact(_record, runtime.config, pull.id, seen), seen


def _record(conn: Connection, config: Config, pull_id: str, seen: Seen) -> FollowedPull:
    before = store.get(conn, pull_id)
    pull = _record_state(conn, before, seen.pull)
    if pull.state == "open":
        pull = _record_ci(conn, pull, seen.jobs)
        _record_comments(conn, config, pull, seen)
    else:
        offers.outdate(conn, pull, store.feedback_on(conn, pull, *store.NOT_STARTED))
    return (
        store.update(conn, pull, active_at=now()) if pull != before or seen.new_comments else pull
    )


def add_feedback(conn: Connection, pull: FollowedPull, key: str, **fields: Any) -> None:
    names = {"id": new_id("fbk"), "pull_request_id": pull.id, "key": key, "created_at": now()}
    store.add(conn, Feedback.model_validate(names | fields))


def _record_state(conn: Connection, before: FollowedPull, seen: PullRequest) -> FollowedPull:
    conflicting = before.conflicting if seen.conflicting is None else seen.conflicting
    changes: dict[str, Any] = {
        **seen.model_dump(include={"state", "title", "url", "commit"}),
        "conflicting": conflicting and seen.state == "open",
    }
    if seen.commit != before.commit:
        # Only a commit that stayed green counts: a quick job can pass before a slow one is listed.
        changes |= {"ci": None, "fixes": 0 if before.ci == "passed" else before.fixes}
    pull = store.update(conn, before, **changes)
    for row in threads.branches_of(conn, pull):
        if row.state != pull.state:
            branches.update(conn, row.id, state=pull.state)
    if pull.state != before.state:
        events.append(conn, _ON_BECOMING[pull.state](pull))
    if pull.conflicting and not before.conflicting and not threads.only_reads(conn, pull):
        events.append(conn, PullConflicting(pull))
    elif before.conflicting and not pull.conflicting:
        showing.end_conflict(conn, pull)
    return pull


def _record_ci(conn: Connection, pull: FollowedPull, jobs: Sequence[CiJob] | None) -> FollowedPull:
    assert pull.commit
    key = store.commit_key(pull.commit)
    unstarted = [each for each in store.feedback_on(conn, pull, *store.NOT_STARTED) if each.failure]
    offers.outdate(conn, pull, [each for each in unstarted if each.key != key])
    if jobs is None:
        return pull
    failure = CiFailure(commit=pull.commit, jobs=tuple(j for j in jobs if j.state == "failed"))
    current = next((each for each in unstarted if each.key == key), None)
    if current and not failure.jobs:
        # A rerun has taken the failure back. It has started no turn, so it may if it returns.
        offers.outdate(conn, pull, [current])
        store.remove(conn, current)
    elif current and current.offer_id is None:
        store.update(conn, current, failure=failure)
    elif failure.jobs and key not in store.keys(conn, pull) and not threads.only_reads(conn, pull):
        add_feedback(conn, pull, key, state="waiting", failure=failure)
        if _overall(jobs) == "pending":
            events.append(conn, CiFailing(pull))
    return store.update(conn, pull, ci=_overall(jobs))


def _overall(jobs: Sequence[CiJob]) -> CiState | None:
    worst_first: tuple[CiState, ...] = ("pending", "failed", "passed")
    return next((state for state in worst_first if any(j.state == state for j in jobs)), None)


def _record_comments(conn: Connection, config: Config, pull: FollowedPull, seen: Seen) -> None:
    if seen.comments is None:
        return
    unstarted = store.feedback_on(conn, pull, *store.NOT_STARTED)
    present = {each.id for each in seen.comments}
    deleted = [each for each in unstarted if each.comment and each.comment.id not in present]
    offers.outdate(conn, pull, deleted)
    settings, known = config.projects[pull.project].pull_requests, store.keys(conn, pull)
    only_reads = bool(seen.new_comments) and threads.only_reads(conn, pull)
    for comment in seen.new_comments:
        if (key := store.comment_key(comment)) in known:
            continue
        if only_reads or (pull.comments_from and comment.at < pull.comments_from):
            add_feedback(conn, pull, key, comment=comment, state="earlier")
        elif people.of_login(settings, comment.author):
            add_feedback(conn, pull, key, comment=comment, state="waiting")
        else:
            reason = say("following.offer.stranger")
            add_feedback(conn, pull, key, comment=comment, state="held", reason=reason)
    # From here on, whatever is new is later, whether or not the forge's clock agrees with ours.
    store.update(conn, pull, comments_from=None)

"""One timer for all that falls due: approvals, their reminders, questions and delayed runs."""

import asyncio
from datetime import datetime, timedelta

from sqlalchemy import Connection

import approval_store
from agent_runtime.core.schema import now
from agent_runtime.execution.runtime import Runtime
from agent_runtime.runs import lifecycle, questions, reminders
from agent_runtime.runs import store as runs
from agent_runtime.runs.run import DEADLINES


async def keep_deadlines(runtime: Runtime) -> None:
    patience = timedelta(seconds=runtime.config.limits.question_seconds)
    with runtime.db.signals.listen(DEADLINES) as listener:
        while True:
            due = await runtime.db.read(_next_due, patience)
            if due and due <= now():
                await runtime.db.transact(_act_on_due, runtime, patience)
            else:
                # Wake each minute: the wall clock can jump, as when a machine wakes from sleep.
                await listener.notified(min((due - now()).total_seconds(), 60) if due else None)
                await asyncio.sleep(0.1)  # So that one query handles a burst of new approvals.


def _next_due(conn: Connection, patience: timedelta) -> datetime | None:
    dues = (
        approval_store.next_expiry(conn),
        approval_store.next_reminder(conn),
        *(question.created_at + patience for question in questions.of_agents(conn)),
        *(run.not_before for run in runs.delayed(conn)),
    )
    return min(filter(None, dues), default=None)


def _act_on_due(conn: Connection, runtime: Runtime, patience: timedelta) -> None:
    lifecycle.expire_approvals(conn, runtime.is_resumable)
    reminders.send_due(conn)
    for question in questions.of_agents(conn):
        if question.created_at + patience <= now():
            questions.close(conn, question, run := runs.get(conn, question.run_id))
            lifecycle.refresh_state(conn, run)
    for run in runs.delayed(conn):
        if run.not_before and run.not_before <= now():
            runs.update(conn, run, not_before=None)

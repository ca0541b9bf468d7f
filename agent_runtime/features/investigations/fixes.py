"""What follows a confirmed cause: a code run for its fix, and the record of what was applied."""

from sqlalchemy import Connection

from agent_runtime.conversations import notes
from agent_runtime.conversations import store as conversations
from agent_runtime.core.errors import Conflict
from agent_runtime.core.schema import now
from agent_runtime.core.sentences import say
from agent_runtime.execution import admission
from agent_runtime.execution.requests import DiscordOrigin, RunRequest
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.investigations import evidence, prompts, rules, store, turn_runs
from agent_runtime.features.investigations.bodies import Applied
from agent_runtime.features.investigations.documents import Action, Particulars
from agent_runtime.features.investigations.store import Investigation
from agent_runtime.policy.roles import Actor
from agent_runtime.runs import store as runs
from agent_runtime.runs.run import Run


def start(
    conn: Connection,
    runtime: Runtime,
    actor: Actor,
    investigation: Investigation,
    worker: str | None,
) -> Run:
    """Submits the task that people saw as the actor's own request, once for each verdict."""
    case = store.load(conn, investigation.id)
    if case.fix_run_id and (started := runs.with_ids(conn, [case.fix_run_id])):
        return started[0]
    verdict = case.confirmed if case.state == "resolved" else None
    if verdict is None:
        raise Conflict(say("investigation.no_fix"), code="no_confirmed_fix")
    if (fix := verdict.code_fix) is None:
        raise Conflict(say("investigation.no_code_fix"), code="no_code_fix")
    rules.require_room(case)

    # After an import or a change of the config, the verdict's worker may not exist.
    named = (
        fix.worker if fix.worker in runtime.config.projects[investigation.project].workers else None
    )
    request = RunRequest(
        kind="code",
        conversation_id=investigation.conversation_id,
        worker=worker or named,
        prompt=fix.task,
        discord=_thread(conn, actor, investigation),
    )
    turn = runs.with_ids(conn, [investigation.run_id or ""])
    run = admission.submit(conn, runtime, actor, request, parent=next(iter(turn), None))
    run = runs.update(conn, run, options=run.options | {"investigation_id": investigation.id})
    findings = prompts.for_the_worker(runtime.storage, runtime.secrets, case, verdict)
    notes.leave(conn, run.conversation_id, findings)

    particulars = Particulars(run_id=run.id)
    after = case.then("fix_started", evidence.author(actor), now(), particulars=particulars)
    store.append(conn, investigation, after)
    turn_runs.keep_report(conn, runtime, actor, investigation, after)
    return run


def under_way(conn: Connection, investigation: Investigation) -> Run | None:
    """The run that replies are for, until the fix has landed or is recorded as applied.

    One that was blocked, failed or ended with a question still waits for a reply.
    """
    if investigation.state != "resolved":
        return None
    case = store.load(conn, investigation.id)
    for first in runs.with_ids(conn, [case.fix_run_id or ""]):
        if unfinished := runs.unfinished(conn, first.conversation_id):
            return unfinished[0]
        since = runs.finished_since(conn, first.conversation_id, first.created_at)
        if not (case.applied or any(each.report.commit for each in since)):
            return max(since, key=lambda each: each.created_at)
    return None


def record_applied(
    conn: Connection, runtime: Runtime, actor: Actor, investigation: Investigation, sent: Applied
) -> None:
    case = store.load(conn, investigation.id)
    rules.require_room(case)
    action: Action = "fix_applied" if sent.what == "fix" else "rollback_applied"
    note, particulars = runtime.secrets.mask(sent.note), Particulars(applied_at=sent.at)
    after = case.then(action, evidence.author(actor), now(), note=note, particulars=particulars)
    store.append(conn, investigation, after)
    turn_runs.keep_report(conn, runtime, actor, investigation, after)


def _thread(conn: Connection, actor: Actor, investigation: Investigation) -> DiscordOrigin | None:
    """With an origin, a person in Discord is asked which worker it is, and not refused."""
    place = conversations.get(conn, investigation.conversation_id).place
    if place and place.thread_id and actor.id.startswith("discord:"):
        return DiscordOrigin(channel_id=place.channel_id, thread_id=place.thread_id)
    return None

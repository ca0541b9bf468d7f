"""From a request to a queued run. Every run comes in through `enqueue`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection

from agent_runtime.attachments import store as attachments
from agent_runtime.attachments.store import Attachment
from agent_runtime.callbacks import receipts
from agent_runtime.conversations import store as conversations
from agent_runtime.conversations.store import Conversation
from agent_runtime.core.errors import Invalid, TooMany
from agent_runtime.core.random_words import start_of
from agent_runtime.core.schema import new_id, now
from agent_runtime.core.sentences import Sentence, say, sentence_of
from agent_runtime.deliveries import cursors
from agent_runtime.execution import hearing, quick_lines, routing, spoken, typed_answers
from agent_runtime.execution.requests import MAX_PROMPT, Callback, Plan, RunRequest
from agent_runtime.execution.runtime import Runtime
from agent_runtime.policy import roles
from agent_runtime.policy.roles import Actor
from agent_runtime.runs import lifecycle, questions
from agent_runtime.runs import store as runs
from agent_runtime.runs.results import Usage
from agent_runtime.runs.run import CARD_STEPS, REPLY, Part, Run

_TOLD = 1000


def submit(
    conn: Connection,
    runtime: Runtime,
    actor: Actor,
    request: RunRequest,
    *,
    parent: Run | None = None,
    schedule_id: str | None = None,
) -> Run:
    project, known = routing.locate(conn, runtime, actor, request)
    files: Sequence[Attachment] = attachments.owned(conn, request.attachments, actor.id)
    if parent:
        files = (*files, *parent.all_files)
    request, files = _with_pasted_prompt(runtime, request, files)
    voices = spoken.recordings(conn, actor, request, files)
    request = spoken.as_prompt(runtime.storage, request, voices)
    # A command (it names a kind) can overtake a reply, and must not move the cursor past it.
    if (origin := request.discord) and origin.message_id and not (known and request.kind):
        cursors.advance(conn, origin.thread_id, origin.message_id)
    is_typed = request.discord is not None and not request.kind
    if known and is_typed:
        answering = (conn, runtime, actor, known, request)
        if asker := typed_answers.answer(*answering, has_files=any(f not in voices for f in files)):
            return asker

    conversation = routing.conversation_for(conn, runtime, actor, request, project, known)
    plan = _plan(conn, runtime, conversation, request)
    context = hearing.admit(conn, runtime, actor, conversation, request)
    if not (request.prompt.strip() or plan.prompt or files or (context and context.quotes)):
        raise Invalid(say("refusal.empty_prompt"), code="empty_prompt")
    before = None
    if context and quick_lines.is_line(request):
        context = context.model_copy(update={"last_line_at": now()})
        before = quick_lines.line_before(conn, actor, conversation.id)
        line = (plan, request.prompt, files, context)
        if before and (joined := quick_lines.join(conn, runtime.secrets, before, *line)):
            return joined
    plan = replace(plan, memo=plan.memo.model_copy(update={"context": context}))
    if schedule_id:
        plan.memo.follow_up = False  # Each firing is a new task, whatever came of the last.
    run = enqueue(
        conn,
        runtime,
        actor,
        conversation,
        plan,
        request.prompt,
        attachments=files,
        parent_id=parent.id if parent else None,
        not_before=quick_lines.wait_for_more(before, plan),
    )
    if request.callback:
        _expect_callback(conn, runtime, run, request.callback, schedule_id)
    return run


def enqueue(
    conn: Connection,
    runtime: Runtime,
    actor: Actor,
    conversation: Conversation,
    plan: Plan,
    prompt: Sentence | str,
    *,
    by_runtime: bool = False,
    **fields: Any,
) -> Run:
    """Creates a run. With `by_runtime` it follows from an admitted run, and skips admission.

    Such a run supersedes no parked run. Nor does a chat run, which cannot change the files.
    """
    _require_own_change(conversation)
    if not by_runtime:
        roles.require_runner(runtime.config, actor, conversation.project)
        for guard in runtime.guards:
            guard(conn, runtime.config, actor, conversation.project)
        unseen = _admit_to_queue(conn, runtime, conversation, plan)
        fields["attachments"] = (*unseen, *fields.get("attachments", ()))
    if plan.prompt and not str(prompt).strip():
        prompt = runtime.secrets.mask_words(plan.prompt)
    shown = runtime.secrets.mask_words(prompt)
    parts = tuple(_for_new_run(runtime, each) for each in plan.memo.parts)
    run = Run(
        id=new_id("run"),
        conversation_id=conversation.id,
        project=conversation.project,
        kind=plan.kind,
        worker=plan.scope.worker if plan.scope else None,
        state="awaiting_input" if plan.choose_worker else "queued",
        prompt=str(shown),
        unmasked_prompt=None if str(shown) == str(prompt) else str(prompt),
        options=plan.options.stored(),
        requester=actor.person,
        roles=actor.roles,
        scope=plan.scope,
        place=conversation.place,
        step=plan.step,
        supersedes=not by_runtime and plan.kind != "chat",
        memo=plan.memo.model_copy(update={"prompt_sentence": sentence_of(shown), "parts": parts}),
        created_at=now(),
        **fields,
    )
    runs.add(conn, run)
    conversations.update(conn, conversation.parent_id or conversation.id, active_at=now())
    if plan.choose_worker:
        which = questions.Item(text="Which worker should do this?", options=plan.choose_worker)
        questions.ask(conn, run, "worker", [which])
    return run


def tell_thread(conn: Connection, run: Run) -> None:
    """A Discord thread gets the answer to a request from elsewhere, so it gets the request too."""
    if run.place and not run.requester.id.startswith("discord:"):
        conversation = conversations.get(conn, run.conversation_id)
        words = start_of(run.prompt, _TOLD) or ", ".join(file.name for file in run.all_files)
        conversations.announce(conn, conversation, "asked", name=run.requester.name, quote=words)


def _require_own_change(conversation: Conversation) -> None:
    if joint := conversation.part_of:
        raise Invalid(say("joint.only_a_session", worker=conversation.worker or "", joint=joint))


def _for_new_run(runtime: Runtime, part: Part) -> Part:
    """Masks its prompt. A part that comes from an earlier run has spent nothing in this one."""
    shown = runtime.secrets.mask(part.prompt)
    raw = part.unmasked_prompt if shown == part.prompt else part.prompt
    fields = {"prompt": shown, "unmasked_prompt": raw, "usage": Usage(), "repaired": False}
    return part.model_copy(update=fields)


def _plan(
    conn: Connection, runtime: Runtime, conversation: Conversation, request: RunRequest
) -> Plan:
    name = request.kind or ("chat" if conversation.mode == "lead" else conversation.mode)
    for other in runtime.kinds.values():
        for field in other.own_fields:
            if getattr(request, field) not in (None, ()) and other.name != name:
                raise Invalid(say("refusal.field_of_other_kind", field=field, kind=other.name))
    if request.named_branch and not runtime.kinds[name].takes_branch:
        raise Invalid(say("branch.not_for_kind", kind=name))
    plan = runtime.kinds[name].plan
    assert plan, "a kind without a plan has no conversations of its own"
    return plan(conn, runtime.config, conversation, request)


def _admit_to_queue(
    conn: Connection, runtime: Runtime, conversation: Conversation, plan: Plan
) -> list[Attachment]:
    """Returns the files of the requests that it supersedes before the agent has had them."""
    limits, ahead = runtime.config.limits, runs.unfinished(conn, conversation.id)
    if len(ahead) > limits.queue_length:
        raise TooMany(
            say("refusal.conversation_queue_full", count=limits.queue_length), code="queue_full"
        )
    if runs.count_queued(conn) >= limits.queued_runs:
        raise TooMany(say("refusal.queue_full", count=limits.queued_runs), code="queue_full")
    quick_lines.stop_waiting(conn, ahead)
    unseen: list[Attachment] = []
    for earlier in ahead:
        stays = plan.kind == "chat" or (plan.step == REPLY and earlier.step in CARD_STEPS)
        if earlier.parked and not stays:
            lifecycle.supersede(conn, earlier)
            unseen += () if earlier.memo.begun else earlier.all_files
    return unseen


def _with_pasted_prompt(
    runtime: Runtime, request: RunRequest, files: Sequence[Attachment]
) -> tuple[RunRequest, Sequence[Attachment]]:
    """Uses `message.txt` as the prompt of an empty message: Discord sends a long paste that way."""
    if request.prompt.strip():
        return request, files
    for file in files:
        if file.name == "message.txt" and file.kind == "text" and file.size <= MAX_PROMPT:
            text = runtime.storage.blob(file.sha256).read_text("utf-8")
            rest = [other for other in files if other is not file]
            return request.model_copy(update={"prompt": text}), rest
    return request, files


def _expect_callback(
    conn: Connection, runtime: Runtime, run: Run, callback: Callback, schedule_id: str | None
) -> None:
    target = conversations.find(conn, callback.conversation_id)
    # Across projects, a result would reach people who may not see it.
    if target is None or target.project != run.project:
        raise Invalid(say("refusal.callback.unknown", project=run.project))
    _require_own_change(target)
    if (kind := runtime.kinds.get(target.mode)) and not kind.takes_callbacks:
        raise Invalid(say("refusal.callback.no_session", mode=target.mode))
    receipt = receipts.Receipt(run_id=run.id, schedule_id=schedule_id, **dict(callback))
    receipts.expect(conn, receipt)

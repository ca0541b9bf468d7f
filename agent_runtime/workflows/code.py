"""A code run, from the request to the land approval. `landing/land.py` is the next step.

After a pause, a plan or a scope approval it starts from the top. Its memo says what is done.
In a joint change several workers take turns. An ordinary change is the case with one.
"""

from agent_runtime.core.sentences import Sentence, say, together
from agent_runtime.execution.endings import Ending, Finish
from agent_runtime.execution.feature import Feature, Step
from agent_runtime.execution.job import Job
from agent_runtime.execution.run_checkout import RunCheckout
from agent_runtime.execution.starting import Start
from agent_runtime.runs import store as runs
from agent_runtime.runs.results import Evaluation
from agent_runtime.runs.run import REPLY, RESTORE
from agent_runtime.workflows import (
    code_requests,
    hosts,
    prebuild,
    scope_changes,
    unblocking,
    unfinished_edits,
)
from agent_runtime.workflows.at_work import AtWork, at_work
from agent_runtime.workflows.chat import chat
from agent_runtime.workflows.evaluation import evaluate
from agent_runtime.workflows.joint import turns
from agent_runtime.workflows.landing import describing, updating
from agent_runtime.workflows.landing.card import ask_to_land
from agent_runtime.workflows.outcome_notes import tell_agent_the_outcome
from agent_runtime.workflows.planning import tool as plan_tool
from agent_runtime.workflows.planning.proposing import propose
from agent_runtime.workflows.planning.rules import must_plan
from agent_runtime.workflows.planning.starting import apply_start
from agent_runtime.workflows.resuming import ask_again
from agent_runtime.workspace import updates
from agent_runtime.workspace.guard import Judgement


async def code(job: Job) -> Ending:
    await turns.arrange(job)
    await apply_start(job)
    await scope_changes.apply_grant(job)
    planning = await must_plan(job)
    start = await updating.start(job)
    if start.read_only:
        return await _only_answer(job, start, start.read_only)
    if planning:
        return await propose(job, start)
    if approval := scope_changes.scope_request(job):
        return approval
    await scope_changes.explain_proposal(job)
    if not (job.memo.begun or job.memo.proposal):
        job.memo.beside_block = await job.db.read(unblocking.follows_a_block, job.project, job.run)

    async with at_work(job, start) as work:
        if ending := await _take_turns(work):
            return ending
        if _leaves_the_block(work) or await _leaves_the_card(work):
            job.diff = None
            job.update_report(changed_files=())  # A pause lists the card's files here.
            return scope_changes.scope_request(job) or Finish("succeeded")
        if job.memo.beside_block:
            # As with the button, whoever has a blocked change put up is one of its authors.
            job.memo.beside_block = False
            job.memo.authors += (job.run.requester, *job.memo.steered_by)
        await scope_changes.inherit_proposals(job)

        judgement = await _judge_and_repair(work)
        if ending := await _early_ending(work.workdir, judgement):
            return ending
        await updating.describe(job, work.workdir.files.base, judgement)
        if await _edits_while_describing(work):
            judgement = await _judge_and_repair(work)
            if ending := await _early_ending(work.workdir, judgement):
                return ending

        memo = job.memo
        if not memo.failed_tree and (fixes := await evaluate(job, work.workdir.diff_of(judgement))):
            memo.failed_tree, memo.due = judgement.tree, fixes
            await work.begin(fixes[0])
            if ending := await _take_turns(work):
                return ending
            judgement = await _judge_and_repair(work)
            if ending := await _early_ending(work.workdir, judgement):
                return ending
        # An unchanged tree is not evaluated again: a different verdict would be luck.
        if memo.failed_tree and (judgement.tree != memo.failed_tree or not job.report.verdict):
            await evaluate(job, work.workdir.diff_of(judgement))

        await scope_changes.split_off_proposals(work.workdir, judgement)
    await unfinished_edits.warn_people(job)
    if job.report.verdict == "fail":
        return Finish("failed", _failure_summary(job), "evaluation_failed")
    return await ask_to_land(job, judgement)


async def _only_answer(job: Job, start: Start, why_read_only: Sentence) -> Finish:
    await chat(job, start)
    # A Discord thread has had the whole reason as a notice.
    why = say("branch.read_only.answered") if job.run.place else why_read_only
    return Finish("succeeded", together([why, job.report.words], "\n\n"), "read_only_branch")


async def _take_turns(work: AtWork) -> Ending | None:
    """Takes the turn in progress, and then those of a joint change's other workers.

    Each part passes the diff guard before the next builds on it.
    """
    job = work.job
    while True:
        await work.take_turn()
        if (turn := turns.upcoming(job, only_answering=_leaves_the_block(work))) is None:
            return None
        if work.has_edited:
            judgement = await _judge_and_repair(work)
            if _at_fault(work, judgement) and not job.memo.wanted:
                return await scope_changes.block(work.workdir, judgement)
            if not (judgement.violations or job.memo.wanted):
                await scope_changes.split_off_proposals(work.workdir, judgement)
        if approval := scope_changes.scope_request(job):
            return approval
        await work.begin(turn)


def _leaves_the_block(work: AtWork) -> bool:
    """Whether this run has neither changed a blocked change nor described it for a card."""
    memo = work.job.memo
    return memo.beside_block and not (work.has_edited or memo.title or memo.message)


async def _leaves_the_card(work: AtWork) -> bool:
    """Whether an earlier card stands, and this run has changed neither its files nor its words."""
    job = work.job
    if work.has_edited or (waiting := await job.db.read(runs.card_before, job.run)) is None:
        return False
    return not job.memo.title and job.memo.message in (None, waiting.memo.message)


async def _judge_and_repair(work: AtWork) -> Judgement:
    """Runs the diff guard. A worker gets a turn to repair its violations, once per run."""
    job, judgement = work.job, await work.workdir.judge()
    await updating.ask_for_conflicts(job, work.workdir.files.base)
    while not job.memo.wanted and (worker := _at_fault(work, judgement)):
        theirs = work.workdir.violations_of(worker, judgement)
        await work.hand_to(worker)
        if job.memo.repaired or not scope_changes.repairable(judgement):
            break
        job.memo.repaired = True
        await work.take_turn(scope_changes.repair_prompt(theirs))
        judgement = await work.workdir.judge()
    return judgement


def _at_fault(work: AtWork, judgement: Judgement) -> str | None:
    """A worker with violations, unless its turn is still to come. The one at work goes first."""
    job = work.job
    due = {turn.worker for turn in job.memo.due}
    done = (each.worker for each in job.memo.parts if each.worker not in due)
    workers = (job.run.worker or "", *done)
    return next((each for each in workers if work.workdir.violations_of(each, judgement)), None)


async def _edits_while_describing(work: AtWork) -> bool:
    """Asks once for a missing description. Returns whether the agent did more than give it."""
    job, workdir = work.job, work.workdir
    if not (job.memo.message or job.memo.edited):
        job.memo.message = await job.db.read(describing.standing, job.run)
    if job.memo.message or job.memo.title:
        return False
    await work.agent.turn(describing.PROMPT)
    job.would_resend = False
    if job.memo.update != "asked" and await workdir.is_unchanged():
        return job.memo.wanted is not None
    await work.end_turn()
    return True


async def _early_ending(workdir: RunCheckout, judgement: Judgement) -> Ending | None:
    """Records the change in the report. Returns an ending if there is nothing to evaluate."""
    job = workdir.job
    if approval := scope_changes.scope_request(job):
        return approval
    if judgement.violations:
        return await scope_changes.block(workdir, judgement)
    job.diff = workdir.diff_of(judgement)
    already_denied = workdir.at_start.denied and judgement.tree == workdir.at_start.tree
    if already_denied or not (
        judgement.changes or await updates.pending(job.repository, job.diff.base)
    ):
        job.update_report(changed_files=(), **dict(Evaluation()))
        await scope_changes.split_off_proposals(workdir, judgement)
        return Finish("succeeded")
    job.update_report(changed_files=[change.path for change in judgement.changes])
    return None


def _failure_summary(job: Job) -> Sentence:
    failing = [check.command for check in job.report.checks if check.status == "newly_failing"]
    what = say("ending.checks_fail", checks=failing) if failing else say("ending.review_failed")
    return say("ending.did_not_pass", what=what)


FEATURE = Feature(
    kinds=[code_requests.KIND],
    steps=[Step(name, code, resume=ask_again) for name in ("code", REPLY, RESTORE)],
    tools=(*scope_changes.TOOLS, hosts.TOOL, describing.TOOL, plan_tool.TOOL, updating.TOOL),
    reactions=[tell_agent_the_outcome, updating.drop_refused_merge, prebuild.wake_prebuild],
    loops=[prebuild.build_ahead],
)

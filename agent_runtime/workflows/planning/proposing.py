"""The planning turn: the agent has a read-only checkout, and its plan goes on a card."""

from collections.abc import Sequence

from sqlalchemy import Connection

from agent_runtime.core.sentences import say
from agent_runtime.execution.endings import AwaitApproval, Ending, Finish
from agent_runtime.execution.job import Job
from agent_runtime.execution.run_checkout import run_checkout
from agent_runtime.execution.session_agent import session_agent
from agent_runtime.execution.starting import Start
from agent_runtime.runs import follow_ups, offers
from agent_runtime.runs.approval_details import PlanDetails, PlannedPath
from agent_runtime.runs.results import Offer
from agent_runtime.runs.run import Outline, Run
from agent_runtime.workflows import instructions, scope_changes
from agent_runtime.workflows.planning import paths, rules
from agent_runtime.workflows.planning.tool import TOOL

_FOR_WRITING = ("describe_change", "request_scope", "request_host")
# Cards show a task's first two lines, so those have no words of ours.


async def propose(job: Job, start: Start) -> Ending:
    memo = job.memo
    earlier = await job.db.read(_being_revised, job.run) if memo.follow_up else []
    if not memo.begun:
        await scope_changes.explain_proposal(job)
        for each in earlier:
            memo.title = memo.title or each.memo.title
            memo.wanted = memo.wanted or each.memo.wanted
            memo.proposal = memo.proposal or each.memo.proposal
        memo.authors = tuple(dict.fromkeys((*memo.authors, *(each.requester for each in earlier))))
        await _read_only_turn(job, start)
    # A reply may be only a question about the plan, which people can then still start.
    standing = next((each.memo.outline for each in earlier if each.memo.outline), None)
    memo.outline = memo.outline or standing
    if memo.outline is None:
        return Finish("succeeded", code="no_plan")

    judged = paths.judged(job, memo.outline.paths)
    await _offer_to_owners(job, memo.outline, judged, await job.db.read(_handed_over, earlier))
    details = PlanDetails(
        title=memo.outline.title,
        steps=memo.outline.steps,
        paths=judged,
        extra_paths=memo.wanted.paths if memo.wanted else (),
        summary=job.report.summary,
        unchanged=memo.outline == standing,
        offers=job.report.offers,
        worker=job.run.worker,
        takes_replies=job.conversation.parent_id is None,
        self_approval=job.project.self_approval,
    )
    return AwaitApproval(details, then="code")


async def _read_only_turn(job: Job, start: Start) -> None:
    job.tools = [*(each for each in job.tools if each.name not in _FOR_WRITING), TOOL]
    async with run_checkout(
        job, job.scope, writable=False, proposal=job.memo.proposal, start=start
    ) as workdir:
        text = await instructions.planner(workdir)
        try:
            async with session_agent(job, workdir, job.worker, text) as agent:
                job.update_report(summary=await agent.take_request())
                job.memo.begun, job.would_resend = True, False
        finally:
            # Nothing mounted it read-only. The next run drops whatever this finds to be changed.
            if job.config.sandbox == "off":
                await workdir.capture()


def _being_revised(conn: Connection, run: Run) -> list[Run]:
    """The earlier runs that worked on this plan, newest first. A discarded plan has none."""
    found = []
    for each in rules.requests(conn, run)[1:]:
        if not each.memo.planning or (each.result and each.result.outcome == "denied"):
            break
        found.append(each)
        if not each.memo.follow_up:
            break
    return found


def _handed_over(conn: Connection, earlier: Sequence[Run]) -> list[Offer]:
    return [
        Offer(id=each.id, worker=each.worker, task=each.task, paths=each.paths)
        for each in offers.made_by(conn, [run.id for run in earlier])
        if follow_ups.started_by(conn, "accept", each.id)
    ]


async def _offer_to_owners(
    job: Job, outline: Outline, judged: Sequence[PlannedPath], handed: Sequence[Offer]
) -> None:
    """What was `handed` over from an earlier card is shown as taken, and not offered again."""
    offered = {each.worker for each in job.report.offers}
    job.update_report(offers=tuple(dict.fromkeys((*handed, *job.report.offers))))
    taken = {path for each in handed for path in each.paths}
    owned = [each for each in judged if each.access == "owned" and each.path not in taken]
    for owner in dict.fromkeys(each.owner for each in owned if each.owner):
        if owner not in offered:
            theirs = tuple(each.path for each in owned if each.owner == owner)
            task = say(
                "plan.owners_task",
                title=outline.title,
                worker=job.run.worker or "",
                paths=theirs,
                steps="\n".join(f"{n}. {step}" for n, step in enumerate(outline.steps, 1)),
                planned=outline.paths,
                request=job.run.prompt_sentence or job.run.prompt,
            )
            await job.offer(owner, task, theirs)

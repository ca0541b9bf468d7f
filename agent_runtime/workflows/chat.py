"""A chat run: the agent reads the project and answers. Its checkout is mounted read-only."""

from sqlalchemy import Connection

from agent_runtime.conversations.store import Conversation
from agent_runtime.core.config import AgentChoice, Config, Project
from agent_runtime.execution.endings import Ending, Finish
from agent_runtime.execution.feature import Feature, Step
from agent_runtime.execution.job import Job
from agent_runtime.execution.requests import Plan, RunKind, RunRequest
from agent_runtime.execution.run_checkout import run_checkout
from agent_runtime.execution.session_agent import session_agent
from agent_runtime.execution.starting import Start
from agent_runtime.policy.scopes import scope_for
from agent_runtime.workflows import instructions
from agent_runtime.workflows.options import ChatOptions
from agent_runtime.workflows.resuming import ask_again


async def chat(job: Job, start: Start | None = None) -> Ending:
    # The worker's scope, so that a sparse checkout stays sparse in a chat run.
    worker = job.part.worker if job.part else job.conversation.worker
    scope, choice = (
        scope_for(job.project, worker),
        configured_agent(job.config, job.project, worker),
    )
    async with run_checkout(job, scope, writable=False, start=start) as workdir:
        text = await instructions.reader(workdir)
        async with session_agent(job, workdir, choice, text) as agent:
            job.update_report(summary=await agent.take_request())
    return Finish("succeeded")


def configured_agent(config: Config, project: Project, worker: str | None) -> AgentChoice:
    """The agent settings of the worker, else of the lead, else any engine already in use."""
    if chosen := project.workers.get(worker or "") or project.lead:
        return chosen
    used = (*(each.engine for each in project.workers.values()), *config.engines, "codex")
    return AgentChoice.model_validate({"engine": used[0]})


def read_only(config: Config, conversation: Conversation, *, leading: bool) -> Plan:
    scope = scope_for(config.projects[conversation.project], conversation.worker)
    scope = scope.model_copy(update={"write_allowlist": (), "propose_only": ()})
    return Plan("chat", "chat", scope, ChatOptions(lead=leading))


def plan(conn: Connection, config: Config, conversation: Conversation, request: RunRequest) -> Plan:
    leading = request.kind is None and conversation.mode == "lead"
    made = read_only(config, conversation, leading=leading)
    made.memo.named = request.named_branch
    return made


FEATURE = Feature(
    kinds=[RunKind("chat", plan, takes_branch=True)], steps=[Step("chat", chat, resume=ask_again)]
)

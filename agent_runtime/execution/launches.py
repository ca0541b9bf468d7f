"""How a conversation's own engine is started, for a run or ahead of one."""

from dataclasses import replace
from functools import cache
from typing import Any

from pydantic import BaseModel

from agent_runtime.artifacts.staging import STAGING
from agent_runtime.core.config import AgentChoice
from agent_runtime.engines.protocol import ToolSpec
from agent_runtime.execution import outbox, untrusted
from agent_runtime.execution.job import Job
from agent_runtime.execution.run_checkout import RunCheckout
from agent_runtime.machines.protocol import AgentSpec, Sight


def session_spec(
    job: Job,
    workdir: RunCheckout,
    choice: AgentChoice,
    instructions: str,
    *,
    staging: bool = False,
) -> AgentSpec:
    """Adds the job's tools and the conversation's inbox, and its outbox or `staging` folder."""
    tools = job.offered_tools
    specs = tuple(ToolSpec(t.name, t.description, _schema_of(t.arguments)) for t in tools)
    sight = Sight(workdir.key, workdir.writable, conversation=workdir.key)
    if staging:
        sight = replace(sight, cwd=STAGING, folders=("staging", "inbox"))
    else:
        sight = replace(sight, folders=("inbox", "outbox"))
        instructions += f"\n\n{outbox.instructions(job.runtime, workdir.opened.folders['outbox'])}"
    spec = AgentSpec(choice, sight, instructions, specs, session=workdir.key)
    return untrusted.confined(spec) if job.untrusted else spec


@cache
def _schema_of(arguments: type[BaseModel]) -> dict[str, Any]:
    return arguments.model_json_schema()

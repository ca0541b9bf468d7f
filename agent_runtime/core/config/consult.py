"""Who takes part in a consultation, and for how long."""

from pydantic import Field

from agent_runtime.core.config.agents import AgentChoice
from agent_runtime.core.config.base import Section


class Consult(Section):
    agents: tuple[AgentChoice, AgentChoice] | None = None
    """Left out, they are the engines that are logged in."""
    rounds: int = Field(2, ge=1, le=5)

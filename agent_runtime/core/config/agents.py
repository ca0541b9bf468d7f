"""Engines, MCP servers, and the choice of them that each agent makes."""

from typing import Literal, Self

from pydantic import PositiveInt, model_validator

from agent_runtime.core.config.base import LocalPath, Section, Url, Variable

EngineName = Literal["codex", "claude"]


class EngineConfig(Section):
    model: str | None = None
    effort: str | None = None
    models: tuple[str, ...] = ()
    base_url: Url | None = None
    api_key_env: Variable | None = None
    context_window: PositiveInt | None = None


class McpServer(Section):
    command: tuple[str, ...] = ()
    url: str | None = None
    token_env: Variable | None = None
    pass_env: tuple[Variable, ...] = ()
    mounts: tuple[LocalPath, ...] = ()

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command` or `url`")
        return self


class AgentChoice(Section):
    """What is left out comes from `[engines.<engine>]`."""

    engine: EngineName = "codex"
    model: str | None = None
    effort: str | None = None
    mcp: tuple[str, ...] = ()

"""`simdeong.toml`, as frozen models."""

from agent_runtime.core.config.agents import AgentChoice, EngineConfig, EngineName, McpServer
from agent_runtime.core.config.load import load_config
from agent_runtime.core.config.projects import Project, Worker
from agent_runtime.core.config.server import Config, Limits, Role

__all__ = [
    "AgentChoice",
    "Config",
    "EngineConfig",
    "EngineName",
    "Limits",
    "McpServer",
    "Project",
    "Role",
    "Worker",
    "load_config",
]

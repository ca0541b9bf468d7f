"""What a sandboxed process can see, beside the system's own folders."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from agent_runtime.core.config.projects import Service

WORKSPACE = "/srv/ws"


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    writable: bool = False
    layer: Path | None = None
    """An overlay's `upper` and `work`. With it, what is written never reaches the source."""


@dataclass(frozen=True)
class View:
    mounts: tuple[Mount, ...]
    """In order: a later mount may sit inside an earlier one."""
    cwd: str = WORKSPACE
    env: Mapping[str, str] = field(default_factory=dict)
    network: bool = False
    """Whether commands have this machine's. An engine itself can always reach its model."""
    hosts: tuple[str, ...] = ()
    """What commands can reach otherwise, through their container's proxy."""
    services: tuple[Service, ...] = ()
    offline_env: Mapping[str, str] = field(default_factory=dict)
    """Further variables, for as long as commands can reach no host."""

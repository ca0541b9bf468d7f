"""What a sandboxed process can see, beside the system's own folders."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

WORKSPACE = "/srv/ws"


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    writable: bool = False


@dataclass(frozen=True)
class View:
    mounts: tuple[Mount, ...]
    """In order: a later mount may sit inside an earlier one."""
    cwd: str = WORKSPACE
    env: Mapping[str, str] = field(default_factory=dict)
    network: bool = False
    """Whether commands have it. An engine itself can always reach its model."""

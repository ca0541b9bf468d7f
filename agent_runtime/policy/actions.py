"""The actions that the command gate judges. Paths are absolute, as the sandbox shows them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Command:
    text: str
    cwd: str


@dataclass(frozen=True)
class Edit:
    paths: tuple[str, ...]


@dataclass(frozen=True)
class McpCall:
    server: str
    tool: str
    arguments: Mapping[str, Any]


Action = Command | Edit | McpCall

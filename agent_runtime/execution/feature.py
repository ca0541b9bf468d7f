"""The ways in which a feature plugs into the runtime."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import get_type_hints

from sqlalchemy import Connection

from agent_runtime.conversations.store import Conversation
from agent_runtime.core.config import Config
from agent_runtime.execution.endings import Ending
from agent_runtime.execution.job import Job, Tool
from agent_runtime.execution.requests import Plan, RunRequest
from agent_runtime.execution.runtime import Guard, Reaction, Runtime, StepRules


@dataclass(frozen=True)
class Step(StepRules):
    """The part of a run that one job executes. Its name is stored in the run's row."""

    name: str
    execute: Callable[[Job], Awaitable[Ending]]


@dataclass(frozen=True)
class Feature:
    plans: Mapping[str, Callable[[Connection, Config, Conversation, RunRequest], Plan]] = field(
        default_factory=dict
    )
    """By kind: checks a request, and fixes what its run may do."""
    steps: Sequence[Step] = ()
    tools: Sequence[Tool] = ()
    guards: Sequence[Guard] = ()
    reactions: Sequence[Reaction] = ()
    """Each gets the events that its `event` parameter is annotated with, in their transaction."""
    loops: Sequence[Callable[[Runtime], Awaitable[None]]] = ()
    """Run in the background while the runtime does, and again after an error."""

    def install(self, runtime: Runtime) -> None:
        runtime.plans |= self.plans
        runtime.steps |= {step.name: step for step in self.steps}
        runtime.guards += self.guards
        runtime.reactions += [(get_type_hints(each)["event"], each) for each in self.reactions]

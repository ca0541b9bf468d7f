"""The ways in which a feature plugs into the runtime."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import get_type_hints

from fastapi import APIRouter

from agent_runtime.execution.endings import Ending
from agent_runtime.execution.job import Job, Tool
from agent_runtime.execution.requests import RunKind
from agent_runtime.execution.runtime import Guard, Reaction, Runtime, StepRules


@dataclass(frozen=True)
class Step(StepRules):
    """The part of a run that one job executes. Its name is stored in the run's row."""

    name: str
    execute: Callable[[Job], Awaitable[Ending]]


@dataclass(frozen=True)
class Feature:
    kinds: Sequence[RunKind] = ()
    steps: Sequence[Step] = ()
    tools: Sequence[Tool] = ()
    guards: Sequence[Guard] = ()
    reactions: Sequence[Reaction] = ()
    """Each is called, in the transaction, for the type that annotates its `event` parameter."""
    loops: Sequence[Callable[[Runtime], Awaitable[None]]] = ()
    """Background tasks that run as long as the runtime does, and restart after an error."""
    routers: Sequence[APIRouter] = ()
    """Served under /v1, to callers with a token."""

    def install(self, runtime: Runtime) -> None:
        kinds = {kind.name: kind for kind in self.kinds}
        steps = {step.name: step for step in self.steps}
        if taken := (kinds.keys() & runtime.kinds.keys()) | (steps.keys() & runtime.steps.keys()):
            raise ValueError(f"Two features have a kind or step named {', '.join(sorted(taken))}.")
        runtime.kinds |= kinds
        runtime.steps |= steps
        runtime.guards += self.guards
        runtime.reactions += [(get_type_hints(each)["event"], each) for each in self.reactions]
